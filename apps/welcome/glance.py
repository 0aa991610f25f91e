"""Each agent at a glance: how it does now, whether it is getting worse, and where it is weakest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db.models import Max, Sum
from django.utils import timezone

from apps.base.charts import Line, line
from apps.investigate.questions import POINTS
from apps.judging.models import Reaction
from apps.monitors.models import Monitor
from apps.monitors.readings import Reading, Result, mean_of, readings_of
from apps.monitors.watching import open_regression, turns_of
from apps.runs.models import Run
from chaosstudio.core.monitoring.regression import MEASURES, Usual, regression_in
from chaosstudio.core.monitoring.versions import agent_in
from chaosstudio.core.monitoring.watch import LEAST_DROP

RECENT, MOST_SCENARIOS, MOST_READINGS, MOST_WEAKNESSES = timedelta(days=90), 12, 40, 3


@dataclass(frozen=True)
class Weakness:
    tool: str
    fault_type: str
    points: float


@dataclass(frozen=True)
class Glance:
    agent: str
    scenario: UUID
    scenario_name: str
    latest: Reading
    score: float | None
    """Over the latest result of each profile."""
    task_success: float | None
    word: str
    tone: str
    detail: str
    trend: Line
    weaknesses: Sequence[Weakness]
    monitor: Monitor | None


def glances() -> list[Glance]:
    """Those that are getting worse come first, and then the lowest."""
    lately = Run.objects.filter(created_at__gte=timezone.now() - RECENT, scenario__archived=False)
    scenarios = lately.values_list("scenario", "scenario__name").annotate(at=Max("created_at"))
    found = [g for pk, name, _ in scenarios.order_by("-at")[:MOST_SCENARIOS] for g in _of(pk, name)]
    order = ("bad", "fair")
    return sorted(
        found, key=lambda g: (order.index(g.tone) if g.tone in order else 2, g.score or 0)
    )


def _of(scenario: UUID, name: str) -> Iterator[Glance]:
    by_agent = defaultdict(list)
    for reading in readings_of(scenario):
        by_agent[agent_in(reading.system_name)].append(reading)
    monitors = list(Monitor.objects.filter(scenario=scenario, archived=False))
    for agent, readings in by_agent.items():
        if not (scored := [reading for reading in readings if reading.score is not None]):
            continue
        monitor = next((m for m in monitors if m.follows(readings[-1].system_name)), None)
        current = list(_current(readings))
        yield Glance(
            agent,
            scenario,
            name,
            readings[-1],
            readings[-1].score
            if len(readings[-1].results) > 1
            else mean_of(r.score for r in current),
            mean_of(result.solved for result in current if result.faults_digest),
            *_direction(readings[-MOST_READINGS:], monitor),
            line("Score", [reading.score for reading in scored[-MOST_READINGS:]]),
            _weaknesses(current),
            monitor,
        )


def _current(readings: Sequence[Reading]) -> Iterator[Result]:
    """The latest runs of each profile, by the latest version."""
    covered: set[str] = set()
    for reading in reversed(readings):
        if reading.system_name == readings[-1].system_name:
            yield from (result for result in reading.results if result.faults_digest not in covered)
            covered |= {result.faults_digest for result in reading.results}


def _direction(readings: Sequence[Reading], monitor: Monitor | None) -> tuple[str, str, str]:
    if monitor and (alert := open_regression(turns_of(monitor))):
        return "Regressed", "bad", alert.message
    samples = [reading.samples for reading in readings]
    for measure in MEASURES if monitor is None else ():
        if shift := regression_in([one[measure] for one in samples], measure, LEAST_DROP):
            name = measure.replace("_", " ").capitalize()
            return "Regressed", "bad", f"{name} fell from {shift.before:.0f} to {shift.after:.0f}."
    scores = [one["score"] for one in samples if one["score"]]
    if (shift := Usual(scores[:-1]).shift(scores[-1:])) is None:
        return "New", "none", "There is nothing earlier to compare with."
    change = (
        f"Its latest runs score {shift.after:.0f}, where the same profiles had {shift.before:.0f}."
    )
    if shift.drop >= LEAST_DROP:
        return "Lower", "fair", f"{change} That could still be noise."
    return ("Higher", "good", change) if shift.drop <= -LEAST_DROP else ("Steady", "none", "")


def _weaknesses(results: Sequence[Result]) -> list[Weakness]:
    rows = Reaction.objects.filter(run__in=[r.id for r in results], classification__in=POINTS)
    sums = rows.values_list("tool", "fault_type", "classification").annotate(Sum("episodes"))
    points, episodes = (
        defaultdict[tuple[str, str], int](int),
        defaultdict[tuple[str, str], int](int),
    )
    for tool, fault, classification, count in sums:
        points[tool, fault] += POINTS[classification] * count
        episodes[tool, fault] += count
    found = (Weakness(*key, round(points[key] / episodes[key], 1)) for key in sorted(points))
    return sorted((w for w in found if w.points < 100), key=lambda w: w.points)[:MOST_WEAKNESSES]
