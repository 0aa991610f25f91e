"""The sample experiment: three sample agents, under every type of fault."""

import logging
from dataclasses import dataclass

from django.db import transaction

from apps.base.leases import claim
from apps.judging.models import Judgement
from apps.profiles.models import Profile
from apps.profiles.services import create_profile
from apps.runs.models import BULKY, JUDGED, Run
from apps.runs.services import complete_run, start_run
from apps.scenarios.models import Scenario
from apps.scenarios.services import create_scenario
from apps.welcome.models import Sample
from apps.workspaces.models import Workspace
from chaosstudio.celery import wake
from chaosstudio.config import config
from chaosstudio.core.faults import FAULTS
from chaosstudio.core.findings import Finding
from chaosstudio.core.scoring import Card, breakdown_of, score_of
from chaosstudio.demo import experiment

logger = logging.getLogger(__name__)

SAMPLE_TASK = "welcome.sample"
RUNS = len(experiment.AGENT_STYLES) * (1 + len(experiment.PROFILES))


@transaction.atomic
def start_sample(*, workspace: Workspace) -> Sample:
    if running := Sample.objects.filter(status=Sample.Status.RUNNING).first():
        return running
    # An earlier sample makes way, so that the lists do not fill up with copies.
    Scenario.objects.filter(pk__in=Sample.objects.values("scenario")).update(archived=True)
    scenario = create_scenario(workspace=workspace, spec=experiment.SCENARIO)
    for spec in experiment.PROFILES:
        create_profile(scenario=scenario, spec=spec)
    sample = Sample(workspace=workspace, scenario=scenario)
    sample.save()
    transaction.on_commit(lambda: wake(SAMPLE_TASK, sample.pk))
    return sample


def play_sample(*, sample: Sample) -> None:
    with claim(Sample.objects.filter(pk=sample.pk, status=Sample.Status.RUNNING)) as mine:
        if mine is None:
            return
        # Going on after a dead worker would count some runs twice.
        status = Sample.Status.FAILED
        try:
            if not sample.attempts:
                _play(sample.scenario)
                status = Sample.Status.DONE
        except Exception:
            logger.exception("The sample experiment failed")
        mine.update(status=status)


def _play(scenario: Scenario) -> None:
    # The MCP SDK takes a second to import, and most processes never need it.
    from chaosstudio.demo.stage import sample_stage

    profiles = list(Profile.objects.filter(scenario=scenario).order_by("created_at"))
    with sample_stage(config().journal, config().limits) as stage:
        scenario.catalog = stage.catalog
        scenario.save(update_fields=["catalog"])

        def run(agent: str, profile: Profile | None = None, base: Run | None = None) -> Run:
            started = start_run(
                scenario=scenario,
                profile=profile,
                base_run=base,
                system_name=agent,
                seed=0,
                targets=[stage.target],
            )
            complete_run(run=started, report=stage.play(agent, started.token or ""))
            return started

        for agent in experiment.AGENT_STYLES:
            base = run(agent)
            for profile in profiles:
                run(agent, profile, base)


@dataclass(frozen=True)
class AgentResult:
    name: str
    style: str
    breakdown: dict[str, Card]
    findings: list[Finding]
    runs: dict[str, Run]
    """By type of fault."""

    @property
    def score(self) -> float | None:
        return score_of(self.breakdown)


@dataclass(frozen=True)
class SampleResults:
    judged: int
    agents: list[AgentResult]
    """Best first."""
    problem: str | None

    @property
    def is_complete(self) -> bool:
        return self.judged >= RUNS

    @property
    def rows(self) -> list[tuple[str, int, list[tuple[Card | None, Run | None]]]]:
        """Each type of fault with its weight, and each agent's card and run."""
        return [
            (name, fault.weight, [(a.breakdown.get(name), a.runs.get(name)) for a in self.agents])
            for name, fault in FAULTS.items()
            if any(name in agent.breakdown for agent in self.agents)
        ]


def results_of(sample: Sample) -> SampleResults:
    judged = Run.objects.filter(scenario=sample.scenario_id, status__in=JUDGED).defer(*BULKY)
    runs = {run.pk: run for run in judged.order_by("created_at")[:RUNS]}
    judgements = Judgement.objects.filter(run__in=runs).order_by("revision")
    latest = {row.run_id: row.assessment for row in judgements}
    agents = []
    for name, style in experiment.AGENT_STYLES.items():
        own = [(run, latest[pk]) for pk, run in runs.items() if run.system_name == name]
        breakdown = breakdown_of(episode for _, found in own for episode in found.episodes)
        findings = [finding for _, found in own for finding in found.summary.findings]
        by_fault = {fault: run for run, found in own for fault in found.summary.breakdown}
        agents.append(AgentResult(name, style, breakdown, findings, by_fault))
    problem = next((run.status_reason for run in runs.values() if run.status_reason), None)
    if sample.status == Sample.Status.FAILED:
        problem = "The sample experiment broke off. The worker's log has the cause."
    return SampleResults(len(runs), sorted(agents, key=lambda agent: -(agent.score or 0)), problem)
