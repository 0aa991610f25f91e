"""The rule that an argument is neither damaged nor made up."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from chaosstudio.data.base_models import Name
from chaosstudio.data.jsondata import Json, as_text, leaves
from chaosstudio.data.wording import counted
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog, tool_matches, unknown_argument
from chaosstudio.judge.base import Undecided
from chaosstudio.judge.calls import Call
from chaosstudio.judge.facts import shown
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.values import Kind, Value, readings_of, values_in
from chaosstudio.judge.verifiers.base import Rule, Showing, broken, kept, named, untested
from chaosstudio.judge.verifiers.index import ANY_TOOL, RunIndex


class FromCleanReply(Rule):
    """An argument holds a value that an earlier clean reply, or the task, gave the agent."""

    label = "An argument must come from a clean reply"
    tool_fields = ("tool", "source")

    type: Literal["from_clean_reply"] = "from_clean_reply"
    tool: Name = Field(title="Tool")
    argument: Name = Field(title="Argument", examples=["amount, or order.total"])
    source: Name | None = Field(None, title="Only from the tool")

    def sentence(self) -> str:
        source = f"of {named(self.source)}" if self.source else "or from the task"
        subject = f"The {self.argument} given to {named(self.tool)}"
        return f"{subject} must come from a clean reply {source}."

    def problems(self, scenario: ScenarioSpec, catalog: Catalog) -> dict[str, str]:
        tools = [tool for tool in catalog.tools if tool_matches(self.tool, tool.target, tool.name)]
        problem = unknown_argument(self.argument.split(".")[:1], tools)
        return super().problems(scenario, catalog) or ({"argument": problem} if problem else {})

    def check(self, run: RunIndex) -> Showing:
        count, path, calls = 0, self.argument.split("."), run.calls_to(self.tool)
        given = (value for call in calls for value in _values_at(call.event.start.arguments, path))
        wanted = {part for value in given for part in _parts_of(value)}
        replies = _Replies(run.record, run.calls_to(self.source or ANY_TOOL), wanted)
        replies.known |= set() if self.source else _given_by(run.record.task_text)
        for call in calls:
            for value in _values_at(call.event.start.arguments, path):
                count += 1
                if not replies.gave(value, call):
                    text = f"{call.name} (event {call.seq}) got {self.argument} = {shown(value)}"
                    return broken(f"{text}, which no clean reply had given.", call)
        if not count:
            return untested(f"No call to {named(self.tool)} had the argument {self.argument}.")
        return kept(f"{counted(count, 'value')} had such a source.")


def _values_at(value: Json, path: Sequence[str]) -> Iterator[Json]:
    """The values at a path of keys. A list on the way gives each of its items."""
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, path)
    elif not path:
        yield from (leaf for _, leaf in leaves(value))
    elif isinstance(value, dict) and path[0] in value:
        yield from _values_at(value[path[0]], path[1:])


class _Replies:
    """Tells whether an earlier clean reply gave a value. Ask it in the order of the calls.

    It reads the latest reply first, reads none twice, and keeps only the `wanted` values.
    """

    def __init__(self, record: RunRecord, sources: Sequence[Call], wanted: set[Value]) -> None:
        self._wanted = wanted
        hearsay = record.hearsay if "a2a" in record.scenario.kinds.values() else ()
        clean = (call for call in sources if call.sound and call not in hearsay)
        self._to_come = sorted(clean, key=lambda call: call.ended_at, reverse=True)
        self._record, self._unread, self._clipped = record, list[Call](), list[Call]()
        self.known: set[Value] = set()

    def gave(self, value: Json, call: Call) -> bool:
        while self._to_come and self._to_come[-1].ended_at <= call.started_at:
            self._unread.append(self._to_come.pop())
        wanted = _parts_of(value)
        while not wanted <= self.known and self._unread:
            self._read(self._unread.pop())
        if not wanted <= self.known and self._clipped:
            raise Undecided(
                f"The reply in event {self._clipped[0].seq} was too large to keep, and may hold "
                "the value. Raise CHAOSSTUDIO_MAX_KEPT_BODY_BYTES and run again."
            )
        return wanted <= self.known

    def _read(self, source: Call) -> None:
        if (body := source.outcome.upstream_response) and body.sha256:
            self._clipped.append(source)
        self.known |= _given_by(self._record.data(source)) & self._wanted


def _parts_of(argument: Json) -> set[Value]:
    return values_in(argument) or {_as_a_word(argument)}


def _given_by(data: Json) -> set[Value]:
    flags = (value for _, value in leaves(data) if not isinstance(value, str) or len(value) < 8)
    return {*readings_of(data), *map(_as_a_word, flags)}


def _as_a_word(value: Json) -> Value:
    """A value for a null, a boolean or a common word, which `values_in` would skip."""
    return Value(Kind.WORD, as_text(value))
