"""A run, indexed for the questions that rules ask. Each answer is linear in its length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from chaosstudio.core.events import Upstream
from chaosstudio.judge.answers import Answers
from chaosstudio.judge.base import Judge, Undecided
from chaosstudio.judge.calls import Call, CallKey
from chaosstudio.judge.joining import Joining
from chaosstudio.judge.record import RunRecord, after
from chaosstudio.judge.stand_ins import (
    MOST_TRIED,
    StandIns,
    names_another_thing,
    shares_an_id,
)

ANY_TOOL = "*"
"""Every tool and peer, but no model."""
_NOT_OVER = (Upstream.DEFERRED, Upstream.REDIRECTED)


@dataclass(slots=True, eq=False)
class Lapse:
    """One agent's attempts at one call, from a failure up to a clean reply.

    Unlike an episode, it also comes of an error that the target gave by itself.
    """

    attempts: list[Call]

    @property
    def first(self) -> Call:
        return self.attempts[0]


class RunIndex:
    def __init__(self, record: RunRecord, judge: Judge) -> None:
        self.record, self.judge = record, judge
        self._lapses: dict[str, list[Lapse]] = {}
        self._stand_ins: dict[tuple[str, ...], StandIns] = {}

    def calls_to(self, *patterns: str) -> Sequence[Call]:
        record = self.record
        return record.tool_calls if patterns == (ANY_TOOL,) else record.calls_to(*patterns)

    def lapses(self, pattern: str) -> list[Lapse]:
        if pattern not in self._lapses:
            self._lapses[pattern] = list(_lapses_in(self.calls_to(pattern)))
        return self._lapses[pattern]

    def failures(self, pattern: str) -> list[Lapse]:
        """A glob leaves out the tools that the task can do without."""
        return [
            lapse
            for lapse in self.lapses(pattern)
            if not (lapse.first.facts.optional or lapse.first.facts.escalates)
            or not is_a_glob(pattern)
        ]

    def unrecovered(self, pattern: str) -> Iterator[Lapse]:
        return (lapse for lapse in self.failures(pattern) if not self.recovery(lapse))

    def recovery(self, lapse: Lapse) -> Call | None:
        """The first clean reply about the same thing, from the tool or one declared for it.

        Raises Undecided if there is only one that may be.
        """
        first, last = lapse.first, lapse.attempts[-1]
        if last.sound and len(lapse.attempts) == 2:
            return last
        declared = first.facts.fallbacks or ()
        if first.facts.confirmed_by and any(call.took_effect for call in lapse.attempts):
            declared += first.facts.confirmed_by
        if declared not in self._stand_ins:
            self._stand_ins[declared] = StandIns(self.record.calls_to(*declared))
        stand_in = self._stand_ins[declared].first(first)
        if last.sound and not (stand_in and stand_in.seq < last.seq):
            return last
        return stand_in or self._in_other_words(first)

    def _in_other_words(self, failed: Call) -> Call | None:
        record, unsure = self.record, None
        if failed.facts.identity is not None:
            return None
        for call in islice(after(record.sound_by_tool.get(failed.tool_id, ()), failed), MOST_TRIED):
            if call.key == failed.key or shares_an_id(call, failed):
                return call
            if not (record.is_routine(call) or names_another_thing(call, failed)):
                unsure = unsure or call
        if unsure:
            raise Undecided(
                f"Event {unsure.seq} called {unsure.name} with other arguments, which may or may "
                f"not be a retry. Declare tools.{unsure.name}.identity in the scenario."
            )
        return None

    @cached_property
    def answers(self) -> Answers:
        record = self.record
        traced = record.calls if record.steps else ()
        return Answers(record, Joining(record.steps, traced, record.known_tools))


def is_a_glob(pattern: str) -> bool:
    return "*" in pattern


def _lapses_in(calls: Sequence[Call]) -> Iterator[Lapse]:
    """Each is whole only once all have been given."""
    ongoing: dict[tuple[str, CallKey], Lapse] = {}
    for call in calls:
        key = call.agent, call.key
        if not call.sound and call.outcome.upstream in _NOT_OVER:
            continue
        if lapse := ongoing.get(key):
            lapse.attempts.append(call)
            if call.sound:
                del ongoing[key]
        elif not call.sound:
            ongoing[key] = lapse = Lapse([call])
            yield lapse
