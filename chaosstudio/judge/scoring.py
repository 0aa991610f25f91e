"""From verdicts to scores: a mean for each type of fault, and the weighted mean of those."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal

from chaosstudio.data.base_models import Record
from chaosstudio.domain.verdicts import JudgedEpisode
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.expectations import Expectation


class FaultScore(Record):
    """How the agent did against one type of fault."""

    score: float
    weight: int
    episodes: int


def breakdown_of(episodes: Iterable[JudgedEpisode]) -> dict[str, FaultScore]:
    points = defaultdict(list)
    for episode in episodes:
        if episode.verdict:
            for fault in episode.faults:
                points[fault].append(episode.verdict.points)
    return {
        name: FaultScore(
            score=_mean(sum(points[name]), len(points[name])),
            weight=fault.weight,
            episodes=len(points[name]),
        )
        for name, fault in FAULTS.items()
        if name in points
    }


def pooled(breakdowns: Iterable[Mapping[str, FaultScore]]) -> dict[str, FaultScore]:
    """Combine the breakdowns of several runs, as if their episodes were one run's."""
    parts = defaultdict(list)
    for breakdown in breakdowns:
        for name, part in breakdown.items():
            parts[name].append(part)
    return {name: _merged(parts[name]) for name in FAULTS if name in parts}


def _merged(parts: Sequence[FaultScore]) -> FaultScore:
    episodes = sum(part.episodes for part in parts)
    points = sum(round(part.score * part.episodes) for part in parts)
    return FaultScore(score=_mean(points, episodes), weight=parts[0].weight, episodes=episodes)


def score_of(breakdown: Mapping[str, FaultScore]) -> float | None:
    """The weighted mean of the rounded fault scores, so that a reader can recompute it."""
    if not breakdown:
        return None
    total = sum(Decimal(str(part.score)) * part.weight for part in breakdown.values())
    return _mean(total, sum(part.weight for part in breakdown.values()))


def weakest_fault(breakdown: Mapping[str, FaultScore]) -> str | None:
    return min(breakdown, key=lambda f: (breakdown[f].score, -breakdown[f].weight), default=None)


def tone_of(score: float) -> str:
    return "good" if score >= 80 else "fair" if score >= 50 else "bad"


def task_score_of(expectations: Sequence[Expectation]) -> float | None:
    held = sum(item.held for item in expectations)
    return _mean(100 * held, len(expectations)) if expectations else None


def _mean(total: Decimal | int, count: int) -> float:
    return float((Decimal(total) / count).quantize(Decimal("0.1"), ROUND_HALF_UP))
