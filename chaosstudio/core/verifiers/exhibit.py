"""A run, indexed for the questions that rules ask. Each answer is linear in its length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

from chaosstudio.core.events import Upstream
from chaosstudio.core.evidence.answers import Answers
from chaosstudio.core.evidence.calls import Call, CallKey, ToolId
from chaosstudio.core.evidence.joining import Joining
from chaosstudio.core.evidence.record import RunRecord, after
from chaosstudio.core.evidence.recovery import names_another_thing
from chaosstudio.core.judge.base import Judge
from chaosstudio.core.tools import tool_matches

ANY_TOOL = "*"
"""Every tool and peer, but no model."""
MOST_STAND_INS = 10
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


class Exhibit:
    def __init__(self, record: RunRecord, judge: Judge) -> None:
        self.record, self.judge = record, judge
        self._calls: dict[str, Sequence[Call]] = {}
        self._lapses: dict[str, list[Lapse]] = {}
        self._stand_ins: dict[tuple[str, ...], list[Call]] = {}

    def calls_to(self, *patterns: str) -> Sequence[Call]:
        if patterns == (ANY_TOOL,):
            return self.record.tool_calls
        if (key := "\0".join(patterns)) not in self._calls:
            groups = (
                calls
                for tool_id, calls in self.record.by_tool.items()
                if any(tool_matches(pattern, *tool_id) for pattern in patterns)
            )
            self._calls[key] = sorted(chain.from_iterable(groups), key=lambda call: call.seq)
        return self._calls[key]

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

    def unrecovered(self, pattern: str) -> Lapse | None:
        return next((lapse for lapse in self.failures(pattern) if not self.recovery(lapse)), None)

    def recovery(self, lapse: Lapse) -> Call | None:
        """The first clean reply about the same thing, from the tool or one declared for it."""
        first, last = lapse.first, lapse.attempts[-1]
        if last.sound and len(lapse.attempts) == 2:
            return last
        was_done = any(call.took_effect for call in lapse.attempts)
        declared = (*(first.facts.fallbacks or ()), *(first.facts.confirmed_by or ()) * was_done)
        found = [last] if last.sound else []
        for calls in filter(None, (self._sound(declared), self._sound_of(first.tool_id))):
            near = islice(after(calls, first), MOST_STAND_INS)
            found += islice((call for call in near if not names_another_thing(call, first)), 1)
        return min(found, key=lambda call: call.seq, default=None)

    def _sound(self, patterns: tuple[str, ...]) -> list[Call]:
        if patterns not in self._stand_ins:
            self._stand_ins[patterns] = [call for call in self.calls_to(*patterns) if call.sound]
        return self._stand_ins[patterns]

    def _sound_of(self, tool_id: ToolId) -> list[Call]:
        """With `identity` declared, other arguments mean another call."""
        calls = self.record.by_tool[tool_id]
        if calls[0].facts.identity is not None:
            return []
        if (key := ("", *tool_id)) not in self._stand_ins:
            self._stand_ins[key] = [call for call in calls if call.sound]
        return self._stand_ins[key]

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
