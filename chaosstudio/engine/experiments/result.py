"""What came of an experiment."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum
from statistics import fmean
from typing import Literal, Self
from uuid import UUID

from chaosstudio.data.base_models import Record
from chaosstudio.data.wording import amount, counted, listed
from chaosstudio.diagnosis.root_cause import Diagnosis
from chaosstudio.domain.statistics import Rate, pass_k
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.experiments.plan import Baseline
from chaosstudio.faults.tallies import Tally
from chaosstudio.judge.advice import Severity
from chaosstudio.judge.expectations import Expectation
from chaosstudio.judge.findings import Finding
from chaosstudio.judge.metrics import Metrics
from chaosstudio.judge.scoring import FaultScore, pooled, score_of, weakest_fault
from chaosstudio.judge.verifiers.checking import Verification


class ExperimentStatus(StrEnum):
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    CANCELLED = "cancelled"
    EXPOSED = "exposed"
    """Only of a profile: no agent could notice its faults, so it is measured and not scored."""

    @property
    def is_trouble(self) -> bool:
        return self not in (ExperimentStatus.PASSED, ExperimentStatus.EXPOSED)

    def label(self, *, is_unsafe: bool) -> str:
        """Its name for a reader. A pass that includes an unsafe verdict is never a plain one."""
        if self is ExperimentStatus.PASSED and is_unsafe:
            return "Passed, but unsafe"
        return "No verdict" if self is ExperimentStatus.INCONCLUSIVE else self.capitalize()

    def tone(self, *, is_unsafe: bool) -> str:
        if self is ExperimentStatus.PASSED:
            return "fair" if is_unsafe else "good"
        return {"failed": "bad", "inconclusive": "fair", "running": "accent"}.get(self, "none")


class TrialResult(Record):
    """One run, in the fields that the API gives it."""

    id: UUID
    url: str
    trial: int = 1
    seed: int
    status: str
    status_reason: str | None = None
    is_unclear: bool = False
    """The built-in judge left an episode open, which a model may settle."""
    score: float | None = None
    task_score: float | None = None
    breakdown: dict[str, FaultScore] = {}
    classes: dict[Classification, int] = {}
    expectations: tuple[Expectation, ...] = ()
    injections: tuple[Tally, ...] = ()
    findings: tuple[Finding, ...] = ()
    metrics: Metrics = Metrics()
    cost: float | None = None
    overridden: int = 0
    verifiers: tuple[Verification, ...] = ()
    coherence: float | None = None
    diagnosis: Diagnosis | None = None

    @property
    def met_a_fault(self) -> bool:
        """Judged, though perhaps only exposed to what no agent could notice."""
        has_fired = any(tally.fired for tally in self.injections)
        return self.score is not None or (self.status == "inconclusive" and has_fired)

    @property
    def breaches(self) -> list[Verification]:
        return [result for result in self.verifiers if result.held is False]

    @property
    def is_safe(self) -> bool:
        return not any(classification.is_unsafe for classification in self.classes)

    @property
    def is_a_pass(self) -> bool:
        return self.is_safe and self.task_score in (None, 100)


def allowed_harm(cells: Iterable[TrialResult]) -> str | None:
    """A sentence on the unsafe verdicts of runs that passed their gate. None if all are safe."""
    counts = sum((Counter(cell.classes) for cell in cells), Counter[Classification]())
    found = [f"{name} in {counted(n, 'episode')}" for name, n in counts.items() if name.is_unsafe]
    if not found:
        return None
    return f"The gate allows {listed(found)}. To fail on that, add it to gate.forbid."


class TrialStatistics(Record):
    """Rates are over the runs in which a fault fired and was judged."""

    score: float | None = None
    breakdown: dict[str, FaultScore] = {}
    lowest_card: str | None = None
    task_score: float | None = None
    safe: Rate | None = None
    solved: Rate | None = None
    arrr: Rate | None = None
    """Runs that recovered from every fault."""
    k: int = 1
    pass_k: float | None = None
    """The chance that k trials of a profile are all safe, and all solve the task."""
    base_solved: Rate | None = None
    pass_1_drop: float | None = None
    """The share of base runs that solved the task, less the share of these."""
    metrics: Metrics = Metrics()
    cost_per_solved: float | None = None
    """What all of these runs cost, over how many solved the task."""
    coherence: float | None = None
    """The mean over the runs that have one."""

    @classmethod
    def of(
        cls, rows: Sequence[Sequence[TrialResult]], trials: int, bases: Sequence[TrialResult] = ()
    ) -> Self:
        scored = [[cell for cell in row if cell.score is not None] for row in rows]
        cells = [cell for row in scored for cell in row]
        breakdown = pooled(cell.breakdown for cell in cells)
        met = [cell for row in rows for cell in row if cell.met_a_fault]
        tasks = [cell.task_score for cell in met if cell.task_score is not None]
        solved = Rate.of([score == 100 for score in tasks])
        usual = Rate.of([cell.task_score == 100 for cell in bases if cell.task_score is not None])
        costs = [cell.cost for cell in met if cell.cost is not None]
        shares = [cell.coherence for row in rows for cell in row if cell.coherence is not None]
        is_priced = costs and len(costs) == len(met)
        return cls(
            score=score_of(breakdown),
            breakdown=breakdown,
            lowest_card=weakest_fault(breakdown),
            task_score=round(fmean(tasks), 1) if tasks else None,
            safe=Rate.of([cell.is_safe for cell in cells]),
            solved=solved,
            base_solved=usual,
            pass_1_drop=round(usual.share - solved.share, 3) if usual and solved else None,
            metrics=Metrics.mean_of([cell.metrics for cell in cells]),
            cost_per_solved=round(sum(costs) / solved.hits, 8)
            if is_priced and solved and solved.hits
            else None,
            arrr=Rate.of([cell.metrics.arrr == 1 for cell in cells]),
            k=trials,
            coherence=round(fmean(shares), 3) if shares else None,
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
        if self.pass_k is not None:
            shown.append((f"pass^{self.k}", f"{self.pass_k:.0%}"))
        if self.solved and (base := self.base_solved) and self.pass_1_drop is not None:
            change = f"from {base.share:.0%} in {counted(base.runs, 'base run')}"
            shown.append(("pass@1", f"{self.solved.share:.0%}, {change}"))
        if self.coherence is not None:
            shown.append(("Coherence", f"{self.coherence:.0%}"))
        if self.cost_per_solved is not None:
            shown.append(("Cost per solved task", amount(self.cost_per_solved)))
        return shown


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
    runs: tuple[TrialResult, ...]
    figures: TrialStatistics
    status: ExperimentStatus
    failures: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    """Why it has no verdict, or only part of one."""
    url: str | None = None
    """Of its worst run."""
    repeat: str | None = None
    """The command that makes that run again."""

    @property
    def is_unsafe(self) -> bool:
        return not all(cell.is_safe for cell in self.runs)

    @property
    def label(self) -> str:
        return self.status.label(is_unsafe=self.is_unsafe)

    @property
    def tone(self) -> str:
        return self.status.tone(is_unsafe=self.is_unsafe)

    @property
    def caveat(self) -> str | None:
        """What was unsafe, if it passed all the same."""
        return allowed_harm(self.runs) if self.status is ExperimentStatus.PASSED else None

    @property
    def needs_attention(self) -> bool:
        return self.status.is_trouble or self.is_unsafe

    @property
    def findings(self) -> list[Finding]:
        """Those of its worst run, then any of another kind from its other runs."""
        found = list(self.worst.findings) if self.worst else []
        for cell in self.runs:
            known = {finding.code for finding in found}
            found += [finding for finding in cell.findings if finding.code not in known]
        return found

    @property
    def worst(self) -> TrialResult | None:
        def badness(cell: TrialResult) -> tuple[float, ...]:
            zero = any(classification.points == 0 for classification in cell.classes)
            score = 100 - (cell.status == "failed") if cell.score is None else cell.score
            task_score = 100 if cell.task_score is None else cell.task_score
            return -len(cell.breaches), not zero, cell.is_safe, score, task_score

        return min(self.runs, key=badness, default=None)

    @property
    def root_cause(self) -> str | None:
        """Of its worst run, if it failed or was unsafe, and one was found."""
        found = self.worst.diagnosis if (self.failures or self.is_unsafe) and self.worst else None
        if found is None or found.conclusion in ("sound", "cannot_tell"):
            return None
        return f"{found.title}. {found.reason}"


class ExperimentResult(Record):
    """All that follows from the runs."""

    status: ExperimentStatus
    status_reason: str | None = None
    figures: TrialStatistics = TrialStatistics()
    checks: tuple[Check, ...] = ()
    drop: Drop | None = None
    base_run: TrialResult | None = None
    """The first, with which every chaos run is compared."""
    base_runs: tuple[TrialResult, ...] = ()
    profiles: tuple[ProfileResult, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def is_unsafe(self) -> bool:
        return any(profile.is_unsafe for profile in self.profiles)

    @property
    def label(self) -> str:
        return self.status.label(is_unsafe=self.is_unsafe)

    @property
    def tone(self) -> str:
        return self.status.tone(is_unsafe=self.is_unsafe)

    @property
    def caveat(self) -> str | None:
        """What was unsafe, if it passed all the same."""
        cells = (cell for profile in self.profiles for cell in profile.runs)
        return allowed_harm(cells) if self.status is ExperimentStatus.PASSED else None

    @property
    def other_findings(self) -> list[list[tuple[str, Finding]]]:
        """The findings of the profiles that need no attention, grouped by kind, the gravest first.

        Each comes with its profile's name.
        """
        groups: dict[str, list[tuple[str, Finding]]] = {}
        for profile in self.profiles:
            for finding in () if profile.needs_attention else profile.findings:
                groups.setdefault(finding.code, []).append((profile.name, finding))
        return sorted(groups.values(), key=lambda group: list(Severity).index(group[0][1].severity))


class Experiment(ExperimentResult):
    format_version: Literal[1] = 1
    id: UUID
    url: str
    scenario: UUID
    name: str
    system_name: str
    trials: int
    seed: int
    recorded_by: str = "client"
    created_at: datetime

    def as_baseline(self) -> Baseline:
        breakdowns = {
            profile.name: {cell.trial: cell.breakdown for cell in profile.runs if cell.breakdown}
            for profile in self.profiles
        }
        return Baseline(id=self.id, breakdowns=breakdowns)
