"""The figures of any set of runs: the score, the recovery ratio and task success.

A score is always `score_of` the runs' pooled fault scores, as an experiment's is. Nothing that is
shown is a mean of scores.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal, Self

from chaosstudio.judge.scoring import FaultScore, pooled, score_of

Measure = Literal["score", "task_success"]
MEASURES: tuple[Measure, ...] = ("score", "task_success")

ByProfile = Mapping[str, Sequence[float]]
"""One measure of the runs in one reading, from 0 to 100, by profile."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """One judged run."""

    faults_digest: str
    """Equal for runs of the same profile. Empty for a base run."""
    case: str = ""
    score: float | None = None
    breakdown: Mapping[str, FaultScore] = field(default_factory=dict)
    solved: bool | None = None
    recovered: bool | None = None

    @property
    def profile(self) -> str:
        """Equal for runs that can be compared. In each case, a profile counts as another one."""
        return f"{self.faults_digest} {self.case}" if self.case else self.faults_digest


@dataclass(frozen=True)
class Samples:
    """The runs of one reading: an experiment, or a run that is in none."""

    results: Sequence[Result]

    @cached_property
    def task_results(self) -> Sequence[Result]:
        """Those that task success is taken over: the chaos runs, or else the base runs."""
        return [result for result in self.results if result.faults_digest] or self.results

    @cached_property
    def by_measure(self) -> dict[Measure, ByProfile]:
        scores, successes = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
        for result in self.task_results:
            if result.score is not None:
                scores[result.profile].append(result.score)
            successes[result.profile].append(100 * _succeeded(result))
        return {"score": dict(scores), "task_success": dict(successes)}


def _succeeded(result: Result) -> bool:
    # An agent that never says how it did still needs a usual level for its crashes.
    return result.solved is not False


def _share(flags: Sequence[bool]) -> float | None:
    return round(fmean(flags), 3) if flags else None


@dataclass(frozen=True)
class Figures:
    runs: int
    score: float | None
    arrr: float | None
    task_success: float | None
    """None if no run says whether it solved the task."""

    @classmethod
    def of(cls, readings: Sequence[Samples]) -> Self:
        results = [result for reading in readings for result in reading.results]
        tasks = [result for reading in readings for result in reading.task_results]
        is_known = any(result.solved is not None for result in tasks)
        return cls(
            runs=len(results),
            score=score_of(pooled(result.breakdown for result in results)),
            arrr=_share([bool(one.recovered) for one in results if one.score is not None]),
            task_success=_share(list(map(_succeeded, tasks))) if is_known else None,
        )


@dataclass(frozen=True)
class Change:
    """A measure in some later readings, and what the same profiles had earlier. From 0 to 100."""

    before: float
    after: float
    runs: int

    @property
    def drop(self) -> float:
        return self.before - self.after


def change_in(
    earlier: Sequence[Samples], later: Sequence[Samples], measure: Measure
) -> Change | None:
    """Compare the profiles that both have. None if there is none.

    Each profile counts in `before` as much as it does in `after`, so that running a hard profile
    more often is no change.
    """
    old, new = _by_profile(earlier, measure), _by_profile(later, measure)
    if not (pairs := [(old[profile], runs) for profile, runs in new.items() if profile in old]):
        return None
    results = [result for _, runs in pairs for result in runs]
    if measure == "score":
        before = score_of(pooled(_scaled(usual, len(runs)) for usual, runs in pairs))
        after = score_of(pooled(result.breakdown for result in results))
        return Change(before or 0, after or 0, len(results))
    expected = sum(fmean(map(_succeeded, usual)) * len(runs) for usual, runs in pairs)
    shares = expected / len(results), fmean(map(_succeeded, results))
    before, after = (round(round(share, 3) * 100, 1) for share in shares)
    return Change(before, after, len(results))


def _by_profile(readings: Iterable[Samples], measure: Measure) -> dict[str, list[Result]]:
    found = defaultdict(list)
    for reading in readings:
        for result in reading.task_results:
            if measure != "score" or result.score is not None:
                found[result.profile].append(result)
    return found


def _scaled(results: Sequence[Result], runs: int) -> dict[str, FaultScore]:
    """Return the fault scores of these results, with the episodes that so many runs would have."""
    return {
        name: part.model_copy(
            update={"episodes": max(round(part.episodes * runs / len(results)), 1)}
        )
        for name, part in pooled(result.breakdown for result in results).items()
    }
