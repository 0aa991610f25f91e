"""A search that a worker plays, against an agent with an HTTP address."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from django.db.models import Q, QuerySet

from apps.base.errors import Refused
from apps.exploration import services
from apps.exploration.models import Exploration
from apps.judging.judges import has_llm_judge, open_judge
from apps.monitors.agents import FOR_NO_CALLS, AgentTrouble, ServedAgent
from apps.runs.models import BULKY, Run, Status
from apps.runs.outages import record_outage
from apps.runs.records import is_whole, load_record
from apps.runs.services import end_run, redactor_of, start_probe
from apps.scenarios.models import Scenario
from apps.workspaces.jobs import Job
from chaosstudio.config import config
from chaosstudio.data.validation import Invalid
from chaosstudio.domain.recording import Recording
from chaosstudio.engine.local.environment import ExperimentAborted
from chaosstudio.engine.search import report
from chaosstudio.engine.search.checkpoint import Progress
from chaosstudio.engine.search.loop import Expedition
from chaosstudio.engine.search.probes import Probe
from chaosstudio.engine.search.report import SearchState
from chaosstudio.journal.interface import JournalDown
from chaosstudio.judge.record import RunRecord
from chaosstudio.net.secrets import WrongKey
from chaosstudio.proxy.found_traces import with_found_trace


def play(exploration: Exploration, held: QuerySet[Exploration]) -> None:
    """It goes on from the log, so a worker that dies costs only the runs since it last saved."""
    model = partial(open_judge, exploration.workspace) if has_llm_judge() else None
    book, lab = services.logbook_of(exploration), _ServedLab(exploration)
    Expedition(book, lab, partial(_save, exploration), model).run()


SEARCH_JOB = Job(
    services.TASK,
    Exploration,
    pending=lambda: Q(state=SearchState.RUNNING, monitor__isnull=False, workspace__deleted_at=None),
    run=play,
    give_up=lambda exploration, held: services.stop_exploration(
        exploration=exploration,
        problem="The search was cut off several times. See the worker's log.",
    ),
    per_workspace=lambda workspace: 2,
    own_thread=True,
)


def _save(exploration: Exploration, progress: Progress) -> report.Exploration:
    if Exploration.objects.filter(pk=exploration.pk, lease_id=exploration.lease_id).exists():
        return services.save_progress(exploration=exploration, progress=progress).shown
    # Another worker has taken it over, or it has been deleted.
    return exploration.shown.model_copy(update={"state": SearchState.STOPPED})


class _ServedLab:
    """One run at a time, since a served agent and its tools may share state between runs."""

    for_no_calls = FOR_NO_CALLS

    def __init__(self, exploration: Exploration) -> None:
        self._exploration, self._plan = exploration, exploration.plan

    def play(self, probes: Sequence[Probe], recordings: dict[str, Recording]) -> list[RunRecord]:
        try:
            agent, scenario = self._agent(), self._scenario()
            return [self._play(agent, scenario, probe, recordings) for probe in probes]
        except (AgentTrouble, Refused, Invalid, WrongKey) as trouble:
            raise ExperimentAborted(str(trouble)) from None
        except JournalDown:
            raise ExperimentAborted("The journal was down.") from None

    def _agent(self) -> ServedAgent:
        monitor = Exploration.find(self._exploration.pk, "plan", "findings").monitor
        if monitor is None or monitor.archived or monitor.spec.agent is None:
            raise ExperimentAborted("The monitor was archived, or the agent's address was removed.")
        return ServedAgent(monitor.spec.agent, monitor.secrets)

    def _scenario(self) -> Scenario:
        scenario = Scenario.find(self._exploration.scenario_id)
        if scenario.spec != self._plan.scenario:
            raise ExperimentAborted(
                "The scenario has changed since this search began. Start a new one."
            )
        return scenario

    def _play(
        self, agent: ServedAgent, scenario: Scenario, probe: Probe, recordings: dict[str, Recording]
    ) -> RunRecord:
        """The run is stored only while it lasts, so that no monitor or count takes it in."""
        run = start_probe(
            scenario=scenario,
            profile=probe.profile,
            seed=self._plan.run_seed,
            recordings=recordings,
        )
        try:
            told = agent.report_on(run).filled_from_trace()
            redactor = redactor_of(run, told, agent.secrets)
            end_run(run.pk, Status.CANCELLED)
            _await_the_record(run)
            record = replace(
                load_record(Run.find(run.pk)),
                scenario=run.scenario_spec.redacted(redactor),
                report=told.redacted(redactor),
            )
            return with_found_trace(record, redactor)
        finally:
            end_run(run.pk, Status.CANCELLED)
            Run.objects.filter(pk=run.pk).only("pk").delete()


def _await_the_record(run: Run) -> None:
    deadline = time.monotonic() + config().limits.max_linger_seconds * 1.5
    while not is_whole(run := Run.find(run.pk, *BULKY)):
        if run.record_lost or time.monotonic() > deadline:
            raise ExperimentAborted("The record of a run is incomplete. Resume the search.")
        time.sleep(0.02)
    while not record_outage(run=run):
        if time.monotonic() > deadline:
            raise ExperimentAborted("A proxy or the journal did not answer. Resume the search.")
        time.sleep(0.02)
