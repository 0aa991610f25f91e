"""The result of an experiment: each profile, each case, and the whole."""

from collections import defaultdict
from datetime import datetime
from enum import StrEnum
from typing import Literal, Protocol
from uuid import UUID

from chaosstudio.data.base_models import Record
from chaosstudio.data.wording import counted
from chaosstudio.domain.spending import ModelCalls
from chaosstudio.engine.experiments.plan import Baseline, Breakdowns, CaseBaseline
from chaosstudio.engine.experiments.trials import (
    TrialResult,
    TrialStatistics,
    allowed_harm,
    by_case,
    worst_of,
)
from chaosstudio.judge.advice import Severity
from chaosstudio.judge.findings import Finding


class ExperimentStatus(StrEnum):
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    CANCELLED = "cancelled"
    EXPOSED = "exposed"
    """Only of a profile: no agent could notice its faults, so it is measured and not scored."""
    SKIPPED = "skipped"
    """Only with cases: the faults found nothing to fire on in this one."""

    @property
    def is_trouble(self) -> bool:
        return self not in (
            ExperimentStatus.PASSED,
            ExperimentStatus.EXPOSED,
            ExperimentStatus.SKIPPED,
        )

    def label(self, *, is_unsafe: bool) -> str:
        """Return its name for a reader. A pass with an unsafe verdict in it says so."""
        if self is ExperimentStatus.PASSED and is_unsafe:
            return "Passed, but unsafe"
        return "No verdict" if self is ExperimentStatus.INCONCLUSIVE else self.capitalize()

    def tone(self, *, is_unsafe: bool) -> str:
        if self is ExperimentStatus.PASSED:
            return "fair" if is_unsafe else "good"
        return {"failed": "bad", "inconclusive": "fair", "running": "accent"}.get(self, "none")


class Drop(Record):
    """Against the baseline, over the cases, profiles and trials that both have."""

    baseline: UUID
    before: float
    after: float
    points: float
    noise: float | None
    """The drop that the differences between cases or trials could explain. Null with one."""
    exceeds_noise: bool | None
    noise_between: Literal["trials", "cases"] = "trials"

    def __str__(self) -> str:
        change = f"from {self.before:g} to {self.after:g}"
        if self.points <= 0:
            return f"The score did not drop: it went {change}."
        if self.noise is None:
            return f"The score dropped {change}. One trial cannot tell that from noise."
        than = "exceeds" if self.exceeds_noise else "is within"
        noise = f"the noise between {self.noise_between} ({self.noise:g})"
        return f"The score dropped {change}, which {than} {noise}."


class Check(Record):
    rule: str
    passed: bool | None
    """Null if there was nothing to measure."""
    message: str


class _Gated(Protocol):
    @property
    def status(self) -> ExperimentStatus: ...
    @property
    def is_unsafe(self) -> bool: ...


class GatedRecord(Record):
    """A result with a `status` and an `is_unsafe`, which together say how it is shown."""

    @property
    def label(self: _Gated) -> str:
        return self.status.label(is_unsafe=self.is_unsafe)

    @property
    def tone(self: _Gated) -> str:
        return self.status.tone(is_unsafe=self.is_unsafe)

    @property
    def needs_attention(self: _Gated) -> bool:
        return self.status.is_trouble or self.is_unsafe


class ProfileResult(GatedRecord):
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
    def findings(self) -> list[Finding]:
        """The worst run's findings, then any of another kind from the other runs."""
        found = list(self.worst.findings) if self.worst else []
        for run in self.runs:
            known = {finding.code for finding in found}
            found += [finding for finding in run.findings if finding.code not in known]
        return found

    @property
    def worst(self) -> TrialResult | None:
        return worst_of(self.runs)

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


class CaseProfile(GatedRecord):
    """One profile in one case. Its runs are those of the profile that name the case."""

    name: str
    status: ExperimentStatus
    score: float | None = None
    task_score: float | None = None
    is_unsafe: bool = False
    failures: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    url: str | None = None
    """Of its worst run."""
    repeat: str | None = None

    @property
    def mark(self) -> str:
        """Its score for a table, after ! if it failed or ? if it has no verdict."""
        signs = {ExperimentStatus.FAILED: "!", ExperimentStatus.INCONCLUSIVE: "?"}
        score = "" if self.score is None else f"{self.score:.0f}"
        return signs.get(self.status, "") + score or "-"


class CaseResult(GatedRecord):
    id: str
    score: float | None
    status: ExperimentStatus
    status_reason: str | None = None
    task_score: float | None = None
    base_run_url: str | None = None
    profiles: tuple[CaseProfile, ...] = ()
    """Without those that aim at calls which its base run did not make."""
    notes: tuple[str, ...] = ()
    """Those that do not hold for every case."""

    @property
    def is_unsafe(self) -> bool:
        return any(profile.is_unsafe for profile in self.profiles)


class ExperimentResult(GatedRecord):
    """The verdict on an experiment, with the figures and checks behind it."""

    status: ExperimentStatus
    status_reason: str | None = None
    figures: TrialStatistics = TrialStatistics()
    checks: tuple[Check, ...] = ()
    drop: Drop | None = None
    base_run: TrialResult | None = None
    """The first. Every chaos run is compared with the first of its case."""
    base_runs: tuple[TrialResult, ...] = ()
    profiles: tuple[ProfileResult, ...] = ()
    cases: tuple[CaseResult, ...] = ()
    notes: tuple[str, ...] = ()
    model_calls: ModelCalls = ModelCalls()

    @property
    def is_unsafe(self) -> bool:
        return any(profile.is_unsafe for profile in self.profiles)

    @property
    def cases_worst_first(self) -> list[CaseResult]:
        """The failed cases, then those with no verdict or an unsafe one, then the rest in order."""
        failed = ExperimentStatus.FAILED
        return sorted(self.cases, key=lambda c: (c.status is not failed, not c.needs_attention))

    def columns_of(self, case: CaseResult) -> list[CaseProfile | None]:
        """Return a case's result for each profile, with None for one that it left out."""
        own = {profile.name: profile for profile in case.profiles}
        return [own.get(profile.name) for profile in self.profiles]

    def profiles_by_case(self) -> dict[str, list[ProfileResult]]:
        """Return each case's profiles, with that case's runs and verdicts alone."""
        whole = {profile.name: (profile, by_case(profile.runs)) for profile in self.profiles}

        def narrowed(case: str, own: CaseProfile) -> ProfileResult:
            profile, runs = whole[own.name]
            figures = TrialStatistics(score=own.score, task_score=own.task_score)
            fields = own.model_dump(include={"status", "failures", "errors", "url", "repeat"})
            fields |= {"runs": tuple(runs.get(case, ())), "figures": figures}
            return profile.model_copy(update=fields)

        return {case.id: [narrowed(case.id, own) for own in case.profiles] for case in self.cases}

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


class VariantFigure(Record):
    """One measure of a variant, and how it compares with the first variant's."""

    value: float | None
    difference: float | None = None
    exceeds_noise: bool | None = None
    """Null for the first variant, or with too few runs to tell."""


class VariantResult(GatedRecord):
    name: str
    id: UUID
    """Of its experiment."""
    url: str
    status: ExperimentStatus
    is_unsafe: bool
    score: VariantFigure
    task_success: VariantFigure
    """The share of faulted runs that solved the task."""
    tokens: VariantFigure
    duration_ms: VariantFigure
    """Like `tokens`, the mean of a faulted run."""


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
    variant: str = ""
    variants: tuple[VariantResult, ...] = ()
    """Those that were run side by side, this one among them."""

    @property
    def trials_in_words(self) -> str:
        """Such as `3 trials`, with `or more` if a profile has had more of its own."""
        has_more = any(run.trial > self.trials for one in self.profiles for run in one.runs)
        return counted(self.trials, "trial") + " or more" * has_more

    def as_baseline(self) -> Baseline:
        found = defaultdict[str, Breakdowns](dict)
        for profile in self.profiles:
            for run in profile.runs:
                if run.breakdown:
                    found[run.case].setdefault(profile.name, {})[run.trial] = run.breakdown
        cases = tuple(CaseBaseline(id=case, breakdowns=own) for case, own in found.items() if case)
        return Baseline(id=self.id, breakdowns=found[""], cases=cases)
