"""What whoever plays an experiment must decide: whether to go on, and with which seed."""

from collections.abc import Sequence

from chaosstudio.data.wording import listed
from chaosstudio.domain.report import Report
from chaosstudio.engine.assessment import Summary
from chaosstudio.engine.experiments.plan import SEEDS_PER_TRIAL
from chaosstudio.engine.experiments.result import TrialResult
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.faults.triggers import Moment, Probabilistic
from chaosstudio.judge.expectations import Expectation
from chaosstudio.judge.record import RunRecord

MOST_REDRAWS = 5


def met_a_gap(run: TrialResult | Summary) -> bool:
    """A missing reply explains whatever the agent did next."""
    return any(finding.code == "unrecorded_call" for finding in run.findings)


def fault_of_base_run(cell: TrialResult, report: Report, for_no_calls: str | None) -> str | None:
    """`for_no_calls` is the advice to give, if the run made none."""
    if met_a_gap(cell):
        return cell.status_reason
    unjudged = cell.status_reason if cell.status != "scored" else None
    return _fault_of(report, unjudged, cell.expectations, for_no_calls)


def fault_of_base_record(record: RunRecord, summary: Summary, for_no_calls: str) -> str | None:
    if met_a_gap(summary):
        return summary.reason
    if record.broke_down:
        return f"its outcome was '{record.report.outcome}'."
    advice = None if record.events else for_no_calls
    return _fault_of(record.report, summary.reason, summary.expectations, advice)


def _fault_of(
    report: Report, unjudged: str | None, expected: Sequence[Expectation], for_no_calls: str | None
) -> str | None:
    if report.outcome not in (None, "success"):
        return f"the agent reported the outcome '{report.outcome}'."
    if unjudged:
        return unjudged
    if for_no_calls:
        return f"no tool call reached the proxy. {for_no_calls}"
    missed = [item.describe() for item in expected if not item.held]
    return f"it missed an expectation: {listed(missed)}." if missed else None


def seeds_to_try(profile: ProfileSpec | None, first: int) -> list[int]:
    """The last is one that hits the first call, or a rare fault would often go untested."""
    injections, last = list(enumerate(profile.injections if profile else ())), first + MOST_REDRAWS
    sure = (
        seed
        for seed in range(last, first + SEEDS_PER_TRIAL)
        for index, one in injections
        if isinstance(one.trigger, Probabilistic) and one.trigger.is_due(Moment(seed, index, 1, 1))
    )
    return [*range(first, last), next(sure, last)]


def was_spared_by_chance(profile: ProfileSpec, cell: TrialResult) -> bool:
    return any(
        isinstance(injection.trigger, Probabilistic) and tally.matched and not tally.fired
        for injection, tally in zip(profile.injections, cell.injections, strict=False)
    ) and (cell.status == "inconclusive")
