"""Confidence intervals and pass rates for a small number of trials."""

from collections.abc import Sequence
from functools import cache
from math import atan, comb, cos, pi, sin, sqrt
from statistics import NormalDist, fmean, stdev
from typing import Self

from chaosstudio.data.base_models import Record

_Z = NormalDist().inv_cdf(0.975)
MAX_EXACT = 12


class Rate(Record):
    """A share of runs, with its 95% Wilson interval."""

    hits: int
    runs: int
    share: float
    low: float
    high: float

    @classmethod
    def of(cls, flags: Sequence[bool]) -> Self | None:
        return cls.by_case([flags])

    @classmethod
    def by_case(cls, cases: Sequence[Sequence[bool]]) -> Self | None:
        """Return the share over all cases. Its interval allows for one case's runs being alike."""
        if not (cases := [flags for flags in cases if flags]):
            return None
        hits, runs, size = sum(map(sum, cases)), sum(map(len, cases)), _effective_size(cases)
        share, correction = hits / runs, _Z**2 / size
        middle = (share + correction / 2) / (1 + correction)
        spread = _Z * sqrt(share * (1 - share) / size + correction / (4 * size)) / (1 + correction)
        low, high = round(max(middle - spread, 0), 3), round(min(middle + spread, 1), 3)
        return cls(hits=hits, runs=runs, share=round(share, 3), low=low, high=high)

    def __str__(self) -> str:
        return f"{self.hits} of {self.runs} (95% interval {self.low:.0%} to {self.high:.0%})"


def _effective_size(cases: Sequence[Sequence[bool]]) -> float:
    """Return how many independent runs these are worth, by Korn and Graubard's method.

    It lies between the number of cases and the number of runs. If all runs came out the same,
    nothing shows that those of one case can differ, so each case counts once.
    """
    count, runs = len(cases), sum(map(len, cases))
    share = sum(map(sum, cases)) / runs
    if count == 1:
        return runs
    if share in (0, 1):
        return count
    squares = sum((sum(flags) - share * len(flags)) ** 2 for flags in cases)
    variance = count / (count - 1) * squares / runs**2
    size = min(share * (1 - share) / variance, runs) if variance else runs
    return max(size * (_Z / t_quantile(0.975, count - 1)) ** 2, count)


def pass_k(groups: Sequence[Sequence[bool]], k: int) -> float | None:
    """The chance that k trials of one group all pass, as a mean over the groups that have k."""
    chances = [comb(sum(flags), k) / comb(len(flags), k) for flags in groups if len(flags) >= k]
    return round(fmean(chances), 3) if chances else None


def noise_in(differences: Sequence[float]) -> float | None:
    """The mean paired difference that chance alone stays under, with 95% confidence."""
    if (degrees := len(differences) - 1) < 1:
        return None
    return round(t_quantile(0.95, degrees) * stdev(differences) / sqrt(len(differences)), 1)


@cache
def t_quantile(probability: float, degrees: int) -> float:
    """Return the value that Student's t stays under with this probability, which is over a half."""
    low, high = 0.0, 1e6
    for _ in range(50):
        middle = (low + high) / 2
        is_short = _t_within(middle, degrees) < 2 * probability - 1
        low, high = (middle, high) if is_short else (low, middle)
    return high


def _t_within(bound: float, degrees: int) -> float:
    """Return the chance that Student's t lies between -bound and bound."""
    angle, is_odd = atan(bound / sqrt(degrees)), degrees % 2
    total, term = 0.0, cos(angle) if is_odd else 1.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + sin(angle) * total) * 2 / pi if is_odd else sin(angle) * total


def chance_of_signs(differences: Sequence[float]) -> float:
    """Return the chance of a sum this far from 0, if each difference could as well be negated.

    This is the p-value of a two-sided sign-flip test. It assumes no distribution, so it holds for
    scores that are nearly always 0 or 100. It is exact up to MAX_EXACT differences that are not 0.
    """
    sizes, seen = [abs(one) for one in differences if one], abs(sum(differences))
    if len(sizes) > MAX_EXACT:
        z = (seen - min(sizes)) / sqrt(sum(size**2 for size in sizes))
        return min(2 * NormalDist().cdf(-z), 1)
    sums = [0.0]
    for size in sizes:
        sums = [total + sign * size for total in sums for sign in (1, -1)]
    return sum(abs(total) >= seen * (1 - 1e-9) for total in sums) / len(sums)
