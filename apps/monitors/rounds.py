"""Experiments that the studio plays by itself: on a schedule, or for "Run now"."""

from datetime import datetime

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.base.errors import Conflict, Refused
from apps.experiments import services as experiments
from apps.experiments.models import Experiment
from apps.experiments.results import cell_of
from apps.monitors.agents import FOR_NO_CALLS, AgentTrouble, ServedAgent
from apps.monitors.deliveries import send
from apps.monitors.models import Alert, Monitor, Round
from apps.monitors.services import tick_after
from apps.profiles.models import Profile
from apps.runs.models import Run
from apps.runs.records import full_report
from apps.scenarios.endpoints import require_reachable
from apps.scenarios.services import require_in_use
from apps.workspaces.jobs import Job
from chaosstudio.data.validation import Invalid
from chaosstudio.data.wording import shortened, storable
from chaosstudio.domain.report import RunOutcome
from chaosstudio.engine.experiments.plan import PlannedProfiles, TrialKey
from chaosstudio.engine.experiments.result import ExperimentStatus
from chaosstudio.engine.experiments.trials import (
    fault_of_base_run,
    seeds_to_try,
    was_spared_by_chance,
)
from chaosstudio.journal.interface import JournalDown
from chaosstudio.net.secrets import WrongKey


def run_now(*, monitor: Monitor, tick: datetime | None = None) -> Round:
    if monitor.archived or monitor.spec.agent is None:
        raise Conflict("Only a monitor that is in use, and has the agent's address, can run it.")
    require_in_use(scenario := monitor.scenario)
    require_reachable(scenario)
    profiles = Profile.objects.filter(scenario=scenario, archived=False).order_by("created_at")
    if not monitor.spec.profiles:  # Any pull request's file can add one.
        profiles = profiles.exclude(follows_file=True, created_at__gt=monitor.created_at)
    try:
        with transaction.atomic():
            started = Round.objects.create(
                workspace_id=monitor.workspace_id, monitor=monitor, tick=tick
            )
            started.experiment = experiments.start_in_the_studio(
                scenario=scenario,
                profiles=[p for p in profiles if p.pk in (monitor.spec.profiles or [p.pk])],
                system_name=monitor.spec.system_name,
                trials=monitor.spec.trials,
            )
            started.save(update_fields=["experiment"])
    except IntegrityError:
        raise Conflict("This monitor's last experiment is still running.") from None
    ROUND_JOB.enqueue(started.pk)
    return started


@transaction.atomic
def take_tick(monitor: Monitor) -> None:
    """Whoever moves the tick on has it. Ticks that were missed become this one."""
    tick, now = monitor.next_tick, timezone.now()
    due = Monitor.objects.filter(pk=monitor.pk, archived=False, next_tick=tick, next_tick__lte=now)
    if not due.update(next_tick=tick_after(monitor.spec.schedule, now)):
        return
    if Round.objects.filter(monitor=monitor, is_running=True).exists():
        return
    try:
        run_now(monitor=monitor, tick=tick)
    except Refused as refusal:
        _tell_if_new(monitor, str(refusal))
        fields = {
            "workspace_id": monitor.workspace_id,
            "is_running": False,
            "problem": str(refusal),
        }
        Round.objects.get_or_create(monitor=monitor, tick=tick, defaults=fields)


_WORKER_STOPPED = "The worker stopped during this experiment."


def play(round_: Round, held: QuerySet[Round]) -> None:
    experiment = round_.experiment
    problem = _problem_in(round_.monitor, experiment) if experiment else _WORKER_STOPPED
    _end(round_, held, storable(problem))


def _end(round_: Round, held: QuerySet[Round], problem: str) -> None:
    if experiment := round_.experiment:
        experiments.end_experiment(experiment=experiment, problem=problem)
        if Experiment.objects.filter(pk=experiment.pk, status=ExperimentStatus.CANCELLED).exists():
            problem = ""
    with transaction.atomic():
        if problem and held.exists():
            _tell_if_new(round_.monitor, problem)
        held.update(is_running=False, problem=problem)


ROUND_JOB = Job(
    "monitors.round",
    Round,
    pending=lambda: Q(is_running=True),
    run=play,
    give_up=lambda round_, held: _end(round_, held, _WORKER_STOPPED),
    max_attempts=1,  # An agent's writes are real, so what a dead worker began is not begun again.
    per_workspace=lambda workspace: 2,
    own_thread=True,
)


def _tell_if_new(monitor: Monitor, problem: str) -> None:
    if not Round.last_problem(monitor):
        alert = Alert.objects.create(
            workspace_id=monitor.workspace_id,
            monitor=monitor,
            kind=Alert.Kind.FAILING,
            message=f"The studio could not run the agent. {problem}",
            system_name=monitor.spec.system_name,
        )
        send(alert)


def _problem_in(monitor: Monitor, experiment: Experiment) -> str:
    try:
        if monitor.spec.agent is None:
            return "The agent's address was removed."
        return _play_all(ServedAgent(monitor.spec.agent, monitor.secrets), experiment)
    except (AgentTrouble, Refused, Invalid, WrongKey) as trouble:
        return str(trouble)
    except JournalDown:
        return "The journal was down."


def _play_all(agent: ServedAgent, experiment: Experiment) -> str:
    def played(slot: TrialKey) -> Run:
        return agent.play(experiments.start_trial(experiment=experiment, slot=slot))

    plan, base = experiment.plan, played(TrialKey(seed=experiment.plan.seed))
    if problem := _fault_of(base):
        return f"The base run failed: {problem}"
    profiles = [entrant.profile for entrant in (experiment.lineup or PlannedProfiles()).profiles]
    for trial in range(1, plan.trials + 1):
        for profile in profiles:
            for seed in seeds_to_try(profile, plan.seed_of(trial)):
                run = played(TrialKey(profile=profile.name, trial=trial, seed=seed))
                if not was_spared_by_chance(profile, cell_of(run)):
                    break
    return ""


def _fault_of(base: Run) -> str | None:
    report = full_report(base)
    if report.outcome in (RunOutcome.CRASHED, RunOutcome.TIMED_OUT) and report.trace:
        last_words = "".join(step.text or "" for step in report.trace.steps[-1:])
        return f"its outcome was '{report.outcome}'. {shortened(last_words, 500)}"
    return fault_of_base_run(cell_of(base), report, None if base.sealed_count else FOR_NO_CALLS)
