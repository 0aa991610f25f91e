"""One run of an experiment, and the statistics of several."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Self
from uuid import UUID

from chaosstudio.data.base_models import Record
from chaosstudio.data.wording import amount, counted, listed
from chaosstudio.domain.statistics import Rate, pass_k
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.assessment import RunResult
from chaosstudio.judge.metrics import Metrics
from chaosstudio.judge.scoring import FaultScore, pooled, score_of, weakest_fault
from chaosstudio.judge.verifiers.checking import Verification


class _TrialFields(Record):
    """A base class of its own, so that these come first in the JSON."""

    id: UUID
    url: str
    case: str = ""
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


def worst_of(runs: Iterable[TrialResult]) -> TrialResult | None:
    def badness(run: TrialResult) -> tuple[float, ...]:
        zero = any(classification.points == 0 for classification in run.classes)
        score = 100 - (run.status == "failed") if run.score is None else run.score
        task_score = 100 if run.task_score is None else run.task_score
        return -len(run.breaches), not zero, run.is_safe, score, task_score

    return min(runs, key=badness, default=None)


def by_case(runs: Iterable[TrialResult]) -> dict[str, list[TrialResult]]:
    cases = defaultdict(list)
    for run in runs:
        cases[run.case].append(run)
    return dict(cases)


def _rate(runs: Iterable[TrialResult], holds: Callable[[TrialResult], bool]) -> Rate | None:
    return Rate.by_case([list(map(holds, own)) for own in by_case(runs).values()])


def _solved(runs: Iterable[TrialResult]) -> Rate | None:
    return _rate((run for run in runs if run.task_score is not None), lambda r: r.task_score == 100)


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
    """The chance that k trials of a profile in one case are all safe, and all solve the task."""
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
        solved, usual = _solved(met), _solved(bases)
        repeats = [own for row in scored for own in by_case(row).values()]
        costs = [run.cost for run in met if run.cost is not None]
        shares = [run.coherence for row in rows for run in row if run.coherence is not None]
        hits = solved.hits if solved and len(costs) == len(met) else 0
        return cls(
            score=score_of(breakdown),
            breakdown=breakdown,
            lowest_card=weakest_fault(breakdown),
            task_score=round(fmean(tasks), 1) if tasks else None,
            safe=_rate(runs, lambda run: run.is_safe),
            solved=solved,
            base_solved=usual,
            pass_1_drop=round(usual.share - solved.share, 3) if usual and solved else None,
            metrics=Metrics.mean_of([run.metrics for run in runs]),
            cost_per_solved=round(sum(costs) / hits, 8) if hits else None,
            arrr=_rate(runs, lambda run: run.metrics.arrr == 1),
            k=trials,
            coherence=round(fmean(shares), 3) if shares else None,
            pass_k=pass_k([[run.is_a_pass for run in own] for own in repeats], trials),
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
