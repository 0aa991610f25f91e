from datetime import datetime
from typing import Literal
from uuid import UUID

from chaosstudio.data.base_models import Record
from chaosstudio.diagnosis.postmortem import Claim
from chaosstudio.judge.base import Attempt, Cost
from chaosstudio.judge.verifiers import AnyRule
from chaosstudio.judge.verifiers.checking import Verification

Progress = Literal["running", "done", "failed"]


class Account(Record):
    """A postmortem, written by the LLM judge's model."""

    status: Progress = "running"
    written_by: str | None = None
    claims: tuple[Claim, ...] = ()
    cost: Cost | None = None
    attempt: Attempt | None = None
    """While it is running, the request that the model has yet to answer."""
    problem: str | None = None


class PastRun(Record):
    id: UUID
    url: str
    title: str
    system_name: str
    is_base: bool
    score: float | None
    overridden: int = 0
    """How many of its verdicts a person gave."""
    created_at: datetime
    result: Verification


class Backtest(Record):
    """A rule, and what it would have made of the scenario's latest runs."""

    status: Progress = "running"
    rule: AnyRule | None = None
    """Null while it is being drafted."""
    sentence: str | None = None
    runs: tuple[PastRun, ...] = ()
    """The run that it was drafted from comes first, then that run's base run."""
    caught: int = 0
    judged_runs: int = 0
    """How many the scenario has. If `runs` has fewer, the others were not checked."""
    attempt: Attempt | None = None
    """While it is running, the request that the model has yet to answer."""
    problem: str | None = None

    @property
    def catches_a_base_run(self) -> bool:
        return any(run.is_base and run.result.held is False for run in self.runs)
