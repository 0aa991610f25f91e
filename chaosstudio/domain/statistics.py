"""Confidence intervals and pass rates for a small number of trials."""

from collections.abc import Sequence
from math import comb, sqrt
from statistics import NormalDist, fmean, stdev
from typing import Self

from chaosstudio.data.base_models import Record

_Z = NormalDist().inv_cdf(0.975)
_T = (6.314, 2.920, 2.353, 2.132, 2.015, 1.943, 1.895, 1.860, 1.833, 1.812)
"""Student's t at 95%, one-sided, by degrees of freedom from 1."""


class Rate(Record):
    """A share of runs, with its 95% Wilson interval."""

    hits: int
    runs: int
    share: float
    low: float
    high: float

    @classmethod
    def of(cls, flags: Sequence[bool]) -> Self | None:
        if not (runs := len(flags)):
            return None
        share, correction = sum(flags) / runs, _Z**2 / runs
        middle = (share + correction / 2) / (1 + correction)
        spread = _Z * sqrt(share * (1 - share) / runs + correction / (4 * runs)) / (1 + correction)
        low, high = round(max(middle - spread, 0), 3), round(min(middle + spread, 1), 3)
        return cls(hits=sum(flags), runs=runs, share=round(share, 3), low=low, high=high)

    def __str__(self) -> str:
        return f"{self.hits} of {self.runs} (95% interval {self.low:.0%} to {self.high:.0%})"


def pass_k(groups: Sequence[Sequence[bool]], k: int) -> float | None:
    """The chance that k trials of one group all pass, as a mean over the groups that have k."""
    chances = [comb(sum(flags), k) / comb(len(flags), k) for flags in groups if len(flags) >= k]
    return round(fmean(chances), 3) if chances else None


def noise_in(differences: Sequence[float]) -> float | None:
    """The mean paired difference that chance alone stays under, with 95% confidence."""
    if (degrees := len(differences) - 1) < 1:
        return None
    t = _T[degrees - 1] if degrees <= len(_T) else 1.645 + 1.67 / degrees
    return round(t * stdev(differences) / sqrt(len(differences)), 1)
