"""Starting and ending a monitor's own experiments. `apps.execution.jobs` runs them."""

from datetime import datetime

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.base.errors import Conflict, Refused
from apps.base.queueing import enqueue
from apps.experiments import services as experiments
from apps.experiments.models import Experiment
from apps.monitors.deliveries import send
from apps.monitors.models import Alert, Monitor, Round
from apps.monitors.services import tick_after
from apps.profiles.models import Profile
from apps.scenarios.endpoints import require_reachable
from apps.scenarios.services import require_in_use
from chaosstudio.data.wording import storable
from chaosstudio.engine.experiments.result import ExperimentStatus

TASK = "monitors.round"


def run_now(*, monitor: Monitor, tick: datetime | None = None) -> Experiment:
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
            started.experiment = experiment = experiments.start_in_the_studio(
                scenario=scenario,
                profiles=[p for p in profiles if p.pk in (monitor.spec.profiles or [p.pk])],
                system_name=monitor.spec.system_name,
                trials=monitor.spec.trials,
            )
            started.save(update_fields=["experiment"])
    except IntegrityError:
        raise Conflict("This monitor's last experiment is still running.") from None
    enqueue(TASK, started.pk)
    return experiment


@transaction.atomic
def take_tick(monitor: Monitor) -> None:
    """Start the round that is due, unless another worker has. Missed ticks count as this one."""
    tick, now = monitor.next_tick, timezone.now()
    due = Monitor.objects.filter(pk=monitor.pk, archived=False, next_tick=tick, next_tick__lte=now)
    if not due.update(next_tick=tick_after(monitor.spec.schedule, now)):
        return
    if Round.objects.filter(monitor=monitor, is_running=True).exists():
        return
    try:
        run_now(monitor=monitor, tick=tick)
    except Refused as refusal:
        problem = str(refusal)
        _alert_if_new(monitor, problem)
        fields = {"workspace_id": monitor.workspace_id, "is_running": False, "problem": problem}
        Round.objects.get_or_create(monitor=monitor, tick=tick, defaults=fields)


def end_round(round_: Round, held: QuerySet[Round], problem: str) -> None:
    """End the round's experiment, and alert on a problem that the last round did not have."""
    problem = storable(problem)
    if experiment := round_.experiment:
        experiments.end_experiment(experiment=experiment, problem=problem)
        if Experiment.objects.filter(pk=experiment.pk, status=ExperimentStatus.CANCELLED).exists():
            problem = ""
    with transaction.atomic():
        if problem and held.exists():
            _alert_if_new(round_.monitor, problem)
        held.update(is_running=False, problem=problem)


def _alert_if_new(monitor: Monitor, problem: str) -> None:
    if not Round.last_problems([monitor]):
        alert = Alert.objects.create(
            workspace_id=monitor.workspace_id,
            monitor=monitor,
            kind=Alert.Kind.FAILING,
            message=f"The studio could not run the agent. {problem}",
            system_name=monitor.spec.system_name,
        )
        send(alert)
