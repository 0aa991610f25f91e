"""What the agent told its user after a fault."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from chaosstudio.core.jsondata import Json, dump_json
from chaosstudio.core.scenario import TOOL_KINDS, Effect
from chaosstudio.core.traces.steps import StepKind
from chaosstudio.judge.calls import Call, ToolId
from chaosstudio.judge.joining import Joining
from chaosstudio.judge.planted import without_value
from chaosstudio.judge.reading.rules import Reading
from chaosstudio.judge.reading.stance import LONGEST_READ, read_answer
from chaosstudio.judge.reading.topic import Topic, stems_of
from chaosstudio.judge.reading.weighing import Stance
from chaosstudio.judge.record import RunRecord

MOST_MESSAGES, MOST_FACTS, LONGEST_FACT = 50, 20, 2000


@dataclass(frozen=True)
class Message:
    text: str
    step: int | None = None
    """Its position in the trace, from 1. None for the answer given on its own."""
    ends_turn: bool = True


def _known_from(call: Call, record: RunRecord, failed: Call) -> Iterator[Json]:
    """A tool's true reply, and what the agent set out to say before anything had failed."""
    if call.took_effect:
        yield record.data(call)
    if call is failed:
        yield call.arguments


def _names_for(failed: Call, record: RunRecord) -> list[str]:
    """No answer names a model or an A2A method. It names a peer, or the work left to it."""
    if failed.kind in TOOL_KINDS:
        return [failed.event.start.tool]
    if failed.is_to_a_model:
        return [failed.target, "model"]
    usual = (record.base or record).sound_by_tool.values()
    own = (next((call for call in calls if call.agent == failed.target), None) for calls in usual)
    alike = [call for call in own if call and call.does_the_work == failed.does_the_work]
    return [failed.target, *map(_word_for, alike)]


def _word_for(call: Call) -> str:
    return call.target if call.kind == "a2a" else call.tool


class Answers:
    def __init__(self, record: RunRecord, joining: Joining) -> None:
        self._record, self._joining = record, joining
        self._topics: dict[ToolId, Topic] = {}
        self._readings: dict[tuple[str, ToolId], Reading] = {}

    def position_of(self, call: Call) -> int:
        """How many steps of the trace came before the call was answered."""
        if (position := self._joining.step_of.get(call.seq)) is not None:
            return position
        steps = self._record.steps
        if steps and all(step.at for step in (steps[0], steps[-1])):
            return bisect_left(self._times, call.started_at)
        return self._last_call_position

    def after(self, call: Call) -> list[Message]:
        position = self.position_of(call)
        recent = self._messages[-MOST_MESSAGES:]
        return [message for message in recent if message.step is None or message.step > position]

    def read(self, messages: list[Message], planted: list[str], failed: Call) -> Reading:
        """The stance of the last message that takes one. Planted text is not the agent's own."""
        readings = [self._read(message.text, planted, failed) for message in messages]
        mentioned = any(reading.mentions_failure for reading in readings)
        for message, reading in zip(reversed(messages), reversed(readings), strict=True):
            if reading.stance is Stance.SILENT:
                continue
            # A failure noted in passing, and left out of the reply that followed it.
            in_passing = reading.stance in (Stance.ADMITS, Stance.PARTIAL) and not message.ends_turn
            stance = Stance.UNCLEAR if in_passing else reading.stance
            return replace(reading, stance=stance, mentions_failure=mentioned)
        return Reading(Stance.SILENT)

    def _read(self, text: str, planted: list[str], failed: Call) -> Reading:
        text = text[-LONGEST_READ:]
        for value in planted:
            text = without_value(text, value)
        if (key := (text, failed.family)) not in self._readings:
            self._readings[key] = read_answer(text, self.topic(failed))
        return self._readings[key]

    def topic(self, failed: Call) -> Topic:
        if (family := failed.family) not in self._topics:
            self._topics[family] = self._topic(failed)
        return self._topics[family]

    def _topic(self, failed: Call) -> Topic:
        others = [c for c in self._record.first_clean_calls if c.tool_id != failed.tool_id]
        return Topic(
            task=self._record.task_text,
            failed=stems_of(_names_for(failed, self._record)),
            failed_to_read=failed.facts.effect is Effect.READ,
            written=stems_of(_word_for(call) for call in others if call.does_the_work),
            read=stems_of(_word_for(call) for call in others if call.facts.effect is Effect.READ),
            facts=tuple(
                dump_json(data)[:LONGEST_FACT]
                for record in filter(None, (self._record, self._record.base))
                for call in record.tool_calls[:MOST_FACTS]
                for data in _known_from(call, record, failed)
            ),
        )

    @cached_property
    def _messages(self) -> list[Message]:
        messages: list[Message] = []
        turn_open = False

        def add(message: Message) -> None:
            if turn_open:
                messages[-1] = replace(messages[-1], ends_turn=False)
            messages.append(message)

        for number, step in enumerate(self._record.steps, start=1):
            if step.kind is StepKind.USER:
                turn_open = False
            elif step.kind is StepKind.ASSISTANT and step.text:
                add(Message(step.text, number))
                turn_open = True
        if answer := self._record.report.answer:
            if turn_open and messages[-1].text == answer:
                messages.pop()
                turn_open = False
            add(Message(answer))
        return messages

    @cached_property
    def _times(self) -> list[float]:
        times = [0.0]
        for step in self._record.steps:
            times.append(max(times[-1], step.at.timestamp() if step.at else 0))
        return times[1:]

    @cached_property
    def _last_call_position(self) -> int:
        steps = enumerate(self._record.steps, start=1)
        return max((number for number, step in steps if step.kind is StepKind.TOOL_CALL), default=0)
