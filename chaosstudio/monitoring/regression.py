"""Telling a regression from noise, and a recovery from luck.

Runs are compared only with earlier runs of the same profile, so adding a hard profile is no drop.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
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
        remaining, rise, last = (
            reference.shift(window),
            during.shift(window),
            reference.shift(window[-1:]),
        )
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
    reference, latest = (
        ReferenceRuns(healthy),
        [sample for sample in regressed if sample][-MIN_EARLIER_RESULTS:],
    )
    shifts = [
        reference.shift([{profile: sample[profile]} for sample in regressed if profile in sample])
        for profile in {profile for sample in latest for profile in sample}
    ]
    return None in shifts and not any(shift and shift.drop >= min_drop for shift in shifts)
