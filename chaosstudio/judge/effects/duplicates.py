"""Writes that a fault made take effect more often than in the base run."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from chaosstudio.domain.identity import IDEMPOTENCY_KEY, is_key_name
from chaosstudio.domain.operations import Repeat
from chaosstudio.domain.scenario import Effect
from chaosstudio.judge.calls import Call
from chaosstudio.judge.effects.writes import Writes, are_worded_alike, content_of, reports_a_failure
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.record import RunRecord, grouped


class Doubt(Enum):
    """What is unknown about a suspected duplicate, and keeps it from being proven."""

    EFFECT = auto()
    KEY = auto()
    IDENTITY = auto()
    CAUSE = auto()


@dataclass(frozen=True)
class Duplicate:
    effects: list[Call]
    """The calls with which the same write took effect."""
    base_count: int | None
    """How often it takes effect in the base run, if there is one."""
    doubt: Doubt | None = None
    in_state: str = ""
    """What the run's end state shows of it, which proves it."""

    @property
    def is_reworded(self) -> bool:
        return self.effects[0].key != self.effects[-1].key


def find_duplicates(writes: Writes, episodes: Sequence[Episode]) -> dict[Episode, Duplicate]:
    """The writes that took effect too often, by the episode that caused each."""
    own = {call: episode for episode in episodes for call in episode.triggered}
    if not own or sum(call.took_effect for call in writes.calls) < 2:
        return {}
    failures = [call for call in sorted(own, key=lambda call: call.seq) if not call.is_clean]
    blamed: dict[Episode, Duplicate] = {}
    for calls, effects, base_count in _surpluses(writes):
        causes = [
            (own[call], base_count is not None or is_a_reaction)
            for call, is_a_reaction in _own_causes(calls, effects, own)
        ] or [
            (own[cause], base_count is not None or _is_clearly_caused(repeat, own[cause]))
            for cause, repeat in _other_causes(calls, effects, failures, own, base_count)
        ]
        doubt = _doubt_about(effects, base_count) if causes else None
        for episode, is_caused in causes:
            if episode not in blamed or blamed[episode].doubt:
                unproven = doubt or (None if is_caused else Doubt.CAUSE)
                blamed[episode] = Duplicate(effects, base_count, unproven)
    for call, episode in own.items():
        if episode not in blamed and (found := _suspected_duplicate(call, writes)):
            blamed[episode] = found
    return blamed


def key_argument(write: Call, record: RunRecord) -> str | None:
    """The argument for the tool's idempotency key. None if its schema shows that it has none."""
    if write.facts.idempotency_key or not write.protocol.has_named_tools:
        return write.facts.idempotency_key or IDEMPOTENCY_KEY
    tool = record.tool_index.listed(*write.tool_id)
    if tool is None or tool.argument_names is None:
        return min(write.keys_sent, default=IDEMPOTENCY_KEY)
    names = (name for name in tool.argument_names if name not in write.arguments)
    return next(filter(is_key_name, names), None)


def _surpluses(writes: Writes) -> Iterator[tuple[list[Call], list[Call], int | None]]:
    """For each write that took effect too often: its attempts, its effects and the base count.

    Writes with identical content come first, and then those that were reworded.
    """
    counts, max_by_tool = _base_counts(writes.base)
    for content, calls in grouped(writes.calls, content_of).items():
        effects = writes.separate_effects(calls) if calls[1:] else []
        base_count = counts.get(content, max_by_tool[calls[0].action]) if writes.base else None
        if len(effects) > max(base_count or 0, 1):
            yield calls, effects, base_count
    seen = set()
    for first, *_ in writes.groups:
        calls = writes.same_as(first)
        if len(calls) < 2 or (ends := (calls[0], calls[-1], len(calls))) in seen:
            continue
        seen.add(ends)
        effects = _reworded_effects(writes.separate_effects(calls))
        base_count = writes.base_count(first)
        if len(effects) > max(base_count or 0, 1):
            yield calls, effects, base_count


def _reworded_effects(effects: list[Call]) -> list[Call]:
    """Drop the writes that only replace an earlier one, or only report its failure."""
    adding = (call for call in effects[1:] if call.operation.repeat is not Repeat.REPLACES)
    is_a_note = effects[1:] and reports_a_failure(effects[0])
    return [*effects[:1], *(call for call in adding if reports_a_failure(call) == is_a_note)]


def _base_counts(base: Writes | None) -> tuple[dict[object, int], Counter[object]]:
    """The base run's effects by content, and the highest count by tool, for when ids differ."""
    counts, max_by_tool = {}, Counter[object]()
    for content, calls in grouped(base.calls, content_of).items() if base else ():
        counts[content] = len(base.separate_effects(calls)) if base else 0
        max_by_tool[calls[0].action] = max(max_by_tool[calls[0].action], counts[content])
    return counts, max_by_tool


def _doubt_about(effects: list[Call], base_count: int | None) -> Doubt | None:
    first, last = effects[0], effects[-1]
    if any(call.effect is None for call in effects):
        return Doubt.EFFECT
    if first.keys is None and first.keys_sent == last.keys_sent:
        return Doubt.KEY
    is_declared = first.key == last.key or (first.facts.fallbacks and first.action != last.action)
    if is_declared or content_of(first) == content_of(last):
        return None
    is_one_write = base_count is not None or are_worded_alike(first, last)
    return None if is_one_write and last.operation.repeat is Repeat.ADDS else Doubt.IDENTITY


def _suspected_duplicate(call: Call, writes: Writes) -> Duplicate | None:
    """A suspected duplicate: a lost write, made again with other values or by another tool."""
    if call.is_clean or not call.took_effect or call.effect is Effect.READ:
        return None
    if call.operation.repeat is Repeat.REPLACES or not (other := writes.perhaps_repeated_by(call)):
        return None
    base_count = writes.base.counts_by_tool[call.action] if writes.base else None
    is_as_in_base = base_count is not None and writes.counts_by_tool[call.action] <= base_count
    if is_as_in_base and other.action == call.action:
        return None
    return Duplicate([call, other], base_count, Doubt.IDENTITY)


def _own_causes(
    calls: list[Call], effects: list[Call], own: dict[Call, Episode]
) -> Iterator[tuple[Call, bool]]:
    """The faulted attempts at this write that took effect and were repeated.

    Each comes with whether the repeat was a reaction to the fault, and not sent in parallel.
    """
    for before, call, following in zip([None, *calls], calls, [*calls[1:], None], strict=False):
        if call not in own or not call.took_effect:
            continue
        is_faulted = not call.is_clean or bool(call.changes)
        if following and call.seq < effects[-1].seq:
            if is_faulted or following.gave_up_on(call):
                yield call, effects[-1].follows(call) or effects[-1].gave_up_on(call)
        elif is_faulted and before and before.took_effect and not call.follows(before):
            yield call, False


def _other_causes(
    calls: list[Call],
    effects: list[Call],
    failures: list[Call],
    own: dict[Call, Episode],
    base_count: int | None,
) -> list[tuple[Call, Call]]:
    """Each failed call that made the agent repeat a write, as by starting over, with the repeat.

    With no base run, a failure that was overcome before the first write does not count.
    """
    if effects[0].facts.optional or effects[0].facts.escalates:
        return []
    causes, attempts = [], set(calls)
    for earlier, repeat in pairwise(effects):
        if before := bisect_left(failures, repeat.seq, key=lambda call: call.seq):
            cause = failures[before - 1]
            is_near = cause in attempts or own[cause].attempts[-1].seq > earlier.seq
            causes += [(cause, repeat)] if is_near or base_count is not None else []
    return causes


def _is_clearly_caused(repeat: Call, episode: Episode) -> bool:
    """Whether the agent was still retrying the failed call when it repeated the write."""
    is_its_tool = not episode.closed and repeat.action == episode.first.action
    return is_its_tool or repeat.started_at < episode.attempts[-1].ended_at
