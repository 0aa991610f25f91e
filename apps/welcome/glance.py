"""Each agent at a glance: how it does now, whether it is getting worse, and where it is weakest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from django.db.models import Max
from django.utils import timezone

from apps.base.charts import Line, line
from apps.investigate.questions import POINTS
from apps.judging.models import Reaction
from apps.monitors.models import Alert, Monitor, Round
from apps.monitors.readings import Reading, Result, mean_of, readings_by_scenario
from apps.monitors.watching import message_of, regressions_by_monitor
from apps.runs.models import Run
from chaosstudio.monitoring.regression import Usual
from chaosstudio.monitoring.versions import agent_in
from chaosstudio.monitoring.watch import LEAST_DROP, Watch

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


@dataclass(frozen=True)
class _Agent:
    name: str
    scenario: UUID
    readings: Sequence[Reading]
    current: Sequence[Result]
    monitors: Sequence[Monitor]


@dataclass(frozen=True)
class _Troubles:
    """What the monitors know, by their ids."""

    regressions: Mapping[UUID, Sequence[Alert]]
    problems: Mapping[UUID, str]


class _Reacted(NamedTuple):
    tool: str
    fault_type: str
    classification: str
    episodes: int


def glances() -> list[Glance]:
    """Those that are getting worse come first, and then the lowest."""
    names = _latest_scenarios()
    monitors = list(Monitor.objects.filter(scenario__in=list(names), archived=False))
    agents = [
        agent
        for scenario, readings in readings_by_scenario(list(names)).items()
        for agent in _agents(scenario, readings, monitors)
    ]
    troubles = _Troubles(regressions_by_monitor(monitors), Round.last_problems(monitors))
    reactions = _reactions_by_run([result.id for agent in agents for result in agent.current])
    found = [_glance(agent, names[agent.scenario], troubles, reactions) for agent in agents]
    order = ("bad", "fair")
    return sorted(
        found, key=lambda g: (order.index(g.tone) if g.tone in order else 2, g.score or 0)
    )


def _latest_scenarios() -> dict[UUID, str]:
    lately = Run.objects.filter(created_at__gte=timezone.now() - RECENT, scenario__archived=False)
    scenarios = lately.values_list("scenario", "scenario__name").annotate(at=Max("created_at"))
    return {pk: name for pk, name, _ in scenarios.order_by("-at")[:MOST_SCENARIOS]}


def _agents(
    scenario: UUID, readings: Sequence[Reading], monitors: Sequence[Monitor]
) -> Iterator[_Agent]:
    """Those that have a score."""
    by_agent = defaultdict(list)
    for reading in readings:
        by_agent[agent_in(reading.system_name)].append(reading)
    for name, own in by_agent.items():
        if any(reading.score is not None for reading in own):
            latest = own[-1].system_name
            following = [m for m in monitors if m.scenario_id == scenario and m.follows(latest)]
            yield _Agent(name, scenario, own, list(_current(own)), following)


def _glance(
    agent: _Agent,
    scenario_name: str,
    troubles: _Troubles,
    reactions: Mapping[UUID, Sequence[_Reacted]],
) -> Glance:
    latest, current = agent.readings[-1], agent.current
    scores = [reading.score for reading in agent.readings if reading.score is not None]
    return Glance(
        agent.name,
        agent.scenario,
        scenario_name,
        latest,
        latest.score if len(latest.results) > 1 else mean_of(r.score for r in current),
        mean_of(result.solved for result in current if result.faults_digest),
        *_direction(agent, troubles),
        line("Score", scores[-MOST_READINGS:]),
        _weaknesses(reacted for result in current for reacted in reactions[result.id]),
        agent.monitors[0] if agent.monitors else None,
    )


def _current(readings: Sequence[Reading]) -> Iterator[Result]:
    """The latest runs of each profile, by the latest version."""
    covered: set[str] = set()
    for reading in reversed(readings):
        if reading.system_name == readings[-1].system_name:
            yield from (result for result in reading.results if result.faults_digest not in covered)
            covered |= {result.faults_digest for result in reading.results}


def _regression(agent: _Agent, troubles: _Troubles) -> str | None:
    """A monitor has the last word, since it knows what has been accepted."""
    if agent.monitors:
        alerts = (alert for monitor in agent.monitors for alert in troubles.regressions[monitor.pk])
        return next((a.message for a in alerts if agent_in(a.system_name) == agent.name), None)
    watch, message = Watch(), None
    for reading in agent.readings:
        if turn := watch.take(reading.samples):
            message = message_of(turn, reading.system_name) if turn.is_regression else None
    return message


def _direction(agent: _Agent, troubles: _Troubles) -> tuple[str, str, str]:
    if message := _regression(agent, troubles):
        return "Regressed", "bad", message
    if any(monitor.spec.agent and monitor.pk in troubles.problems for monitor in agent.monitors):
        return "Failing", "fair", "The studio could not run it the last time that it tried."
    scores = [sample for reading in agent.readings if (sample := reading.samples["score"])]
    if (shift := Usual(scores[:-1]).shift(scores[-1:])) is None:
        return "New", "none", "There is nothing earlier to compare with."
    change = (
        f"Its latest runs score {shift.after:.0f}, where the same profiles had {shift.before:.0f}."
    )
    if shift.drop >= LEAST_DROP:
        return "Lower", "fair", f"{change} That could still be noise."
    return ("Higher", "good", change) if shift.drop <= -LEAST_DROP else ("Steady", "none", "")


def _reactions_by_run(runs: Sequence[UUID]) -> dict[UUID, list[_Reacted]]:
    rows = Reaction.objects.filter(run__in=runs, classification__in=POINTS)
    found: dict[UUID, list[_Reacted]] = {run: [] for run in runs}
    for run, *fields in rows.values_list("run", *_Reacted._fields):
        found[run].append(_Reacted(*fields))
    return found


def _weaknesses(reactions: Iterable[_Reacted]) -> list[Weakness]:
    points, episodes = (
        defaultdict[tuple[str, str], int](int),
        defaultdict[tuple[str, str], int](int),
    )
    for tool, fault, classification, count in reactions:
        points[tool, fault] += POINTS[classification] * count
        episodes[tool, fault] += count
    found = (Weakness(*key, round(points[key] / episodes[key], 1)) for key in sorted(points))
    return sorted((w for w in found if w.points < 100), key=lambda w: w.points)[:MOST_WEAKNESSES]
