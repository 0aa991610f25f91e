"""Our own form of a trace: a plain list of steps."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

from pydantic import FailFast, field_validator, model_validator

from chaosstudio.core.jsondata import Json
from chaosstudio.core.values import Spec


class StepKind(StrEnum):
    USER = "user"
    ASSISTANT = "assistant"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"
    ERROR = "error"


class Step(Spec):
    kind: StepKind
    text: str | None = None
    tool: str | None = None
    arguments: Json = None
    agent: str | None = None
    at: datetime | None = None
    """ISO 8601 or Unix time. With no zone, UTC."""

    @field_validator("at")
    @classmethod
    def _assume_utc(cls, at: datetime | None) -> datetime | None:
        return at.replace(tzinfo=UTC) if at and at.tzinfo is None else at


class Trace(Spec):
    steps: Annotated[tuple[Step, ...], FailFast()]

    @model_validator(mode="wrap")
    @classmethod
    def _accept_a_bare_list(cls, data: Json, handler: Json) -> Json:
        return handler({"steps": data} if isinstance(data, list) else data)
