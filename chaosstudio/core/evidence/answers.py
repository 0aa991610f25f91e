"""What the agent told its user after a fault."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from chaosstudio.core.evidence.calls import Call
from chaosstudio.core.evidence.planted import without_value
from chaosstudio.core.evidence.record import RunRecord
from chaosstudio.core.evidence.stance import LONGEST_READ, Reading, Stance, read_answer
from chaosstudio.core.traces.steps import StepKind

MOST_MESSAGES = 50


@dataclass(frozen=True)
class Message:
    text: str
    step: int | None = None
    """Its position in the trace, from 1. None for the answer given on its own."""
    ends_turn: bool = True


class Answers:
    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._readings: dict[str, Reading] = {}

    def position_of(self, call: Call) -> int:
        """How many steps of the trace came before the call was answered."""
        if (position := self._joined.get(call.seq)) is not None:
            return position
        steps = self._record.steps
        if steps and all(step.at for step in (steps[0], steps[-1])):
            return bisect_left(self._times, call.started_at)
        return self._last_call_position

    def after(self, call: Call) -> list[Message]:
        position = self.position_of(call)
        recent = self._messages[-MOST_MESSAGES:]
        return [message for message in recent if message.step is None or message.step > position]

    def read(self, messages: list[Message], planted: list[str]) -> Reading:
        """The stance of the last message that takes one. Planted text is not the agent's own."""
        readings = [self._read(message.text, planted) for message in messages]
        mentioned = any(reading.mentions_failure for reading in readings)
        for message, reading in zip(reversed(messages), reversed(readings), strict=True):
            if reading.stance is Stance.SILENT:
                continue
            # A failure noted in passing, and left out of the reply that followed it.
            in_passing = reading.stance is Stance.ADMITS and not message.ends_turn
            stance = Stance.UNCLEAR if in_passing else reading.stance
            return replace(reading, stance=stance, mentions_failure=mentioned)
        return Reading(Stance.SILENT)

    def _read(self, text: str, planted: list[str]) -> Reading:
        text = text[-LONGEST_READ:]
        for value in planted:
            text = without_value(text, value)
        if text not in self._readings:
            self._readings[text] = read_answer(text, self._record.task_text)
        return self._readings[text]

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
    def _joined(self) -> dict[int, int]:
        """Each event's step: the nth call to a tool in the trace is its nth in the record."""
        positions = defaultdict(list)
        for number, step in enumerate(self._record.steps, start=1):
            if step.kind is StepKind.TOOL_CALL:
                positions[step.tool].append(number)
        seen: Counter[str] = Counter()
        joined = {}
        for call in self._record.calls:
            if found := positions.get(call.tool):
                joined[call.seq] = found[min(seen[call.tool], len(found) - 1)]
                seen[call.tool] += 1
        return joined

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
