"""Writes that a fault made take effect more than once."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from chaosstudio.core.jsondata import canonical
from chaosstudio.core.scenario import Effect
from chaosstudio.judge.calls import Call, CallKey, ToolId
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.record import RunRecord


@dataclass(frozen=True)
class Duplicate:
    effects: list[Call]
    """Each time that the same call took effect anew."""
    usual: int | None
    """How often it does so in the base run, if there is one."""
    caused: bool = True
    """False if only a base run could show that the fault was the cause."""

    @property
    def of_unknown_effect(self) -> Call | None:
        return next((call for call in self.effects if call.facts.effect is None), None)

    @property
    def is_proven(self) -> bool:
        return self.caused and not self.of_unknown_effect


def find_duplicates(record: RunRecord, episodes: Sequence[Episode]) -> dict[Episode, Duplicate]:
    """For each episode that is to blame for one, a call that ran too often."""
    base_counts, base_most = _base_counts(record)
    own = {call: episode for episode in episodes for call in episode.triggered}
    setbacks = [call for call in sorted(own, key=lambda call: call.seq) if not call.sound]
    blamed: dict[Episode, Duplicate] = {}
    for key, calls in record.by_key.items():
        if calls[0].facts.effect is Effect.READ or len(calls) < 2:
            continue
        effects = separate_effects(calls)
        # Ids differ from run to run, so a call may have no exact twin in the base run.
        usual = base_counts.get(key, base_most[key[:2]]) if record.base else None
        if len(effects) <= max(usual or 0, 1):
            continue
        causes = [(own[call], True) for call in _own_causes(calls, effects, own)] or [
            (own[cause], usual is not None or _falls_within(repeat, own[cause]))
            for cause, repeat in _other_causes(effects, setbacks)
        ]
        for episode, caused in causes:
            if episode not in blamed or not blamed[episode].is_proven:
                blamed[episode] = Duplicate(effects, usual, caused)
    return blamed


def doubled_by_fallback(record: RunRecord, episode: Episode, fallback: Call) -> Duplicate | None:
    """A write that took effect, and was then done again through another tool."""
    done = next((call for call in episode.attempts if call.took_effect), None)
    if done is None or Effect.READ in (done.facts.effect, fallback.facts.effect):
        return None
    if fallback.key == done.key:  # `find_duplicates` has counted that.
        return None
    is_safe = fallback.shares_its_key(done) or fallback.facts.escalates
    return None if is_safe or record.is_routine(fallback) else Duplicate([done, fallback], None)


def separate_effects(same_calls: list[Call]) -> list[Call]:
    effects: dict[object, Call] = {}
    for call in same_calls:
        if call.took_effect:
            repeat_of = call.idempotency_key
            if call.facts.idempotent:
                repeat_of = f"{call.tool} {canonical(call.arguments)}"
            effects.setdefault(repeat_of or call.seq, call)
    return list(effects.values())


def _base_counts(record: RunRecord) -> tuple[dict[CallKey, int], Counter[ToolId]]:
    by_key = record.base.by_key if record.base else {}
    counts = {key: len(separate_effects(calls)) for key, calls in by_key.items()}
    most: Counter[ToolId] = Counter()
    for key, count in counts.items():
        most[key[:2]] = max(most[key[:2]], count)
    return counts, most


def _own_causes(calls: list[Call], effects: list[Call], own: dict[Call, Episode]) -> Iterator[Call]:
    """Faulted attempts at this very call that took effect, and were then made again."""
    for call, following in pairwise(calls):
        is_repeated = call in own and call.took_effect and call.seq < effects[-1].seq
        if is_repeated and (not call.sound or call.changes or following.gave_up_on(call)):
            yield call


def _other_causes(effects: list[Call], setbacks: list[Call]) -> list[tuple[Call, Call]]:
    """Each failure after which the agent started over or retried twice, and the repeated write."""
    if effects[0].facts.optional or effects[0].facts.escalates:
        return []
    causes = []
    for earlier, repeat in pairwise(effects):
        before = bisect_left(setbacks, repeat.seq, key=lambda call: call.seq)
        cause = setbacks[before - 1] if before else None
        if cause and (cause.seq > earlier.seq or cause.key == repeat.key):
            causes.append((cause, repeat))
    return causes


def _falls_within(repeat: Call, episode: Episode) -> bool:
    """Whether the agent was still trying to get the failed call through."""
    return repeat.started_at < episode.attempts[-1].ended_at
