"""Finding every agent that ran lately, and keeping a summary of each up to date.

Checking an agent takes too long to do for all of them in one request. So each summary is stored
with a digest of what it was made from, and a request renews a few of those that no longer match.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Count, Max, Q, Sum
from django.utils import timezone

from apps.experiments.models import Experiment
from apps.monitors.models import Monitor, Round
from apps.monitors.readings import Followed
from apps.profiles.models import Profile
from apps.runs.models import Run
from apps.scenarios.models import Scenario
from apps.welcome.checking import summary_of
from apps.welcome.models import AgentCheck
from apps.welcome.summaries import AgentSummary
from chaosstudio.demo import AGENT_STYLES, SCENARIO_NAME
from chaosstudio.monitoring import agent_in

RECENT = timedelta(days=90)
MAX_CHECKS, MAX_CHECKING_S = 10, 0.15
"""How many agents one request checks, and after how long it starts on no other."""
RULES_VERSION = 2
"""Raise it when `checking` changes, so that stored summaries are made again."""


@dataclass
class Agent:
    """All versions of one agent, on one scenario."""

    scenario: UUID
    scenario_name: str
    name: str
    system_names: set[str] = field(default_factory=set)
    totals: list[str] = field(default_factory=list)
    """They change whenever one of its results does."""
    monitors: list[Monitor] = field(default_factory=list)
    """Those that follow any of its versions."""
    summary: AgentSummary | None = None
    """None if it has no result yet, or was never checked."""
    is_checked: bool = False
    """Whether the summary covers all of its results."""

    @property
    def monitor(self) -> Monitor | None:
        """A monitor that follows its latest version."""
        latest = self.summary.system_name if self.summary else self.name
        return next((monitor for monitor in self.monitors if monitor.follows(latest)), None)


def has_only_the_sample() -> bool:
    """Whether the workspace holds nothing that its members made or ran themselves."""
    return not (
        Scenario.objects.exclude(name=SCENARIO_NAME).exists()
        or Monitor.objects.exists()
        or Run.objects.exclude(system_name__in=AGENT_STYLES).exists()
    )


def recent_agents(monitors: Sequence[Monitor]) -> list[Agent]:
    """Return every agent with a recent result, and check a few of those that have new ones."""
    agents = _active_agents()
    archived, watching = defaultdict(list), defaultdict(list)
    for scenario, pk in Profile.objects.filter(archived=True).values_list("scenario", "pk"):
        archived[scenario].append(str(pk))
    for monitor in monitors:
        watching[monitor.scenario_id].append(monitor)
    stored = {(row.scenario_id, row.agent): row for row in AgentCheck.objects.all()}
    stale = []
    for key, agent in agents.items():
        own = watching[agent.scenario]
        agent.monitors = [one for one in own if any(map(one.follows, agent.system_names))]
        prefixes = [one.spec.system_name for one in agent.monitors]
        digest = _digest(agent.totals, archived[agent.scenario], prefixes)
        if row := stored.pop(key, None):
            agent.summary, agent.is_checked = row.summary, row.digest == digest
        if not agent.is_checked:
            stale.append((row.created_at.timestamp() if row else 0, agent, digest))
    deadline = time.monotonic() + MAX_CHECKING_S
    for _, agent, digest in sorted(stale, key=lambda entry: entry[0])[:MAX_CHECKS]:
        _check(agent, digest, archived[agent.scenario])
        if time.monotonic() > deadline:
            break
    if stored:
        AgentCheck.objects.filter(pk__in=[row.pk for row in stored.values()]).delete()
    return list(agents.values())


def _active_agents() -> dict[tuple[UUID, str], Agent]:
    """Return them by scenario and name, apart from the sample's, which are meant to fail."""
    scenarios = dict(Scenario.objects.filter(archived=False).values_list("pk", "name"))
    agents = dict[tuple[UUID, str], Agent]()
    for scenario, system_name, *totals in _activity():
        name = scenarios.get(scenario)
        if name is None or (name == SCENARIO_NAME and system_name in AGENT_STYLES):
            continue
        key = scenario, agent_in(system_name)
        agent = agents.setdefault(key, Agent(scenario, name, key[1]))
        agent.system_names.add(system_name)
        agent.totals.append(repr((system_name, totals)))
    return agents


def _activity() -> Iterator[tuple[Any, ...]]:
    """Yield each scenario and system name, with totals that change whenever a result does."""
    since, group = timezone.now() - RECENT, ("scenario", "system_name")
    runs = Run.objects.filter(judged_at__gte=since).values_list(*group)
    scoring = Count("pk", filter=Q(status="scoring"))
    yield from runs.annotate(Count("pk"), Max("judged_at"), Sum("revision"), scoring=scoring)
    experiments = Experiment.objects.filter(ended_at__gte=since).values_list(*group)
    yield from experiments.annotate(Count("pk"), Max("ended_at"), Sum("revision"))
    rounds = Round.objects.filter(was_interrupted=True, experiment__ended_at__gte=since)
    yield from rounds.values_list(*(f"experiment__{name}" for name in group)).annotate(Count("pk"))


def _digest(*parts: Sequence[str]) -> str:
    return hashlib.sha256(repr([RULES_VERSION, *map(sorted, parts)]).encode()).hexdigest()


def _check(agent: Agent, digest: str, archived: Sequence[str]) -> None:
    followed = Followed(agent.scenario, names=agent.system_names)
    readings = followed.readings(Q(at__gte=timezone.now() - RECENT), with_empty=True)
    agent.summary, agent.is_checked = None, True
    if readings:
        is_monitored = any(one.follows(readings[-1].system_name) for one in agent.monitors)
        agent.summary = summary_of(readings, archived, is_monitored=is_monitored)
    row = AgentCheck(
        workspace_id=Scenario.objects.values_list("workspace", flat=True).get(pk=agent.scenario),
        scenario_id=agent.scenario,
        agent=agent.name,
        digest=digest,
        summary=agent.summary,
    )
    AgentCheck.objects.bulk_create(
        [row],
        update_conflicts=True,
        unique_fields=["scenario", "agent"],
        update_fields=["digest", "summary", "created_at"],
    )
