"""Telling a regression from noise, and a recovery from luck.

Runs are compared only with earlier runs of the same profile, so adding a hard profile is no drop.
`RegressionDetector` follows an agent's readings one by one, to tell when one starts and ends.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import sqrt
from statistics import fmean
from typing import Literal

Measure = Literal["score", "task_success"]
MEASURES: tuple[Measure, ...] = ("score", "task_success")

ByProfile = Mapping[Hashable, Sequence[float]]
"""One measure of the runs in one reading, from 0 to 100, by profile."""

MIN_EARLIER_RESULTS, MAX_EARLIER_READINGS = 3, 40
WINDOWS = (1, 2, 3, 6, 12)
"""How many of the latest readings are taken together."""
SIGMAS: dict[Measure, float] = {"score": 3.2, "task_success": 4.5}
"""How many standard errors make a drop a regression. High, as every reading is a new test."""
RECOVERY_SIGMAS, LEVEL_SIGMAS = 3, 2
LEVEL_READINGS, LEVEL_RUNS = 12, 25
"""How many readings and runs at the old level end a regression that had no clear rise."""
OUTLIERS = 3
"""How many outliers are discounted. A drop over fewer runs than this proves nothing."""
PRIOR_SPREAD = 15
"""The assumed standard deviation of one run. It counts as one observation."""


@dataclass(frozen=True)
class Shift:
    """The latest `readings` against those before, on the same profiles."""

    readings: int
    before: float
    after: float
    runs: int
    worst: float
    """The drop of the one run that fell furthest."""
    scale: float
    """The standard error of the drop, for runs that vary by 1."""

    @property
    def drop(self) -> float:
        return self.before - self.after


class ReferenceRuns:
    """The runs of some readings, by profile, against which later readings are compared."""

    def __init__(self, samples: Sequence[ByProfile]) -> None:
        self.samples = [sample for sample in samples if sample][-MAX_EARLIER_READINGS:]
        runs = defaultdict[Hashable, list[float]](list)
        for sample in self.samples:
            for profile, values in sample.items():
                runs[profile] += values
        self._counts = {profile: len(values) for profile, values in runs.items()}
        self._means = {profile: fmean(values) for profile, values in runs.items()}

    @cached_property
    def _offsets(self) -> list[list[float]]:
        return [self._drops([sample]) for sample in self.samples]

    def spread(self, other: "ReferenceRuns") -> float:
        """One run's standard deviation over both sets, raised if a reading's runs move together."""
        squares = sum(drop * drop for one in (*self._offsets, *other._offsets) for drop in one)
        degrees = sum(count - 1 for count in (*self._counts.values(), *other._counts.values()))
        between = sum(sum(one) ** 2 / len(one) for one in self._offsets)
        shared = between / max(len(self._offsets) - 1, 1)
        return sqrt(max((PRIOR_SPREAD**2 + squares) / (degrees + 1), shared))

    def _drops(self, samples: Iterable[ByProfile]) -> list[float]:
        return [
            self._means[profile] - value
            for sample in samples
            for profile, values in sample.items()
            if profile in self._means
            for value in values
        ]

    def shift(self, window: Sequence[ByProfile]) -> Shift | None:
        if not (drops := self._drops(window)):
            return None
        shares = {
            profile: sum(len(sample.get(profile, ())) for sample in window) / len(drops)
            for profile in self._means
        }
        before = sum(share * self._means[profile] for profile, share in shares.items())
        mean_variance = sum(share**2 / self._counts[profile] for profile, share in shares.items())
        scale = sqrt(1 / len(drops) + mean_variance)
        return Shift(len(window), before, before - fmean(drops), len(drops), max(drops), scale)


def regression_in(samples: Sequence[ByProfile], measure: Measure, min_drop: float) -> Shift | None:
    """The clearest drop that ends with the last of these readings, if any is beyond the noise."""
    found: list[tuple[float, Shift]] = []
    for size in WINDOWS:
        if len((reference := ReferenceRuns(samples[:-size])).samples) < MIN_EARLIER_RESULTS:
            break
        shift, last = reference.shift(samples[-size:]), reference.shift(samples[-1:])
        if shift and last and shift.drop >= min_drop and last.drop > 0 and shift.runs >= OUTLIERS:
            robust_drop = shift.drop - OUTLIERS * (shift.worst - shift.drop) / shift.runs
            noise = reference.spread(ReferenceRuns(samples[-size:])) * shift.scale
            found.append((robust_drop / noise, shift))
    sigmas, clearest = max(found, key=lambda pair: pair[0], default=(0, None))
    return clearest if sigmas > SIGMAS[measure] else None


def recovery_in(healthy: Sequence[ByProfile], regressed: Sequence[ByProfile]) -> Shift | None:
    """The latest readings' rise, if it is beyond the noise and most of the way back."""
    reference = ReferenceRuns(healthy)
    for size in (size for size in WINDOWS if size < len(regressed)):
        during, window = ReferenceRuns(regressed[:-size]), regressed[-size:]
        remaining, last = reference.shift(window), reference.shift(window[-1:])
        rise = during.shift(window)
        if remaining and rise and last and max(remaining.drop, last.drop) <= -rise.drop / 2:
            noise = max(reference.spread(during), during.spread(ReferenceRuns(window))) * rise.scale
            if -rise.drop > RECOVERY_SIGMAS * noise:
                return rise
    return None


def back_to_normal_in(
    healthy: Sequence[ByProfile], regressed: Sequence[ByProfile], min_drop: float
) -> Shift | None:
    """The shift of the regressed readings, or enough recent ones, if it is too small to count."""
    reference = ReferenceRuns(healthy)
    latest = (reference.shift(regressed[-size:]) for size in range(LEVEL_READINGS, len(regressed)))
    enough = next((shift for shift in latest if shift and shift.runs >= LEVEL_RUNS), None)
    for shift in filter(None, (reference.shift(regressed), enough)):
        noise = reference.spread(ReferenceRuns(regressed[-shift.readings :])) * shift.scale
        if shift.drop < min(min_drop, max(min_drop / 2, LEVEL_SIGMAS * noise)):
            return shift
    return None


def is_obsolete(
    healthy: Sequence[ByProfile], regressed: Sequence[ByProfile], min_drop: float
) -> bool:
    """Whether new profiles have replaced those that fell, or the measure is no longer taken."""
    if not any(regressed[-WINDOWS[-1] :]):
        return len(regressed) >= MIN_EARLIER_RESULTS
    reference = ReferenceRuns(healthy)
    latest = [sample for sample in regressed if sample][-MIN_EARLIER_RESULTS:]
    shifts = [
        reference.shift([{profile: sample[profile]} for sample in regressed if profile in sample])
        for profile in {profile for sample in latest for profile in sample}
    ]
    return None in shifts and not any(shift and shift.drop >= min_drop for shift in shifts)


MIN_DROP = 10

Samples = Mapping[Measure, ByProfile]
"""The measures of one reading: an experiment, or a run that is in none."""


@dataclass(frozen=True)
class Turn:
    """The start or the end of a regression."""

    how: Literal["fell", "rose", "level", "moved_on"]
    measure: Measure
    shift: Shift | None = None
    """The change in the measure, or None if nothing is left to compare."""

    @property
    def is_regression(self) -> bool:
        return self.how == "fell"

    @property
    def readings(self) -> int:
        """How many of the latest readings show it."""
        return self.shift.readings if self.shift else MIN_EARLIER_RESULTS


@dataclass
class RegressionDetector:
    min_drop: float = MIN_DROP
    healthy: list[Samples] = field(default_factory=list)
    troubled: list[Samples] = field(default_factory=list)
    """The readings since the regression began. Later ones are not compared with these."""
    measure: Measure | None = None
    """The measure that has regressed, if any."""

    def take(self, reading: Samples) -> Turn | None:
        (self.troubled if self.measure else self.healthy).append(reading)
        return self.review() if self.measure else self._regression()

    def _regression(self) -> Turn | None:
        for measure in MEASURES:
            samples = [one[measure] for one in self.healthy]
            if shift := regression_in(samples, measure, self.min_drop):
                self.troubled = self.healthy[-shift.readings :]
                del self.healthy[-shift.readings :]
                self.measure = measure
                return Turn("fell", measure, shift)
        return None

    def review(self) -> Turn | None:
        """End the regression, if every measure is back."""
        if self.measure is None or (first := self._end_of(self.measure)) is None:
            return None
        transitions = [first]
        for other in (other for other in MEASURES if other != self.measure):
            if shift := recovery_in(*self._parts(other)):
                transitions.append(Turn("rose", other, shift))
            elif self._is_down(other):
                return None
        # Only what came after the last measure's return is usual again.
        transition = min(transitions, key=lambda one: one.readings)
        self.healthy += self.troubled[-transition.readings :]
        self.troubled, self.measure = [], None
        return transition

    def _parts(self, measure: Measure) -> tuple[list[ByProfile], list[ByProfile]]:
        return [one[measure] for one in self.healthy], [one[measure] for one in self.troubled]

    def _end_of(self, measure: Measure) -> Turn | None:
        healthy, troubled = self._parts(measure)
        if shift := recovery_in(healthy, troubled):
            return Turn("rose", measure, shift)
        if is_obsolete(healthy, troubled, self.min_drop):
            return Turn("moved_on", measure)
        shift = back_to_normal_in(healthy, troubled, self.min_drop)
        return Turn("level", measure, shift) if shift else None

    def _is_down(self, measure: Measure) -> bool:
        healthy, troubled = self._parts(measure)
        histories = (healthy + troubled[-size:] for size in WINDOWS)
        return any(regression_in(history, measure, self.min_drop) for history in histories)
