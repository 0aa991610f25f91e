"""The jobs in which a worker runs an agent at an HTTP address: experiments and searches.

Each makes one run at a time, since the agent and its tools may share state between runs.
"""

from functools import partial
from uuid import UUID

from django.db import connection
from django.db.models import Q, QuerySet

from apps.execution.proxy import ExperimentProxy, SearchProxy
from apps.execution.store import JOURNAL_DOWN, EmbeddedStore
from apps.experiments.models import Trial
from apps.experiments.results import show_experiment
from apps.exploration import services as searches
from apps.exploration.models import RUN_BY_THE_STUDIO, Exploration
from apps.judging.judges import has_llm_judge, judge_keys, open_judge, paid_from
from apps.monitors import rounds
from apps.monitors.models import Round, Secrets
from apps.monitors.specs import AgentAddress
from apps.runs.models import Note, Run
from apps.workspaces.jobs import Job
from chaosstudio.config import config
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.engine.agents.http import HttpAgent
from chaosstudio.engine.executor import Executor
from chaosstudio.engine.experiments.loop import ExperimentLoop
from chaosstudio.engine.search import report
from chaosstudio.engine.search.checkpoint import Progress
from chaosstudio.engine.search.loop import SearchLoop
from chaosstudio.engine.search.plan import meter_for_a_search
from chaosstudio.engine.search.report import SearchState
from chaosstudio.net.posting import WebhookClient
from chaosstudio.net.secrets import WrongKey

WORKER_STOPPED = "The worker stopped during this experiment."
NO_ADDRESS = "The monitor was archived, or the agent's address was removed."


def _http_agent(scenario: ScenarioSpec, address: AgentAddress, secrets: Secrets) -> HttpAgent:
    limits, secret = config().limits, secrets.signing_secret or None
    client = WebhookClient(config().egress, secret, address.timeout_s, limits.max_trace_bytes)
    url, cases = secrets.agent_url or address.url, {case.id: case for case in scenario.cases}
    return HttpAgent(scenario.task, cases, url, secrets.agent_headers, client, limits)


def _run_experiment(round_: Round) -> str:
    """Run a monitor's experiment. Returns why it or one of its cases stopped short, if any did."""
    monitor, experiment, workspace = round_.monitor, round_.experiment, round_.workspace
    if experiment is None or experiment.lineup is None:
        return WORKER_STOPPED
    if monitor.spec.agent is None:
        return "The agent's address was removed."
    try:
        secrets = [*monitor.secrets.texts, *judge_keys()]
    except WrongKey as error:
        return str(error)
    agent = _http_agent(experiment.plan.scenario, monitor.spec.agent, monitor.secrets)
    executor = Executor(ExperimentProxy(workspace, secrets), agent)
    started, store = show_experiment(experiment), EmbeddedStore(workspace, secrets)
    loop = ExperimentLoop(started, experiment.plan, executor, store, config().limits)
    connection.close()  # This thread now only waits.
    loop.run(experiment.lineup.profiles)
    failed = [case for case in experiment.plan.case_ids if case in loop.failed_bases]
    if failed and not loop.aborted:
        return f"{loop.failed_bases[failed[0]]} That was the case '{failed[0]}'."
    return str(loop.aborted or "")


def _run_round(round_: Round, held: QuerySet[Round]) -> None:
    problem = _run_experiment(round_)
    was_interrupted = bool(problem) and (problem == JOURNAL_DOWN or _met_an_outage(round_))
    rounds.end_round(round_, held, problem, was_interrupted=was_interrupted)


def _met_an_outage(round_: Round) -> bool:
    """Whether a proxy or the journal was away during the round's last run."""
    last = Trial.objects.filter(experiment=round_.experiment_id).order_by("-pk").values("run")[:1]
    outages = Note.objects.filter(run__in=last, digest="outage")
    return outages.exists() or Run.objects.filter(pk__in=last, record_lost=True).exists()


ROUND_JOB = Job(
    rounds.TASK,
    Round,
    pending=lambda: Q(is_running=True),
    run=_run_round,
    give_up=partial(rounds.end_round, problem=WORKER_STOPPED, was_interrupted=True),
    max_attempts=1,  # An agent's writes are real, so what a dead worker began is not begun again.
    per_workspace=lambda workspace: 2,
    own_thread=True,
)


class _LeasedStore(EmbeddedStore):
    """Saves a search only while this worker has its lease."""

    def __init__(self, exploration: Exploration) -> None:
        super().__init__(exploration.workspace)
        self._exploration = exploration

    def save_search(self, search: UUID, progress: Progress) -> report.Exploration:
        if Exploration.objects.filter(pk=search, lease_id=self._exploration.lease_id).exists():
            return super().save_search(search, progress)
        return self._exploration.shown.model_copy(update={"state": SearchState.STOPPED})


def _run_search(exploration: Exploration, held: QuerySet[Exploration]) -> None:
    """Run a search on from its log, so that a dead worker costs only its unsaved runs."""
    if (address := exploration.agent_address) is None:
        return searches.stop_exploration(exploration=exploration, problem=NO_ADDRESS)
    meter = meter_for_a_search(exploration.plan.max_model_calls)
    meter.prices = exploration.plan.scenario.prices
    try:
        agent = _http_agent(exploration.plan.scenario, address, exploration.agent_secrets)
        proxy = SearchProxy(exploration, [*exploration.agent_secrets.texts, *judge_keys()], meter)
    except WrongKey as error:
        return searches.stop_exploration(exploration=exploration, problem=str(error))
    model = partial(open_judge, exploration.workspace) if has_llm_judge() else None
    checkpoint, store = searches.checkpoint_of(exploration), _LeasedStore(exploration)
    with paid_from(meter):
        executor = Executor(proxy, agent, meter=meter)
        return SearchLoop(checkpoint, executor, store, open_model=model).run()


SEARCH_JOB = Job(
    searches.TASK,
    Exploration,
    pending=lambda: Q(RUN_BY_THE_STUDIO, state=SearchState.RUNNING, workspace__deleted_at=None),
    run=_run_search,
    give_up=lambda exploration, held: searches.stop_exploration(
        exploration=exploration,
        problem="The search was cut off several times. See the worker's log.",
    ),
    per_workspace=lambda workspace: 2,
    own_thread=True,
)
