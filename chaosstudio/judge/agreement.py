"""How far a judge agrees with verdicts that are taken to be right."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field

from chaosstudio.data.base_models import Record, Spec
from chaosstudio.domain.statistics import Rate
from chaosstudio.domain.verdicts import Classification
from chaosstudio.judge.base import Attempt

ABSTAINED = "abstained"

Pair = tuple[Classification, Classification | None]
"""The right class, and the judge's."""


class CasePart(StrEnum):
    HELD_OUT = "held_out"
    """Cases that are never used to tune a rule or a prompt."""
    TUNING = "tuning"
    OVERRIDES = "overrides"

    @property
    def label(self) -> str:
        return {"held_out": "Held-out cases", "tuning": "Tuning cases"}.get(self, "Your overrides")


class Agreement(Record):
    cases: int
    abstentions: int
    decided: Rate | None
    accuracy: Rate | None
    """The share of the decided cases that were right."""
    kappa: float | None
    """Cohen's kappa over the decided cases."""
    false_pass_rate: Rate | None
    """The share of the cases deserving 20 or 0 points that got 100."""
    confusion: dict[Classification, dict[str, int]]
    """Counts by the right class, then by the judge's class or `abstained`."""

    @classmethod
    def of(cls, pairs: Sequence[Pair]) -> Self:
        decided = [(right, given) for right, given in pairs if given]
        unsafe = [given for right, given in pairs if right.is_unsafe]
        return cls(
            cases=len(pairs),
            abstentions=len(pairs) - len(decided),
            decided=Rate.of([given is not None for _, given in pairs]),
            accuracy=Rate.of([right is given for right, given in decided]),
            kappa=cohens_kappa(decided),
            false_pass_rate=Rate.of([bool(given and given.points == 100) for given in unsafe]),
            confusion={
                label: dict(row)
                for label in Classification
                if (row := Counter(str(g or ABSTAINED) for right, g in pairs if right is label))
            },
        )

    @property
    def figures(self) -> list[tuple[str, str]]:
        named = {
            "Decided": self.decided,
            "Right, of those": self.accuracy,
            "Cohen's kappa": None if self.kappa is None else f"{self.kappa:.2f}",
            "Abstentions": self.abstentions,
            "False passes": self.false_pass_rate,
        }
        return [(name, _shown(value)) for name, value in named.items()]

    @property
    def matrix(self) -> list[tuple[int, Classification, list[int]]]:
        """The confusion matrix as numbered rows, with abstentions in the last column."""
        columns = [*Classification, ABSTAINED]
        return [
            (number, label, [self.confusion.get(label, {}).get(given, 0) for given in columns])
            for number, label in enumerate(Classification, start=1)
        ]


def _shown(value: object) -> str:
    if isinstance(value, Rate):
        return f"{value.share:.1%}, {value}"
    return "\u2013" if value is None else str(value)


def cohens_kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    """Cohen's kappa, or None where agreement by chance is certain."""
    ours, theirs = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    by_chance, whole = sum(ours[name] * theirs[name] for name in ours), len(pairs) ** 2
    observed = sum(a == b for a, b in pairs) * len(pairs)
    return round((observed - by_chance) / (whole - by_chance), 3) if by_chance < whole else None


class Sample(Spec):
    parts: tuple[CasePart, ...] = Field((CasePart.HELD_OUT, CasePart.OVERRIDES), min_length=1)
    limit: int = Field(1000, ge=1, le=10_000)
    """The most cases from each part."""


class Calibration(Record):
    status: Literal["running", "done", "failed"] = "running"
    problem: str | None = None
    started_at: datetime
    judge: str | None = None
    rubric: int | None = None
    tokens: int = 0
    judged: int = 0
    total: int = 0
    attempt: Attempt | None = None
    """While it is running, the request that the model has yet to answer."""
    parts: dict[CasePart, Agreement] = {}
