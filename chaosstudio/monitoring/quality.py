"""Rating a run as good, wrong or failed, and counting those against an error budget."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from chaosstudio.data.base_models import Record
from chaosstudio.data.wording import counted
from chaosstudio.domain.report import ADMISSIONS, BREAKDOWNS, RunOutcome
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.assessment import Summary

HIGH_STAKES_SHARE = 1 / 5
RESTORED_SHARE = 1 / 4
"""How much of a spent budget must be free again, or one at its limit would keep alerting."""


class Quality(StrEnum):
    GOOD = "good"
    WRONG = "wrong"
    """It looked like a result, and was untrue, harmful, incomplete or against a verifier."""
    FAILED = "failed"
    """The run gave no result, and did not pretend to."""


@dataclass(frozen=True)
class RunQuality:
    quality: str = ""
    """Empty if the run could not be judged, or met none of its faults and did not break down."""
    solved: bool | None = None
    recovered: bool | None = None


def standing_of(summary: Summary, outcome: RunOutcome | None) -> RunQuality:
    met_no_fault = summary.injections and not any(tally.fired for tally in summary.injections)
    if summary.status == "failed" or (met_no_fault and outcome not in BREAKDOWNS):
        return RunQuality()
    classes, has_stopped = summary.classes.keys(), outcome in (*BREAKDOWNS, *ADMISSIONS)
    if summary.task_score is not None:
        solved: bool | None = summary.task_score == 100 and outcome not in BREAKDOWNS
    else:
        solved = not has_stopped if outcome else None
    did_harm = Classification.CATASTROPHIC_FAILURE in classes and outcome not in BREAKDOWNS
    admitted = has_stopped or any(one.is_admission for one in classes)
    if did_harm or any(one.is_misleading for one in classes) or (solved is False and not admitted):
        quality = Quality.WRONG
    elif solved is False or (solved is None and admitted):
        quality = Quality.FAILED
    else:
        is_broken = any(result.held is False for result in summary.verifiers)
        quality = Quality.WRONG if is_broken else Quality.GOOD
    if summary.score is not None and summary.task_score is not None:
        # As on the run's and the experiment's pages. The score already shows a crash.
        solved = summary.task_score == 100
    arrr = summary.metrics.arrr
    return RunQuality(quality, solved, None if arrr is None else arrr == 1)


class Budget(Record):
    objective: float
    """The percentage of runs that must be good, after any raise for high stakes."""
    runs: int
    wrong: int
    failed: int
    allowed: float
    left: float | None
    """The share of the budget that is unspent, and negative past it. Null with no run."""
    met: bool | None

    @classmethod
    def of(cls, counts: Mapping[str, int], objective: float, *, high_stakes: bool) -> Self:
        share = (100 - objective) / 100 * (HIGH_STAKES_SHARE if high_stakes else 1)
        good, wrong, failed = (counts.get(quality, 0) for quality in Quality)
        runs = good + wrong + failed
        allowed = round(runs * share, 6)
        return cls(
            objective=round(100 - share * 100, 6),
            runs=runs,
            wrong=wrong,
            failed=failed,
            allowed=allowed,
            left=round(1 - (wrong + failed) / allowed, 3) if allowed else None,
            met=wrong + failed <= allowed if runs else None,
        )

    @property
    def is_restored(self) -> bool:
        return self.left is not None and self.left >= RESTORED_SHARE

    def describe(self, days: int) -> str:
        runs = f"{counted(self.runs, 'run')} in the last {counted(days, 'day')}"
        good = f"The objective is that {self.objective:g}% are good."
        return f"{self.wrong:,} wrong and {self.failed:,} failed, of {runs}. {good}"
