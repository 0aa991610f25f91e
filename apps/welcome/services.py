"""Running the sample experiment, and reading its results."""

import logging
import time
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q, QuerySet

from apps.execution.store import EmbeddedStore
from apps.experiments.models import Experiment
from apps.experiments.results import show_experiment
from apps.welcome.models import Sample
from apps.workspaces.jobs import Job
from apps.workspaces.models import Workspace
from chaosstudio.demo import AGENT_STYLES, RUNS, SCENARIO_NAME
from chaosstudio.engine.experiments import result
from chaosstudio.engine.experiments.result import ExperimentStatus
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.findings import Finding

logger = logging.getLogger(__name__)


@transaction.atomic
def start_sample(*, workspace: Workspace) -> Sample:
    sample, _ = Sample.objects.get_or_create(workspace=workspace, status=Sample.Status.RUNNING)
    SAMPLE_JOB.enqueue(sample.pk)
    return sample


def _run_sample(sample: Sample, held: QuerySet[Sample]) -> None:
    # The MCP SDK takes a second to import, and most processes never need it.
    from chaosstudio.demo.sample import run_sample

    status = Sample.Status.FAILED
    try:
        run_sample(EmbeddedStore(sample.workspace))
        status = Sample.Status.DONE
    except Exception:
        logger.exception("The sample experiment failed")
    finally:
        held.update(status=status)


SAMPLE_JOB = Job(
    "welcome.sample",
    Sample,
    pending=lambda: Q(status=Sample.Status.RUNNING),
    run=_run_sample,
    give_up=lambda sample, held: held.update(status=Sample.Status.FAILED),
)


def finish_sample(*, sample: Sample) -> None:
    """Run the sample in this process, or wait for the worker that has got to it first."""
    while sample.status == Sample.Status.RUNNING:
        SAMPLE_JOB.attempt(sample)
        time.sleep(0.1)
        sample.refresh_from_db()


@dataclass(frozen=True)
class AgentResult:
    name: str
    style: str
    experiment: result.Experiment

    @property
    def score(self) -> float | None:
        return self.experiment.figures.score

    @property
    def cells(self) -> list[TrialResult]:
        return [cell for profile in self.experiment.profiles for cell in profile.runs]

    @property
    def findings(self) -> list[Finding]:
        return [finding for cell in self.cells for finding in cell.findings]

    def cell_for(self, fault: str) -> TrialResult | None:
        return next((cell for cell in self.cells if fault in cell.breakdown), None)


@dataclass(frozen=True)
class SampleResults:
    agents: list[AgentResult]
    """Best first."""
    is_complete: bool
    problem: str | None
    total: int = RUNS

    @property
    def judged(self) -> int:
        return sum(cell.score is not None for agent in self.agents for cell in agent.cells)

    @property
    def rows(self) -> list[tuple[str, int, list[tuple[str, TrialResult | None]]]]:
        """Each type of fault with its weight, and each agent's run under it."""
        return [
            (name, fault.weight, [(agent.name, agent.cell_for(name)) for agent in self.agents])
            for name, fault in FAULTS.items()
            if any(agent.cell_for(name) for agent in self.agents)
        ]


def results_of(sample: Sample) -> SampleResults:
    since = Experiment.objects.filter(name=SCENARIO_NAME, created_at__gte=sample.created_at)
    latest = {row.system_name: row for row in since.order_by("created_at")[:30]}
    agents = [
        AgentResult(name, style, show_experiment(latest[name]))
        for name, style in AGENT_STYLES.items()
        if name in latest
    ]
    unjudged = [a for a in agents if a.experiment.status is ExperimentStatus.INCONCLUSIVE]
    problem = unjudged[0].experiment.status_reason if unjudged else None
    if sample.status == Sample.Status.FAILED:
        problem = "The sample experiment broke off. The log has the cause."
    is_complete = sample.status == Sample.Status.DONE and not problem
    return SampleResults(sorted(agents, key=lambda a: -(a.score or 0)), is_complete, problem)
