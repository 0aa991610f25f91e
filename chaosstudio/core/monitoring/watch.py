"""Following an agent's readings one by one: it is either well, or in one regression."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from chaosstudio.core.monitoring.regression import (
    MEASURES,
    Measure,
    Sample,
    Shift,
    recovery_in,
    regression_in,
)

LEAST_DROP = 10

Samples = Mapping[Measure, Sample]
"""One reading: an experiment, or a run that is in none."""


@dataclass(frozen=True)
class Turn:
    is_regression: bool
    measure: Measure
    shift: Shift


@dataclass
class Watch:
    least_drop: float = LEAST_DROP
    healthy: list[Samples] = field(default_factory=list)
    troubled: list[Samples] = field(default_factory=list)
    """Since the regression began. They never count toward what is usual."""
    measure: Measure | None = None
    """The one that has regressed."""

    def take(self, reading: Samples) -> Turn | None:
        (self.troubled if self.measure else self.healthy).append(reading)
        return self._recovery(self.measure) if self.measure else self._regression()

    def _regression(self) -> Turn | None:
        for measure in MEASURES:
            samples = [one[measure] for one in self.healthy]
            if shift := regression_in(samples, measure, self.least_drop):
                self.troubled = self.healthy[-shift.readings :]
                del self.healthy[-shift.readings :]
                self.measure = measure
                return Turn(True, measure, shift)
        return None

    def _recovery(self, measure: Measure) -> Turn | None:
        healthy, troubled = (
            [one[measure] for one in part] for part in (self.healthy, self.troubled)
        )
        if (shift := recovery_in(healthy, troubled)) is None:
            return None
        self.healthy += self.troubled[-shift.readings :]
        self.troubled, self.measure = [], None
        return Turn(False, measure, shift)
