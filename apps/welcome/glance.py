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
from apps.monitors.models import Monitor, Round
from apps.monitors.readings import Reading, Result, mean_of, readings_of
from apps.monitors.watching import message_of, open_regressions
from apps.runs.models import Run
from chaosstudio.core.monitoring.regression import Usual
from chaosstudio.core.monitoring.versions import agent_in
from chaosstudio.core.monitoring.watch import LEAST_DROP, Watch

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

    @property
    def without_weaknesses(self) -> str:
        if any(result.solved is False and result.score is None for result in self.latest.results):
            return "Its latest runs failed with no fault to blame."
        if self.tone == "bad" or self.task_success not in (None, 1):
            return "No one fault stands out in its latest runs."
        return "It coped with every fault in its latest runs."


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
        own = [monitor for monitor in monitors if monitor.follows(readings[-1].system_name)]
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
            *_direction(readings, own),
            line("Score", [reading.score for reading in scored[-MOST_READINGS:]]),
            _weaknesses(current),
            own[0] if own else None,
        )


def _current(readings: Sequence[Reading]) -> Iterator[Result]:
    """The latest runs of each profile, by the latest version."""
    covered: set[str] = set()
    for reading in reversed(readings):
        if reading.system_name == readings[-1].system_name:
            yield from (result for result in reading.results if result.faults_digest not in covered)
            covered |= {result.faults_digest for result in reading.results}


def _regression(readings: Sequence[Reading], monitors: Sequence[Monitor]) -> str | None:
    """A monitor has the last word, since it knows what has been accepted."""
    if monitors:
        agent = agent_in(readings[-1].system_name)
        alerts = (alert for monitor in monitors for alert in open_regressions(monitor))
        return next((a.message for a in alerts if agent_in(a.system_name) == agent), None)
    watch, message = Watch(), None
    for reading in readings:
        if turn := watch.take(reading.samples):
            message = message_of(turn, reading.system_name) if turn.is_regression else None
    return message


def _direction(readings: Sequence[Reading], monitors: Sequence[Monitor]) -> tuple[str, str, str]:
    if message := _regression(readings, monitors):
        return "Regressed", "bad", message
    if any(monitor.spec.agent and Round.last_problem(monitor) for monitor in monitors):
        return "Failing", "fair", "The studio could not run it the last time that it tried."
    scores = [sample for reading in readings if (sample := reading.samples["score"])]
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
