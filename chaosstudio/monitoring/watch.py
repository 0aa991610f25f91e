"""Following an agent's readings one by one, to tell when a regression starts and ends."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from chaosstudio.monitoring.regression import (
    FEWEST_BEFORE,
    MEASURES,
    WINDOWS,
    Measure,
    Sample,
    Shift,
    has_moved_on,
    level_in,
    recovery_in,
    regression_in,
)

LEAST_DROP = 10

Samples = Mapping[Measure, Sample]
"""The measures of one reading: an experiment, or a run that is in none."""


@dataclass(frozen=True)
class Turn:
    """The start or the end of a regression."""

    how: Literal["fell", "rose", "level", "moved_on"]
    measure: Measure
    shift: Shift | None = None
    """None when nothing is left to compare."""

    @property
    def is_regression(self) -> bool:
        return self.how == "fell"

    @property
    def readings(self) -> int:
        """How many of the latest readings show it."""
        return self.shift.readings if self.shift else FEWEST_BEFORE


@dataclass
class Watch:
    least_drop: float = LEAST_DROP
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
            if shift := regression_in(samples, measure, self.least_drop):
                self.troubled = self.healthy[-shift.readings :]
                del self.healthy[-shift.readings :]
                self.measure = measure
                return Turn("fell", measure, shift)
        return None

    def review(self) -> Turn | None:
        """End the regression, if every measure is back."""
        if self.measure is None or (first := self._ending(self.measure)) is None:
            return None
        turns = [first]
        for other in (other for other in MEASURES if other != self.measure):
            if shift := recovery_in(*self._parts(other)):
                turns.append(Turn("rose", other, shift))
            elif self._is_down(other):
                return None
        # Only what came after the last measure's return is usual again.
        turn = min(turns, key=lambda one: one.readings)
        self.healthy += self.troubled[-turn.readings :]
        self.troubled, self.measure = [], None
        return turn

    def _parts(self, measure: Measure) -> tuple[list[Sample], list[Sample]]:
        return [one[measure] for one in self.healthy], [one[measure] for one in self.troubled]

    def _ending(self, measure: Measure) -> Turn | None:
        healthy, troubled = self._parts(measure)
        if shift := recovery_in(healthy, troubled):
            return Turn("rose", measure, shift)
        if has_moved_on(healthy, troubled, self.least_drop):
            return Turn("moved_on", measure)
        shift = level_in(healthy, troubled, self.least_drop)
        return Turn("level", measure, shift) if shift else None

    def _is_down(self, measure: Measure) -> bool:
        healthy, troubled = self._parts(measure)
        return any(
            regression_in(healthy + troubled[-size:], measure, self.least_drop) for size in WINDOWS
        )
