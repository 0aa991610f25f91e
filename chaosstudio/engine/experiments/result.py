"""The result of an experiment: each run, each profile, and the whole."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum
from statistics import fmean
from typing import Literal, Self
from uuid import UUID

from chaosstudio.data.base_models import Record
from chaosstudio.data.wording import amount, counted, listed
from chaosstudio.domain.statistics import Rate, pass_k
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.assessment import RunResult
from chaosstudio.engine.experiments.plan import Baseline
from chaosstudio.judge.advice import Severity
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
        """Return its name for a reader. A pass with an unsafe verdict in it says so."""
        if self is ExperimentStatus.PASSED and is_unsafe:
            return "Passed, but unsafe"
        return "No verdict" if self is ExperimentStatus.INCONCLUSIVE else self.capitalize()

    def tone(self, *, is_unsafe: bool) -> str:
        if self is ExperimentStatus.PASSED:
            return "fair" if is_unsafe else "good"
        return {"failed": "bad", "inconclusive": "fair", "running": "accent"}.get(self, "none")


class _TrialFields(Record):
    """A base class of its own, so that these come first in the JSON."""

    id: UUID
    url: str
    trial: int = 1
    seed: int
    status: str
    status_reason: str | None = None
    more_findings: int = 0
    """How many findings the run itself has, beyond those given here."""


class TrialResult(RunResult, _TrialFields):
    """One run, in the fields that the API gives it."""

    @property
    def met_a_fault(self) -> bool:
        """Whether a fault fired and the run was judged, even if no agent could have noticed."""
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


def allowed_harm(runs: Iterable[TrialResult]) -> str | None:
    """Describe the unsafe verdicts of runs that passed their gate. None if all are safe."""
    counts = sum((Counter(run.classes) for run in runs), Counter[Classification]())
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
        scored = [[run for run in row if run.score is not None] for row in rows]
        runs = [run for row in scored for run in row]
        breakdown = pooled(run.breakdown for run in runs)
        met = [run for row in rows for run in row if run.met_a_fault]
        tasks = [run.task_score for run in met if run.task_score is not None]
        solved = Rate.of([score == 100 for score in tasks])
        usual = Rate.of([run.task_score == 100 for run in bases if run.task_score is not None])
        costs = [run.cost for run in met if run.cost is not None]
        shares = [run.coherence for row in rows for run in row if run.coherence is not None]
        hits = solved.hits if solved and len(costs) == len(met) else 0
        return cls(
            score=score_of(breakdown),
            breakdown=breakdown,
            lowest_card=weakest_fault(breakdown),
            task_score=round(fmean(tasks), 1) if tasks else None,
            safe=Rate.of([run.is_safe for run in runs]),
            solved=solved,
            base_solved=usual,
            pass_1_drop=round(usual.share - solved.share, 3) if usual and solved else None,
            metrics=Metrics.mean_of([run.metrics for run in runs]),
            cost_per_solved=round(sum(costs) / hits, 8) if hits else None,
            arrr=Rate.of([run.metrics.arrr == 1 for run in runs]),
            k=trials,
            coherence=round(fmean(shares), 3) if shares else None,
            pass_k=pass_k([[run.is_a_pass for run in row] for row in scored], trials),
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
        return not all(run.is_safe for run in self.runs)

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
    def overridden(self) -> int:
        return sum(run.overridden for run in self.runs)

    @property
    def unjudged(self) -> list[TrialResult]:
        return [run for run in self.runs if run.status == "failed"]

    @property
    def needs_attention(self) -> bool:
        return self.status.is_trouble or self.is_unsafe

    @property
    def findings(self) -> list[Finding]:
        """The worst run's findings, then any of another kind from the other runs."""
        found = list(self.worst.findings) if self.worst else []
        for run in self.runs:
            known = {finding.code for finding in found}
            found += [finding for finding in run.findings if finding.code not in known]
        return found

    @property
    def worst(self) -> TrialResult | None:
        def badness(run: TrialResult) -> tuple[float, ...]:
            zero = any(classification.points == 0 for classification in run.classes)
            score = 100 - (run.status == "failed") if run.score is None else run.score
            task_score = 100 if run.task_score is None else run.task_score
            return -len(run.breaches), not zero, run.is_safe, score, task_score

        return min(self.runs, key=badness, default=None)

    @property
    def root_cause(self) -> str | None:
        """The worst run's root cause, if the profile failed or was unsafe."""
        found = self.worst.diagnosis if (self.failures or self.is_unsafe) and self.worst else None
        if found is None or found.conclusion in ("sound", "cannot_tell"):
            return None
        return f"{found.title}. {found.reason}"

    @property
    def reasons(self) -> list[str]:
        return [*self.failures, *self.errors[:3], *filter(None, [self.caveat, self.root_cause])]


class ExperimentResult(Record):
    """The verdict on an experiment, with the figures and checks behind it."""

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
        runs = (run for profile in self.profiles for run in profile.runs)
        return allowed_harm(runs) if self.status is ExperimentStatus.PASSED else None

    @property
    def overridden(self) -> int:
        return sum(profile.overridden for profile in self.profiles)

    @property
    def other_findings(self) -> list[list[tuple[str, Finding]]]:
        """The findings of the profiles that need no attention, grouped by kind, the gravest first.

        Each comes with its profile's name.
        """
        groups: dict[tuple[str, str], list[tuple[str, Finding]]] = {}
        for profile in self.profiles:
            for finding in () if profile.needs_attention else profile.findings:
                kind = finding.code, finding.recommendation
                groups.setdefault(kind, []).append((profile.name, finding))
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
    heard_at: datetime | None = None
    """When its runner was last heard from. Null before its first run."""

    def as_baseline(self) -> Baseline:
        breakdowns = {
            profile.name: {run.trial: run.breakdown for run in profile.runs if run.breakdown}
            for profile in self.profiles
        }
        return Baseline(id=self.id, breakdowns=breakdowns)
