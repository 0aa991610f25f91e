"""The home page's answer: what needs attention and why, and which agents do not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from apps.base.charts import Line, line
from apps.base.templatetags.studio import percent, points, words
from apps.monitors import schemas
from apps.monitors.alerting import regressions_by_monitor, with_new_results
from apps.monitors.failures import BASE_RUN
from apps.monitors.models import Alert, Monitor
from apps.welcome.agents import Agent, recent_agents
from apps.welcome.checking import MAX_QUOTED, cause_in
from apps.welcome.summaries import Reason
from chaosstudio.data.wording import shortened
from chaosstudio.monitoring import agent_in


@dataclass
class Entry:
    """One row of the page: an agent, or a monitor whose trouble is not that of one agent."""

    title: str
    path: str
    scenario_name: str
    agent: Agent | None = None
    reasons: list[Reason] = field(default_factory=list)

    @property
    def trend(self) -> Line:
        return line("Score", self.agent.summary.trend if self.agent and self.agent.summary else ())

    @property
    def rank(self) -> tuple[bool, float]:
        """Proven trouble comes first, and then the latest result."""
        at = self.agent.summary.at.timestamp() if self.agent and self.agent.summary else 0
        return not any(reason.tone == "bad" for reason in self.reasons), -at


@dataclass(frozen=True)
class Overview:
    attention: Sequence[Entry]
    others: Sequence[Entry]
    """The agents that were checked, and need no attention."""
    unchecked: int
    """How many agents and monitors have results that are not checked yet."""

    @property
    def has_scores(self) -> bool:
        return any(
            one.agent and one.agent.summary and one.agent.summary.score for one in self.others
        )


def overview() -> Overview:
    in_use = Monitor.objects.filter(archived=False).order_by("created_at")
    behind = set(with_new_results(in_use).values_list("pk", flat=True))
    monitors = list(in_use)
    agents = recent_agents(monitors)
    entries = list(map(_entry_of, agents))
    followed = defaultdict[UUID, list[Entry]](list)
    for agent, entry in zip(agents, entries, strict=True):
        for monitor in agent.monitors:
            followed[monitor.pk].append(entry)
    regressions = regressions_by_monitor(monitors)
    for monitor, shown in zip(monitors, schemas.show_monitors(monitors), strict=True):
        entries.append(
            own := Entry(str(monitor), monitor.get_absolute_url(), monitor.scenario.name)
        )
        by_name = {entry.agent.name: entry for entry in followed[monitor.pk] if entry.agent}
        for alert in regressions[monitor.pk]:
            by_name.get(agent_in(alert.system_name), own).reasons.insert(0, _regression(alert))
        entry = followed[monitor.pk][0] if len(by_name) == 1 else own
        entry.reasons += list(_troubles(monitor, shown, entry.reasons, has_agents=bool(by_name)))

    def is_checked(agent: Agent) -> bool:
        return agent.is_checked and not any(monitor.pk in behind for monitor in agent.monitors)

    entries.sort(key=lambda entry: entry.rank)
    return Overview(
        attention=[entry for entry in entries if entry.reasons],
        others=[one for one in entries if not one.reasons and one.agent and is_checked(one.agent)],
        unchecked=sum(not is_checked(agent) for agent in agents)
        + sum(not followed[pk] for pk in behind),
    )


def _entry_of(agent: Agent) -> Entry:
    summary, monitor = agent.summary, agent.monitor
    title = (summary.system_name if summary else agent.name) or "An agent with no name"
    path = summary.path if summary else f"/scenarios/{agent.scenario}"
    reasons = list(summary.reasons) if summary else []
    return Entry(
        title, monitor.get_absolute_url() if monitor else path, agent.scenario_name, agent, reasons
    )


def _regression(alert: Alert) -> Reason:
    path = Monitor(pk=alert.monitor_id).get_absolute_url()
    return Reason(label="Regressed", tone="bad", text=alert.message, path=path, link="monitor")


def _troubles(
    monitor: Monitor, shown: schemas.Monitor, told: Sequence[Reason], *, has_agents: bool
) -> Iterator[Reason]:
    """Yield what is wrong with a monitor, besides its regressions and what has been `told`."""

    def reason(label: str, text: str, tone: str = "bad") -> Reason:
        path = monitor.get_absolute_url()
        return Reason(label=label, tone=tone, text=text, path=path, link="monitor")

    for what, problem in shown.failing.items():
        text = shortened(problem, MAX_QUOTED)
        is_told = any(cause_in(problem) in one.text for one in told)
        if not (is_told or (what == BASE_RUN and has_agents)):
            yield reason(f"{words(what)} failing", text, "fair")
    days = shown.objectives.window_days
    if shown.budget.met is False:
        yield reason("Budget spent", shown.budget.describe(days))
    for missed in (one for one in shown.objective_results if one.met is False):
        name, show = (
            ("score", points) if missed.rule == "min_score" else ("recovery ratio", percent)
        )
        found = f"The {days}-day {name} is {show(missed.value)}"
        yield reason("Objective missed", f"{found}, and should be {show(missed.bound)} or more.")
