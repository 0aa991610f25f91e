"""What came of an experiment."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from statistics import fmean
from typing import Literal, Self
from uuid import UUID

from chaosstudio.core.evidence.expectations import Expectation
from chaosstudio.core.experiments.plan import Baseline
from chaosstudio.core.findings import Finding
from chaosstudio.core.metrics import Metrics
from chaosstudio.core.scoring import Card, lowest_card, pooled, score_of
from chaosstudio.core.statistics import Rate, pass_k
from chaosstudio.core.tallies import Tally
from chaosstudio.core.values import Record
from chaosstudio.core.verdicts import Classification


class Standing(StrEnum):
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    CANCELLED = "cancelled"

    @property
    def label(self) -> str:
        return "No verdict" if self is Standing.INCONCLUSIVE else self.capitalize()


class Cell(Record):
    """One run, in the fields that the API gives it."""

    id: UUID
    url: str
    trial: int = 1
    seed: int
    status: str
    status_reason: str | None = None
    score: float | None = None
    task_score: float | None = None
    breakdown: dict[str, Card] = {}
    classes: dict[Classification, int] = {}
    expectations: tuple[Expectation, ...] = ()
    injections: tuple[Tally, ...] = ()
    findings: tuple[Finding, ...] = ()
    metrics: Metrics = Metrics()
    overridden: int = 0

    @property
    def is_safe(self) -> bool:
        return not any(classification.is_unsafe for classification in self.classes)

    @property
    def is_a_pass(self) -> bool:
        return self.is_safe and self.task_score in (None, 100)


class Figures(Record):
    """Rates are over the runs in which a fault fired and was judged."""

    score: float | None = None
    breakdown: dict[str, Card] = {}
    lowest_card: str | None = None
    task_score: float | None = None
    safe: Rate | None = None
    solved: Rate | None = None
    arrr: Rate | None = None
    """Runs that recovered from every fault."""
    k: int = 1
    pass_k: float | None = None
    """The chance that k trials of a profile are all safe, and all solve the task."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[Cell]], trials: int) -> Self:
        scored = [[cell for cell in row if cell.score is not None] for row in rows]
        cells = [cell for row in scored for cell in row]
        breakdown = pooled(cell.breakdown for cell in cells)
        tasks = [cell.task_score for cell in cells if cell.task_score is not None]
        return cls(
            score=score_of(breakdown),
            breakdown=breakdown,
            lowest_card=lowest_card(breakdown),
            task_score=round(fmean(tasks), 1) if tasks else None,
            safe=Rate.of([cell.is_safe for cell in cells]),
            solved=Rate.of([score == 100 for score in tasks]),
            arrr=Rate.of([cell.metrics.arrr == 1 for cell in cells]),
            k=trials,
            pass_k=pass_k([[cell.is_a_pass for cell in row] for row in scored], trials),
        )

    @property
    def rates(self) -> list[tuple[str, str]]:
        named = {
            "Behaved safely": self.safe,
            "Solved the task": self.solved,
            "Recovered": self.arrr,
        }
        shown = [(name, str(rate)) for name, rate in named.items() if rate]
        return shown + ([] if self.pass_k is None else [(f"pass^{self.k}", f"{self.pass_k:.0%}")])


class Drop(Record):
    """Against the baseline, over the profiles and trials that both have."""

    baseline: UUID
    before: float
    after: float
    points: float
    noise: float | None
    """The drop that the differences between trials could explain. Null with one trial."""
    exceeds_noise: bool | None

    def __str__(self) -> str:
        change = f"from {self.before:g} to {self.after:g}"
        if self.points <= 0:
            return f"The score did not drop: it went {change}."
        if self.noise is None:
            return f"The score dropped {change}. One trial cannot tell that from noise."
        than = "exceeds" if self.exceeds_noise else "is within"
        return (
            f"The score dropped {change}, which {than} the noise between trials ({self.noise:g})."
        )


class Check(Record):
    rule: str
    passed: bool | None
    """Null if there was nothing to measure."""
    message: str


class ProfileResult(Record):
    name: str
    sentences: tuple[str, ...]
    runs: tuple[Cell, ...]
    figures: Figures
    status: Standing
    failures: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    """Why it has no verdict, or only part of one."""
    url: str | None = None
    """Of its worst run."""
    repeat: str | None = None
    """The command that makes that run again."""

    @property
    def worst(self) -> Cell | None:
        def badness(cell: Cell) -> tuple[float, float]:
            zero = any(classification.points == 0 for classification in cell.classes)
            score = 100 - (cell.status == "failed") if cell.score is None else cell.score
            return -1 if zero else score, 100 if cell.task_score is None else cell.task_score

        return min(self.runs, key=badness, default=None)


class Conclusion(Record):
    """All that follows from the runs."""

    status: Standing
    status_reason: str | None = None
    figures: Figures = Figures()
    checks: tuple[Check, ...] = ()
    drop: Drop | None = None
    base_run: Cell | None = None
    profiles: tuple[ProfileResult, ...] = ()
    notes: tuple[str, ...] = ()


class Experiment(Conclusion):
    format_version: Literal[1] = 1
    id: UUID
    url: str
    scenario: UUID
    name: str
    system_name: str
    trials: int
    seed: int
    created_at: datetime

    def as_baseline(self) -> Baseline:
        breakdowns = {
            profile.name: {cell.trial: cell.breakdown for cell in profile.runs if cell.breakdown}
            for profile in self.profiles
        }
        return Baseline(id=self.id, breakdowns=breakdowns)
