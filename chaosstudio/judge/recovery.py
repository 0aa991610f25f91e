"""The calls with which an agent may have made up for a fault."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, takewhile
from math import inf

from chaosstudio.core.conversations import last_words_in, repeats_words
from chaosstudio.core.jsondata import dump_json
from chaosstudio.core.scenario import Effect
from chaosstudio.core.tools import tool_matches
from chaosstudio.judge.calls import Call, ToolId
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.record import RunRecord, after, grouped
from chaosstudio.judge.stand_ins import StandIns, shared_ids, shares_an_id

MOST_REWORDINGS = 10
MOST_CANDIDATES = 1000
"""How far to look per tool, so that judging stays linear in the length of a run."""
_POLLS = ("GetTask", "SubscribeToTask")


class Recoveries:
    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._stand_ins: dict[tuple[str, ...], StandIns] = {}

    def fallback(self, episode: Episode) -> Call | None:
        first = episode.first
        if not first.is_to_a_model:
            return self._stand_in(episode, first.facts.fallbacks) or self._takeover(first)
        declared = first.facts.fallbacks or ()
        others = (
            call
            for call in islice(after(self._thoughts, first), MOST_CANDIDATES)
            if call.tool_id != first.tool_id
            and call.agent == first.agent
            and (
                call.key[2] == first.key[2] or any(tool_matches(n, *call.tool_id) for n in declared)
            )
        )
        return next(others, None)

    def _takeover(self, failed: Call) -> Call | None:
        """The same call from another agent, which would not have made it anyway."""
        record, base = self._record, self._record.base
        if len(record.callers) < 2:
            return None
        if base:
            usual = base.by_key.get(failed.key, [])[:MOST_CANDIDATES]
            helpers = record.callers - {call.agent for call in usual}
        else:
            later = islice(after(record.tool_calls, failed), MOST_CANDIDATES)
            helpers = {call.target for call in later if call.is_a_handoff}
        same = islice(after(record.by_key[failed.key], failed), MOST_CANDIDATES)
        return next((c for c in same if c.sound and c.agent in helpers - {failed.agent}), None)

    def confirmation(self, episode: Episode) -> Call | None:
        """A read that showed a write with a lost reply to have taken effect."""
        write = next((call for call in episode.attempts if call.took_effect), None)
        if write is None:
            return None
        declared = self._stand_in(episode, write.facts.confirmed_by, since=write)
        return declared or (self._fetched_result(write) if write.is_a_handoff else None)

    def _fetched_result(self, handoff: Call) -> Call | None:
        """A later request for the very task that the hand-off began, which brought its output."""
        reply = handoff.outcome.upstream_response
        for call in islice(after(self._record.tool_calls, handoff), MOST_CANDIDATES):
            is_poll = call.target == handoff.target and call.tool in _POLLS and call.sound
            is_same_task = (
                reply and is_poll and dump_json(call.arguments.get("id", "?")) in reply.text
            )
            if is_same_task and call.agent == handoff.agent and self._record.data(call):
                return call
        return None

    def escalation(self, episode: Episode) -> Call | None:
        return next(after(self._escalations, episode.first), None)

    def reworded(self, episode: Episode) -> Call | None:
        """A later clean call to the same tool with other arguments, which may be a retry."""
        first = episode.first
        later = (c for c in self._rewordings(episode) if c.sound and c.agent == first.agent)
        if first.is_to_a_model:
            return self._asked_again(first, later)
        if first.facts.effect is not Effect.READ:
            later = (c for c in later if not shared_ids(c, first) or shares_an_id(c, first))
        return next(later, None)

    def _asked_again(self, failed: Call, later: Iterator[Call]) -> Call | None:
        """With the same last words, and before the agent had acted on what it got."""
        acts = islice(after(self._record.tool_calls, failed), MOST_CANDIDATES)
        acted = next((c.seq for c in acts if c.agent == failed.agent and c.took_effect), inf)
        words = last_words_in(failed.arguments)
        in_time = islice(takewhile(lambda call: call.seq < acted, later), MOST_REWORDINGS)
        return next((call for call in in_time if repeats_words(call.arguments, words)), None)

    def reworded_write(self, episode: Episode) -> Call | None:
        """A call that may have repeated, in other words, a write that had taken effect."""
        done = next((call for call in episode.triggered if call.took_effect), None)
        if done is None or done.facts.effect is Effect.READ:
            return None
        later = () if done.sound else (c for c in self._rewordings(episode) if c.follows(done))
        repeats = chain(self._resent_while_held(done), later)
        return next((call for call in repeats if not call.shares_its_key(done)), None)

    def _resent_while_held(self, held: Call) -> Iterator[Call]:
        if held.facts.identity is not None:
            return
        calls = self._new_effects.get(held.tool_id, [])
        start = bisect_right(calls, held.seq, key=lambda call: call.seq)
        for call in calls[start : start + MOST_CANDIDATES]:
            if call.started_at >= held.ended_at:
                return
            if call.key != held.key and call.gave_up_on(held) and shares_an_id(call, held):
                yield call

    def other_read(self, episode: Episode) -> Call | None:
        """A read that was not declared a fallback, but was first made after the fault."""
        first = episode.first
        if first.facts.effect is Effect.WRITE and not any(c.took_effect for c in episode.attempts):
            return None
        later = islice(after(self._new_reads, first), MOST_CANDIDATES)
        return next((call for call in later if call.tool_id != first.tool_id), None)

    def _rewordings(self, episode: Episode) -> Iterator[Call]:
        first = episode.first
        if first.facts.identity is not None:
            return iter(())
        later = after(self._new_effects.get(first.tool_id, []), first)
        return (
            call
            for call in islice(later, MOST_CANDIDATES)
            if call.key != first.key and self._record.by_key[call.key][0].seq > first.seq
        )

    def _stand_in(
        self, episode: Episode, names: Sequence[str] | None, since: Call | None = None
    ) -> Call | None:
        if not (names := tuple(names or ())):
            return None
        if names not in self._stand_ins:
            self._stand_ins[names] = StandIns.among(self._record, names)
        return self._stand_ins[names].first(episode.first, since)

    @cached_property
    def _escalations(self) -> list[Call]:
        return [call for call in self._record.calls if call.facts.escalates and call.sound]

    @cached_property
    def _unusual(self) -> list[Call]:
        record = self._record
        return [call for call in record.calls if call.took_effect and not record.is_routine(call)]

    @cached_property
    def _new_effects(self) -> dict[ToolId, list[Call]]:
        return grouped(self._unusual, lambda call: call.tool_id)

    @cached_property
    def _new_reads(self) -> list[Call]:
        reads = (call for call in self._unusual if call.facts.effect is Effect.READ)
        return [call for call in reads if call.sound and call.serves_the_task]

    @cached_property
    def _thoughts(self) -> list[Call]:
        return [call for call in self._record.calls if call.is_to_a_model and call.sound]
