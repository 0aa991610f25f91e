"""Following an agent's readings one by one, to tell when a regression starts and ends."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from chaosstudio.monitoring.regression import (
    MEASURES,
    MIN_EARLIER_RESULTS,
    WINDOWS,
    ByProfile,
    Measure,
    Shift,
    back_to_normal_in,
    is_obsolete,
    recovery_in,
    regression_in,
)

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
