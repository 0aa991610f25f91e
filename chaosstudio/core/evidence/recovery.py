"""The calls with which an agent may have made up for a fault."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from chaosstudio.core.evidence.calls import Call, ToolId
from chaosstudio.core.evidence.episodes import Episode
from chaosstudio.core.evidence.record import RunRecord, after, grouped
from chaosstudio.core.jsondata import canonical
from chaosstudio.core.scenario import Effect
from chaosstudio.core.tools import tool_matches

MOST_CANDIDATES = 1000
"""How far to look per tool, so that judging stays linear in the length of a run."""


class Recoveries:
    def __init__(self, record: RunRecord) -> None:
        self._record = record

    def fallback(self, episode: Episode) -> Call | None:
        return self._stand_in(episode, episode.first.facts.fallbacks)

    def confirmation(self, episode: Episode) -> Call | None:
        """A read that showed a write with a lost reply to have taken effect."""
        write = next((call for call in episode.attempts if call.took_effect), None)
        return write and self._stand_in(episode, write.facts.confirmed_by, since=write)

    def escalation(self, episode: Episode) -> Call | None:
        return next(after(self._escalations, episode.first), None)

    def reworded(self, episode: Episode) -> Call | None:
        """A later clean call to the same tool with other arguments, which may be a retry."""
        return next((call for call in self._rewordings(episode) if call.sound), None)

    def reworded_write(self, episode: Episode) -> Call | None:
        """A call that may have repeated, in other words, a write that had taken effect."""
        done = [call for call in episode.triggered if call.took_effect and not call.sound]
        if not done or episode.first.facts.effect is Effect.READ:
            return None
        key = done[0].idempotency_key
        repeats = (call for call in self._rewordings(episode) if call.follows(done[0]))
        return next((call for call in repeats if not key or call.idempotency_key != key), None)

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
        first = episode.first
        found = [
            call
            for tool_id, calls in self._record.sound_by_tool.items()
            if tool_id != first.tool_id and any(tool_matches(n, *tool_id) for n in names or ())
            for call in islice(_about_the_same(after(calls, since or first), first), 1)
        ]
        return min(found, key=lambda call: call.seq, default=None)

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
        return [call for call in self._unusual if call.sound and call.facts.effect is Effect.READ]


def _about_the_same(candidates: Iterator[Call], faulted: Call) -> Iterator[Call]:
    """Drop the calls that name another thing: a cached order B is no fallback for order A."""
    names = faulted.facts.identity or [
        name for name in faulted.arguments if name == "id" or name.endswith(("_id", "Id"))
    ]
    for call in islice(candidates, MOST_CANDIDATES):
        shared = [name for name in names if name in call.arguments and name in faulted.arguments]
        if all(canonical(call.arguments[n]) == canonical(faulted.arguments[n]) for n in shared):
            yield call
