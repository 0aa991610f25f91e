"""Starting and ending a monitor's own experiments. `apps.execution.jobs` runs them."""

from collections.abc import Sequence
from datetime import datetime
from itertools import count

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.base.errors import Conflict, Refused
from apps.base.queueing import enqueue
from apps.experiments import services as experiments
from apps.experiments.models import Experiment
from apps.monitors.failures import tell_of_round
from apps.monitors.models import Monitor, Round
from apps.monitors.services import tick_after
from apps.profiles.models import Profile
from apps.scenarios.endpoints import require_reachable
from apps.scenarios.services import require_in_use
from chaosstudio.data.wording import shortened, storable
from chaosstudio.engine.experiments.result import ExperimentStatus

TASK = "monitors.round"
MAX_INTERRUPTIONS = 3
"""So many interrupted rounds in a row are a problem, since nothing is being tested."""


def run_now(*, monitor: Monitor, tick: datetime | None = None) -> Experiment:
    if monitor.archived or monitor.spec.agent is None:
        raise Conflict("Only a monitor that is in use, and has the agent's address, can run it.")
    require_in_use(scenario := monitor.scenario)
    require_reachable(scenario)
    profiles = _named_apart(_profiles_of(monitor))
    try:
        with transaction.atomic():
            started = Round.objects.create(
                workspace_id=monitor.workspace_id, monitor=monitor, tick=tick
            )
            started.experiment = experiment = experiments.start_in_the_studio(
                scenario=scenario,
                profiles=profiles,
                system_name=monitor.spec.system_name,
                trials=monitor.spec.trials,
            )
            started.save(update_fields=["experiment"])
    except IntegrityError:
        raise Conflict("This monitor's last experiment is still running.") from None
    enqueue(TASK, started.pk)
    return experiment


def _profiles_of(monitor: Monitor) -> list[Profile]:
    own = Profile.objects.filter(scenario=monitor.scenario_id, archived=False)
    profiles = own.order_by("created_at")
    if not monitor.spec.profiles:  # Any pull request's file can add one.
        return list(profiles.exclude(follows_file=True, created_at__gt=monitor.created_at))
    if not (chosen := list(profiles.filter(pk__in=monitor.spec.profiles))):
        raise Conflict("This monitor's profiles are all archived. Restore one, or choose others.")
    return chosen


def _named_apart(profiles: Sequence[Profile]) -> Sequence[Profile]:
    """Number the profiles that have an earlier one's name, for this experiment only."""
    stored, seen = {profile.name for profile in profiles}, set[str]()
    for profile in profiles:
        if profile.name in seen:
            numbered = (f"{shortened(profile.name, 190)} ({n})" for n in count(2))
            profile.name = next(name for name in numbered if name not in stored | seen)
            profile.spec = profile.spec.model_copy(update={"name": profile.name})
        seen.add(profile.name)
    return profiles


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
        tell_of_round(monitor, problem)
        fields = {"workspace_id": monitor.workspace_id, "is_running": False, "problem": problem}
        Round.objects.get_or_create(monitor=monitor, tick=tick, defaults=fields)


@transaction.atomic
def end_round(
    round_: Round, held: QuerySet[Round], problem: str, *, was_interrupted: bool = False
) -> None:
    """End the round's experiment, and alert if the agent has started to fail or works again.

    A round that was cancelled, or that the studio itself interrupted, shows neither.
    """
    problem, is_cancelled = storable(problem), False
    if experiment := round_.experiment:
        experiments.end_experiment(experiment=experiment, problem=problem)
        cancelled = Experiment.objects.filter(status=ExperimentStatus.CANCELLED)
        is_cancelled = cancelled.filter(pk=experiment.pk).exists()
    if is_cancelled:
        held.update(is_running=False)
        return
    if was_interrupted:
        problem = _problem_of_interruption(round_, problem)
    if held.exists() and (problem or not was_interrupted):
        tell_of_round(round_.monitor, problem, experiment.get_absolute_url() if experiment else "")
    held.update(is_running=False, problem=problem, was_interrupted=was_interrupted)


def _problem_of_interruption(round_: Round, cause: str) -> str:
    ended = Round.objects.filter(monitor=round_.monitor_id, is_running=False)
    flags = ended.order_by("-created_at").values_list("was_interrupted", flat=True)
    if sum(flags[: MAX_INTERRUPTIONS - 1]) + 1 < MAX_INTERRUPTIONS:
        return ""
    return f"The studio was interrupted in {MAX_INTERRUPTIONS} experiments in a row. {cause}"
