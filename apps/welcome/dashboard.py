"""The home page's summary of each agent: its score, its trend and its weakest points."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db.models import Max
from django.utils import timezone

from apps.base.charts import Line, line
from apps.investigate.counting import POINTS
from apps.judging.models import Reaction
from apps.monitors.alerting import message_of, regressions_by_monitor
from apps.monitors.models import Alert, Monitor, Round
from apps.monitors.readings import Reading, Result, mean_of, readings_by_scenario, task_success_of
from apps.runs.models import Run
from chaosstudio.monitoring import agent_in
from chaosstudio.monitoring.regression import MIN_DROP, ReferenceRuns, RegressionDetector

RECENT, MAX_SCENARIOS, MAX_TREND_POINTS, MAX_WEAKNESSES = timedelta(days=90), 12, 40, 3


@dataclass(frozen=True)
class Weakness:
    tool: str
    fault_type: str
    points: float


@dataclass(frozen=True)
class AgentSummary:
    agent: str
    scenario: UUID
    scenario_name: str
    latest: Reading
    score: float | None
    """That of the latest experiment, or else the mean of each profile's latest run."""
    task_success: float | None
    word: str
    tone: str
    detail: str
    trend: Line
    weaknesses: Sequence[Weakness]
    monitor: Monitor | None

    @property
    def no_weakness_note(self) -> str:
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


def agent_summaries() -> list[AgentSummary]:
    """Summarise each recent agent: first those that are getting worse, then the lowest scores."""
    names = _latest_scenarios()
    monitors = list(Monitor.objects.filter(scenario__in=list(names), archived=False))
    agents = [
        agent
        for scenario, readings in readings_by_scenario(list(names)).items()
        for agent in _agents(scenario, readings, monitors)
    ]
    regressions, problems = regressions_by_monitor(monitors), Round.last_problems(monitors)
    runs = [result.id for agent in agents for result in agent.current]
    reactions = defaultdict(list)
    for reaction in Reaction.objects.filter(run__in=runs, classification__in=POINTS):
        reactions[reaction.run_id].append(reaction)

    def summarise(agent: _Agent) -> AgentSummary:
        latest, current = agent.readings[-1], agent.current
        scores = [reading.score for reading in agent.readings if reading.score is not None]
        return AgentSummary(
            agent.name,
            agent.scenario,
            names[agent.scenario],
            latest,
            latest.score if len(latest.results) > 1 else mean_of(r.score for r in current),
            task_success_of(current),
            *_direction(agent, _regression(agent, regressions), problems),
            line("Score", scores[-MAX_TREND_POINTS:]),
            _weaknesses(reaction for result in current for reaction in reactions[result.id]),
            agent.monitors[0] if agent.monitors else None,
        )

    order = {"bad": 0, "fair": 1}
    return sorted(map(summarise, agents), key=lambda one: (order.get(one.tone, 2), one.score or 0))


def _latest_scenarios() -> dict[UUID, str]:
    lately = Run.objects.filter(created_at__gte=timezone.now() - RECENT, scenario__archived=False)
    scenarios = lately.values_list("scenario", "scenario__name").annotate(at=Max("created_at"))
    return {pk: name for pk, name, _ in scenarios.order_by("-at")[:MAX_SCENARIOS]}


def _agents(
    scenario: UUID, readings: Sequence[Reading], monitors: Sequence[Monitor]
) -> Iterator[_Agent]:
    """Group a scenario's readings by agent, leaving out agents that have no score."""
    by_agent = defaultdict(list)
    for reading in readings:
        by_agent[agent_in(reading.system_name)].append(reading)
    for name, own in by_agent.items():
        if any(reading.score is not None for reading in own):
            latest = own[-1].system_name
            following = [m for m in monitors if m.scenario_id == scenario and m.follows(latest)]
            yield _Agent(name, scenario, own, list(_current(own)), following)


def _current(readings: Sequence[Reading]) -> Iterator[Result]:
    """The latest runs of each profile, by the latest version."""
    covered: set[str] = set()
    for reading in reversed(readings):
        if reading.system_name == readings[-1].system_name:
            yield from (result for result in reading.results if result.faults_digest not in covered)
            covered |= {result.faults_digest for result in reading.results}


def _regression(agent: _Agent, regressions: Mapping[UUID, Sequence[Alert]]) -> str | None:
    """Describe the agent's open regression. Its monitors decide, as they know what is accepted."""
    if agent.monitors:
        alerts = (alert for monitor in agent.monitors for alert in regressions[monitor.pk])
        return next((a.message for a in alerts if agent_in(a.system_name) == agent.name), None)
    watch, message = RegressionDetector(), None
    for reading in agent.readings:
        if turn := watch.take(reading.samples):
            message = message_of(turn, reading.system_name) if turn.is_regression else None
    return message


def _direction(
    agent: _Agent, regression: str | None, problems: Mapping[UUID, str]
) -> tuple[str, str, str]:
    """The agent's trend as a word, a tone and a sentence. `problems` are by monitor."""
    if regression:
        return "Regressed", "bad", regression
    if any(monitor.spec.agent and monitor.pk in problems for monitor in agent.monitors):
        return "Failing", "fair", "The studio could not run it the last time that it tried."
    scores = [sample for reading in agent.readings if (sample := reading.samples["score"])]
    if (shift := ReferenceRuns(scores[:-1]).shift(scores[-1:])) is None:
        return "New", "none", "There is nothing earlier to compare with."
    change = (
        f"Its latest runs score {shift.after:.0f}, where the same profiles had {shift.before:.0f}."
    )
    if shift.drop >= MIN_DROP:
        return "Lower", "fair", f"{change} That could still be noise."
    return ("Higher", "good", change) if shift.drop <= -MIN_DROP else ("Steady", "none", "")


def _weaknesses(reactions: Iterable[Reaction]) -> list[Weakness]:
    points, episodes = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for row in reactions:
        points[row.tool, row.fault_type] += POINTS[row.classification] * row.episodes
        episodes[row.tool, row.fault_type] += row.episodes
    found = (Weakness(*key, round(points[key] / episodes[key], 1)) for key in sorted(points))
    return sorted((w for w in found if w.points < 100), key=lambda w: w.points)[:MAX_WEAKNESSES]
