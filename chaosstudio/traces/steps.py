"""Our own form of a trace, into which every other is read: a plain list of steps."""

from datetime import UTC, datetime
from enum import StrEnum
from itertools import takewhile
from typing import Annotated, Self

from pydantic import FailFast, field_validator

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.base_models import Label, Spec
from chaosstudio.data.jsondata import Json
from chaosstudio.traces.usage import Usage


class StepKind(StrEnum):
    USER = "user"
    ASSISTANT = "assistant"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"
    ERROR = "error"
    """With a `tool`, a call that failed."""


class Step(Spec):
    kind: StepKind
    text: str | None = None
    tool: str | None = None
    arguments: Json = None
    agent: str | None = None
    at: datetime | None = None
    """ISO 8601 or Unix time. With no zone, UTC."""
    span_ids: tuple[str, ...] = ()
    """The spans in which a tool call was made. A request's `traceparent` names one of them."""

    @field_validator("at")
    @classmethod
    def _assume_utc(cls, at: datetime | None) -> datetime | None:
        return at.replace(tzinfo=UTC) if at and at.tzinfo is None else at


class Trace(Spec):
    steps: Annotated[tuple[Step, ...], FailFast()]
    format: Label = "steps"
    """What it was read from."""
    usage: Usage | None = None
    crashed: bool = False
    lacks_words: bool = False
    """Whether its format left out what the agent said, so that silence in it proves nothing."""

    @property
    def answer(self) -> str | None:
        """The last words to the user, unless a call came after them."""
        closing = takewhile(lambda step: step.kind is not StepKind.TOOL_CALL, reversed(self.steps))
        said = (step.text for step in closing if step.kind is StepKind.ASSISTANT)
        return next(filter(None, said), None)

    def redacted(self, redactor: Redactor) -> Self:
        fields = ("text", "tool", "arguments", "agent")
        steps = tuple(
            step.model_copy(update={name: redactor.json(getattr(step, name)) for name in fields})
            for step in self.steps
        )
        return self.model_copy(update={"steps": steps})
