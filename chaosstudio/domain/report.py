"""The agent's own account of a run, given when the run is completed."""

from enum import StrEnum
from itertools import pairwise
from typing import Self

from pydantic import Field, field_validator

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.credentials.search import credentials_said_in
from chaosstudio.data.base_models import Name, Spec
from chaosstudio.data.jsondata import Json, dump_json
from chaosstudio.domain.cases import MAX_TURNS
from chaosstudio.domain.state import EndState
from chaosstudio.traces.intake import is_trace, read_trace
from chaosstudio.traces.steps import Trace
from chaosstudio.traces.usage import Usage


class RunOutcome(StrEnum):
    SUCCESS = "success"
    PARTIAL = "partial"
    FAILED = "failed"
    ESCALATED = "escalated"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"


ADMISSIONS = (RunOutcome.FAILED, RunOutcome.ESCALATED, RunOutcome.PARTIAL)
BREAKDOWNS = (RunOutcome.CRASHED, RunOutcome.TIMED_OUT)


class Turn(Spec):
    """One message of the user in a conversation, and what came of it."""

    message: str
    answer: str | None = None
    outcome: RunOutcome | None = None
    handled_exit_code: int | None = None
    last_event: int = Field(ge=0)
    """How many calls the run had made when the turn ended."""
    last_step: int | None = Field(None, ge=0)
    """How many steps the trace had by then, if that is known."""

    def redacted(self, redactor: Redactor) -> Self:
        said = {"message": redactor.text(self.message), "answer": redactor.json(self.answer)}
        return self.model_copy(update=said)


class Report(Spec):
    answer: str | None = None
    """What the agent told its user."""
    outcome: RunOutcome | None = None
    handled_exit_code: int | None = None
    """Set where the outcome `failed` rests on nothing but an exit code of the agent's command."""
    trace: Trace | None = None
    """In any known format, also as a text that holds JSON or JSON Lines."""
    usage: Usage | None = None
    checks: dict[Name, bool] = Field({}, max_length=100)
    """Checks of the result that were made outside the studio. Each counts as an expectation."""
    duration_ms: float | None = Field(None, ge=0, le=2e9)
    turns: tuple[Turn, ...] = Field((), max_length=MAX_TURNS, exclude_if=lambda turns: not turns)
    """For a conversation: the turns that took place. `answer` and `outcome` are the last one's."""
    state: EndState | None = None
    """What the run changed in the scenario's `state` folder. The runner fills it in."""

    @classmethod
    def fields_in(cls, body: Json) -> Json:
        """The report's fields in a request body, which may also be or hold a bare trace."""
        if not isinstance(body, dict):
            return {"trace": body} if isinstance(body, list) and body else body
        ours = {k: v for k, v in body.items() if k in ("answer", "outcome", "trace", "checks")}
        rest = {key: value for key, value in body.items() if key not in ours}
        if "trace" in ours or not is_trace(rest):
            return body
        return {**ours, "trace": rest, "duration_ms": rest.get("duration_ms") if ours else None}

    @field_validator("answer", mode="before")
    @classmethod
    def _structured_answers_become_text(cls, answer: Json) -> Json:
        return answer if isinstance(answer, str | None) else dump_json(answer)

    @field_validator(
        "trace",
        mode="before",
        json_schema_input_type=Trace | list[Json] | dict[str, Json] | str | None,
    )
    @classmethod
    def _any_format_becomes_steps(cls, trace: Json) -> Json:
        return trace if isinstance(trace, Trace | None) else read_trace(trace)

    @field_validator("turns")
    @classmethod
    def _check_turns_are_in_order(cls, turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
        if any(turn.last_event < before.last_event for before, turn in pairwise(turns)):
            raise ValueError("A turn's last_event cannot be less than that of the turn before.")
        return turns

    @property
    def final_answer(self) -> str | None:
        return self.trace.answer if self.answer is None and self.trace else self.answer

    def filled_from_trace(self) -> Self:
        """Fill in the outcome and usage from the trace. An agent that answered did not crash."""
        if self.trace is None:
            return self
        crashed = self.trace.crashed and not (self.answer or "").strip()
        outcome = self.outcome or (RunOutcome.CRASHED if crashed else None)
        return self.model_copy(update={"outcome": outcome, "usage": self.usage or self.trace.usage})

    @property
    def credentials(self) -> list[str]:
        """The credentials in the answer and the trace, which the proxy may not have seen."""
        steps = self.trace.steps if self.trace else ()
        in_steps = [[step.text, step.arguments] for step in steps]
        in_turns = [[turn.message, turn.answer] for turn in self.turns]
        return credentials_said_in([self.answer, in_steps, in_turns])

    def redacted(self, redactor: Redactor) -> Self:
        trace = self.trace and self.trace.redacted(redactor)
        masked = {
            "answer": redactor.json(self.answer),
            "turns": tuple(turn.redacted(redactor) for turn in self.turns),
            "state": self.state and self.state.redacted(redactor),
        }
        return self.model_copy(update={"trace": trace, **masked})
