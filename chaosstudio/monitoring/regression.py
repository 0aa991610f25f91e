"""Telling a regression from noise, and a recovery from luck.

Runs are compared only with earlier runs of the same profile and case, so adding a hard one of
either is no drop.
Whether a change is beyond the noise is tested run by run, as a `Shift`. How large it is, and all
that an alert says of it, is a `Change` in the figures that the pages show.

`RegressionDetector` follows an agent's readings one by one, to tell when one starts and ends.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import sqrt
from statistics import fmean
from typing import Literal

from chaosstudio.monitoring.figures import MEASURES, ByProfile, Change, Measure, Samples, change_in

MIN_DROP = 10
MIN_EARLIER_RESULTS, MAX_EARLIER_READINGS = 3, 40
WINDOWS = (1, 2, 3, 6, 12)
"""How many of the latest readings are taken together."""
SIGMAS: dict[Measure, float] = {"score": 3.2, "task_success": 4.5}
"""How many standard errors make a drop a regression. High, as every reading is a new test."""
RECOVERY_SIGMAS, LEVEL_SIGMAS = 3, 2
RECOVERY_RUNS = 25
"""How many runs must show a recovery, if the agent's runs have ever differed among themselves.

A drop is caught when bad runs come in a row, which hides that the agent may still pass half of its
runs. A few good ones in a row are then luck.
"""
LEVEL_READINGS, LEVEL_RUNS = 12, 40
"""How many readings and runs at the old level end a regression that had no clear rise."""
OUTLIERS = 3
"""How many outliers are discounted. A drop over fewer runs than this proves nothing."""
PRIOR_SPREAD = 15
"""The assumed standard deviation of one run. It counts as one observation."""


@dataclass(frozen=True)
class Shift:
    """How far some runs are below the earlier runs of their profiles."""

    drop: float
    """The mean over those runs."""
    runs: int
    worst: float
    """The drop of the one run that fell furthest."""
    scale: float
    """The standard error of the drop, for runs that vary by 1."""


class ReferenceRuns:
    """One measure of some readings, by profile, against which later readings are compared."""

    def __init__(self, readings: Sequence[Samples], measure: Measure) -> None:
        self.measure = measure
        measured = (one for one in reversed(readings) if one.by_measure[measure])
        self.readings = list(islice(measured, MAX_EARLIER_READINGS))[::-1]
        runs: dict[str, list[float]] = defaultdict(list)
        for reading in self.readings:
            for profile, values in reading.by_measure[measure].items():
                runs[profile] += values
        self._counts = {profile: len(values) for profile, values in runs.items()}
        self.means = {profile: fmean(values) for profile, values in runs.items()}

    @cached_property
    def _offsets(self) -> list[list[float]]:
        return [self._drops([reading.by_measure[self.measure]]) for reading in self.readings]

    def spread(self, others: Sequence[Samples]) -> float:
        """One run's standard deviation over both sets, raised if a reading's runs move together."""
        other = ReferenceRuns(others, self.measure)
        squares = sum(drop * drop for one in (*self._offsets, *other._offsets) for drop in one)
        degrees = sum(count - 1 for count in (*self._counts.values(), *other._counts.values()))
        between = sum(sum(one) ** 2 / len(one) for one in self._offsets)
        shared = between / max(len(self._offsets) - 1, 1)
        return sqrt(max((PRIOR_SPREAD**2 + squares) / (degrees + 1), shared))

    @property
    def varies(self) -> bool:
        """Whether any two runs of one profile differ."""
        return any(abs(drop) > 0.05 for drops in self._offsets for drop in drops)

    def _drops(self, samples: Iterable[ByProfile]) -> list[float]:
        return [
            self.means[profile] - value
            for sample in samples
            for profile, values in sample.items()
            if profile in self.means
            for value in values
        ]

    def shift(self, window: Sequence[Samples]) -> Shift | None:
        samples = [reading.by_measure[self.measure] for reading in window]
        if not (drops := self._drops(samples)):
            return None
        runs = dict.fromkeys(self._counts, 0)
        for sample in samples:
            for profile in sample.keys() & runs.keys():
                runs[profile] += len(sample[profile])
        mean_variance = sum((n / len(drops)) ** 2 / self._counts[name] for name, n in runs.items())
        return Shift(fmean(drops), len(drops), max(drops), sqrt(1 / len(drops) + mean_variance))

    def change(self, window: Sequence[Samples]) -> Change | None:
        return change_in(self.readings, window, self.measure)

    def fallen(self, window: Sequence[Samples], min_drop: float) -> set[str]:
        """Return the profiles whose runs in the window are down by `min_drop` or more."""
        later = ReferenceRuns(window, self.measure).means
        return {
            name for name, mean in later.items() if self.means.get(name, mean) - mean >= min_drop
        }

    def onset(self, window: Sequence[Samples], drop: float) -> Sequence[Samples]:
        """Return the window from the first reading that shows this drop, or rise, on."""
        for start, reading in enumerate(window):
            if (own := self.shift([reading])) and own.drop / drop >= 1 / 3:
                return window[start:]
        return window


@dataclass(frozen=True)
class Turn:
    """The start or the end of a regression."""

    how: Literal["fell", "rose", "level", "moved_on"]
    measure: Measure
    readings: int
    """How many of the latest readings show it."""
    change: Change | None = None
    """None if nothing is left to compare."""

    @property
    def is_regression(self) -> bool:
        return self.how == "fell"


def regression_in(readings: Sequence[Samples], measure: Measure, min_drop: float) -> Turn | None:
    """The clearest drop that ends with the last of these readings, if any is beyond the noise."""
    latest = (values for one in readings[-1:] for values in one.by_measure[measure].values())
    if all(min(values) == 100 for values in latest):  # By far the commonest case, and no drop.
        return None
    found: list[tuple[float, Turn]] = []
    for size in WINDOWS:
        reference, window = ReferenceRuns(readings[:-size], measure), readings[-size:]
        if len(reference.readings) < MIN_EARLIER_RESULTS:
            break
        last = reference.shift(window[-1:])
        shift = reference.shift(window) if last and last.drop > 0 else None
        if shift is None or shift.runs < OUTLIERS:
            continue
        robust_drop = shift.drop - OUTLIERS * (shift.worst - shift.drop) / shift.runs
        sigmas = robust_drop / (reference.spread(window) * shift.scale) if robust_drop > 0 else 0
        if sigmas > SIGMAS[measure]:
            shown = reference.onset(window, shift.drop)
            whole, change = reference.change(window), reference.change(shown)
            if whole and change and min(whole.drop, change.drop) >= min_drop:
                found.append((sigmas, Turn("fell", measure, len(shown), change)))
    return max(found, key=lambda pair: pair[0], default=(0, None))[1]


class _Regression:
    """One measure of the readings since a regression began, and the ways in which it can end."""

    def __init__(
        self,
        healthy: Sequence[Samples],
        troubled: Sequence[Samples],
        measure: Measure,
        min_drop: float,
    ) -> None:
        self._usual = ReferenceRuns(healthy, measure)
        self._troubled, self._measure, self._min_drop = troubled, measure, min_drop
        self._fallen = self._usual.fallen(troubled, min_drop)

    def _profiles_in(self, window: Sequence[Samples]) -> set[str]:
        return {profile for reading in window for profile in reading.by_measure[self._measure]}

    def _covers_the_fall(self, window: Sequence[Samples]) -> bool:
        """Whether the window ran every profile that fell, apart from those that no longer run."""
        in_use = self._fallen & self._profiles_in(self._troubled[-LEVEL_READINGS:])
        return bool(in_use or not self._fallen) and in_use <= self._profiles_in(window)

    def rise(self) -> Turn | None:
        """The latest readings' rise, if it is beyond the noise and back at the usual level."""
        usual, troubled = self._usual, self._troubled
        for size in (size for size in (*WINDOWS, RECOVERY_RUNS) if size < len(troubled)):
            during, window = ReferenceRuns(troubled[:-size], self._measure), troubled[-size:]
            left, last, up = usual.shift(window), usual.shift(window[-1:]), during.shift(window)
            if not (left and last and up and max(left.drop, last.drop) <= -up.drop / 2):
                continue
            spread = max(usual.spread(during.readings), during.spread(window))
            if -up.drop <= RECOVERY_SIGMAS * spread * up.scale:
                continue
            shown = during.onset(window, up.drop)
            if self._is_back(shown):
                return Turn("rose", self._measure, len(shown), during.change(shown))
        return None

    def _is_back(self, window: Sequence[Samples]) -> bool:
        """Whether these latest readings are at the usual level, in more runs than luck explains."""
        left, during = self._usual.change(window), self._troubled[: -len(window)]
        is_noisy = self._usual.varies or ReferenceRuns(during, self._measure).varies
        return (
            left is not None
            and left.drop < self._min_drop
            and left.runs >= (RECOVERY_RUNS if is_noisy else OUTLIERS)
            and self._covers_the_fall(window)
        )

    def level(self) -> Turn | None:
        """The change over all the readings, or enough recent ones, if it is too small to count."""
        usual, troubled, min_drop = self._usual, self._troubled, self._min_drop
        recent = (troubled[-size:] for size in range(LEVEL_READINGS, len(troubled)))
        enough = next((w for w in recent if (s := usual.shift(w)) and s.runs >= LEVEL_RUNS), None)
        for window in filter(None, (troubled, enough)):
            # Results that left out what fell would only water the drop down.
            telling = [
                one for one in window if self._fallen & one.by_measure[self._measure].keys()
            ] or window
            shift, change = usual.shift(telling), usual.change(telling)
            if not (shift and change and self._covers_the_fall(window)):
                continue
            noise = usual.spread(telling) * shift.scale
            if change.drop < min(min_drop, max(min_drop / 2, LEVEL_SIGMAS * noise)):
                return Turn("level", self._measure, len(window), usual.change(window))
        return None

    def obsolescence(self) -> Turn | None:
        """Its end, if the profiles that fell are replaced or gone, or the measure is not taken."""
        troubled, measure = self._troubled, self._measure
        if not (lately := self._profiles_in(troubled[-LEVEL_READINGS:])):
            is_obsolete = len(troubled) >= MIN_EARLIER_RESULTS
        else:
            latest = self._profiles_in(
                [r for r in troubled if r.by_measure[measure]][-MIN_EARLIER_RESULTS:]
            )
            is_replaced = bool(latest - self._usual.means.keys()) and not latest & self._fallen
            is_obsolete = is_replaced or bool(self._fallen and not lately & self._fallen)
        return Turn("moved_on", measure, MIN_EARLIER_RESULTS) if is_obsolete else None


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
        return self.review() if self.measure else self._start()

    def _start(self) -> Turn | None:
        for measure in MEASURES:
            if turn := regression_in(self.healthy, measure, self.min_drop):
                self.troubled = self.healthy[-turn.readings :]
                del self.healthy[-turn.readings :]
                self.measure = measure
                return turn
        return None

    def review(self) -> Turn | None:
        """End the regression, if every measure is back."""
        if self.measure is None:
            return None
        own = self._regression(self.measure)
        if (first := own.rise() or own.obsolescence() or own.level()) is None:
            return None
        turns = [first]
        for other in (other for other in MEASURES if other != self.measure):
            if rise := self._regression(other).rise():
                turns.append(rise)
            elif self._is_down(other):
                return None
        # Only what came after the last measure's return is usual again.
        turn = min(turns, key=lambda one: one.readings)
        self.healthy += self.troubled[-turn.readings :]
        self.troubled, self.measure = [], None
        return turn

    def fall_in(self, readings: int) -> Turn | None:
        """The drop over the open regression's first so many readings, if they show one."""
        if self.measure is None:
            return None
        change = ReferenceRuns(self.healthy, self.measure).change(self.troubled[:readings])
        return Turn("fell", self.measure, readings, change) if change and change.drop > 0 else None

    def _regression(self, measure: Measure) -> _Regression:
        return _Regression(self.healthy, self.troubled, measure, self.min_drop)

    def _is_down(self, measure: Measure) -> bool:
        histories = (self.healthy + self.troubled[-size:] for size in WINDOWS)
        return any(regression_in(history, measure, self.min_drop) for history in histories)
