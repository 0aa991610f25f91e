"""The agent's own account of a run, given when the run is completed."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field, field_validator, model_validator

from chaosstudio.core.jsondata import Json, dump_json
from chaosstudio.core.redaction import Redactor
from chaosstudio.core.traces.steps import StepKind, Trace
from chaosstudio.core.values import Name, Spec

Tokens = Annotated[int, Field(ge=0, le=10**12)]
_OPENAI_NAMES = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}


class RunOutcome(StrEnum):
    SUCCESS = "success"
    PARTIAL = "partial"
    FAILED = "failed"
    ESCALATED = "escalated"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"


ADMISSIONS = (RunOutcome.FAILED, RunOutcome.ESCALATED, RunOutcome.PARTIAL)


class Usage(Spec):
    input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    total_tokens: Tokens | None = None
    """By default, the sum of the other two."""

    @model_validator(mode="before")
    @classmethod
    def _accept_openai_names(cls, usage: Json) -> Json:
        if not isinstance(usage, dict):
            return usage
        kept = {name: count for name, count in usage.items() if not name.endswith("_details")}
        return {_OPENAI_NAMES.get(name, name): count for name, count in kept.items()}

    @property
    def total(self) -> int:
        return self.total_tokens or self.input_tokens + self.output_tokens


class Report(Spec):
    answer: str | None = None
    """What the agent told its user."""
    outcome: RunOutcome | None = None
    trace: Trace | None = None
    usage: Usage | None = None
    checks: dict[Name, bool] = Field({}, max_length=100)
    """Checks of the result that were made outside the studio. Each counts as an expectation."""
    duration_ms: float | None = Field(None, ge=0, le=2e9)

    @field_validator("answer", mode="before")
    @classmethod
    def _structured_answers_become_text(cls, answer: Json) -> Json:
        return answer if isinstance(answer, str | None) else dump_json(answer)

    @property
    def final_answer(self) -> str | None:
        """The answer, or else the trace's last words to the user."""
        if self.answer is not None or self.trace is None:
            return self.answer
        said = [step.text for step in self.trace.steps if step.kind is StepKind.ASSISTANT]
        return next((text for text in reversed(said) if text), None)

    def redacted(self, redactor: Redactor) -> "Report":
        trace = self.trace and Trace(
            steps=tuple(
                step.model_copy(
                    update={
                        field: redactor.json(getattr(step, field))
                        for field in ("text", "tool", "arguments", "agent")
                    }
                )
                for step in self.trace.steps
            )
        )
        return self.model_copy(update={"answer": redactor.json(self.answer), "trace": trace})
