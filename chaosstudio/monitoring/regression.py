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

Sample = Mapping[Hashable, Sequence[float]]
"""One measure of the runs in one reading, from 0 to 100, by profile."""

FEWEST_BEFORE, MOST_BEFORE = 3, 40
WINDOWS = (1, 2, 3, 6, 12)
"""How many of the latest readings are taken together."""
SIGMAS: dict[Measure, float] = {"score": 3.2, "task_success": 4.5}
"""How many standard errors make a drop a regression. High, as every reading is a new test."""
RECOVERY_SIGMAS, LEVEL_SIGMAS = 3, 2
LEVEL_READINGS, LEVEL_RUNS = 12, 25
"""How many readings and runs at the old level end a regression that had no clear rise."""
FLUKES = 3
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


class Usual:
    """The runs of some readings, by profile, against which later readings are compared."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = [sample for sample in samples if sample][-MOST_BEFORE:]
        runs = defaultdict[Hashable, list[float]](list)
        for sample in self.samples:
            for profile, values in sample.items():
                runs[profile] += values
        self._counts = {profile: len(values) for profile, values in runs.items()}
        self._means = {profile: fmean(values) for profile, values in runs.items()}

    @cached_property
    def _own(self) -> list[list[float]]:
        return [self._drops([sample]) for sample in self.samples]

    def spread(self, other: "Usual") -> float:
        """One run's standard deviation over both sets, raised if a reading's runs move together."""
        squares = sum(drop * drop for one in (*self._own, *other._own) for drop in one)
        freedom = sum(count - 1 for count in (*self._counts.values(), *other._counts.values()))
        together = sum(sum(one) ** 2 / len(one) for one in self._own) / max(len(self._own) - 1, 1)
        return sqrt(max((PRIOR_SPREAD**2 + squares) / (freedom + 1), together))

    def _drops(self, samples: Iterable[Sample]) -> list[float]:
        return [
            self._means[profile] - value
            for sample in samples
            for profile, values in sample.items()
            if profile in self._means
            for value in values
        ]

    def shift(self, window: Sequence[Sample]) -> Shift | None:
        if not (drops := self._drops(window)):
            return None
        shares = {
            profile: sum(len(sample.get(profile, ())) for sample in window) / len(drops)
            for profile in self._means
        }
        before = sum(share * self._means[profile] for profile, share in shares.items())
        doubt = sum(share**2 / self._counts[profile] for profile, share in shares.items())
        scale = sqrt(1 / len(drops) + doubt)
        return Shift(len(window), before, before - fmean(drops), len(drops), max(drops), scale)


def regression_in(samples: Sequence[Sample], measure: Measure, least_drop: float) -> Shift | None:
    """The clearest drop that ends with the last of these readings, if any is beyond the noise."""
    found: list[tuple[float, Shift]] = []
    for size in WINDOWS:
        if len((usual := Usual(samples[:-size])).samples) < FEWEST_BEFORE:
            break
        shift, last = usual.shift(samples[-size:]), usual.shift(samples[-1:])
        if shift and last and shift.drop >= least_drop and last.drop > 0 and shift.runs >= FLUKES:
            beyond_flukes = shift.drop - FLUKES * (shift.worst - shift.drop) / shift.runs
            noise = usual.spread(Usual(samples[-size:])) * shift.scale
            found.append((beyond_flukes / noise, shift))
    sigmas, clearest = max(found, key=lambda pair: pair[0], default=(0, None))
    return clearest if sigmas > SIGMAS[measure] else None


def recovery_in(healthy: Sequence[Sample], troubled: Sequence[Sample]) -> Shift | None:
    """The latest readings' rise, if it is beyond the noise and most of the way back."""
    usual = Usual(healthy)
    for size in (size for size in WINDOWS if size < len(troubled)):
        lately, window = Usual(troubled[:-size]), troubled[-size:]
        gap, rise, last = usual.shift(window), lately.shift(window), usual.shift(window[-1:])
        if gap and rise and last and max(gap.drop, last.drop) <= -rise.drop / 2:
            noise = max(usual.spread(lately), lately.spread(Usual(window))) * rise.scale
            if -rise.drop > RECOVERY_SIGMAS * noise:
                return rise
    return None


def level_in(
    healthy: Sequence[Sample], troubled: Sequence[Sample], least_drop: float
) -> Shift | None:
    """The shift of the regressed readings, or enough recent ones, if it is too small to count."""
    usual = Usual(healthy)
    latest = (usual.shift(troubled[-size:]) for size in range(LEVEL_READINGS, len(troubled)))
    enough = next((shift for shift in latest if shift and shift.runs >= LEVEL_RUNS), None)
    for shift in filter(None, (usual.shift(troubled), enough)):
        noise = usual.spread(Usual(troubled[-shift.readings :])) * shift.scale
        if shift.drop < min(least_drop, max(least_drop / 2, LEVEL_SIGMAS * noise)):
            return shift
    return None


def has_moved_on(healthy: Sequence[Sample], troubled: Sequence[Sample], least_drop: float) -> bool:
    """Whether new profiles have replaced those that fell, or the measure is no longer taken."""
    if not any(troubled[-WINDOWS[-1] :]):
        return len(troubled) >= FEWEST_BEFORE
    usual, latest = Usual(healthy), [sample for sample in troubled if sample][-FEWEST_BEFORE:]
    shifts = [
        usual.shift([{profile: sample[profile]} for sample in troubled if profile in sample])
        for profile in {profile for sample in latest for profile in sample}
    ]
    return None in shifts and not any(shift and shift.drop >= least_drop for shift in shifts)
