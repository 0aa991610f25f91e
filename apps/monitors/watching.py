"""Looking at a monitor's new results, and raising an alert when it turns worse or well again."""

from collections.abc import Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import Exists, Max, OuterRef, QuerySet
from django.utils import timezone

from apps.base.errors import Conflict
from apps.experiments.models import Experiment
from apps.monitors.deliveries import send
from apps.monitors.models import Alert, Monitor
from apps.monitors.readings import Reading, readings_of
from apps.runs.models import Run
from apps.workspaces import audit
from chaosstudio.core.monitoring.regression import MEASURES
from chaosstudio.core.monitoring.watch import Turn, Watch
from chaosstudio.core.wording import counted

MOST_TURNS = 100


def with_news(monitors: QuerySet[Monitor]) -> QuerySet[Monitor]:
    own, since = {"scenario": OuterRef("scenario")}, OuterRef("seen_until")
    return monitors.filter(archived=False).filter(
        Exists(Run.objects.filter(**own, judged_at__gt=since))
        | Exists(Experiment.objects.filter(**own, ended_at__gt=since))
    )


def turns_of(monitor: Monitor) -> list[Alert]:
    """Oldest first."""
    turns = Alert.objects.filter(monitor=monitor).exclude(kind=Alert.Kind.TEST)
    return list(turns.order_by("-created_at")[:MOST_TURNS])[::-1]


def open_regression(turns: Sequence[Alert]) -> Alert | None:
    return turns[-1] if turns and turns[-1].kind == Alert.Kind.REGRESSION else None


def is_troubled(at: datetime, turns: Sequence[Alert]) -> bool:
    return open_regression([turn for turn in turns if turn.began_at <= at]) is not None


@transaction.atomic
def look(monitor: Monitor) -> None:
    """One reading at a time, so that it makes no difference how many came since the last look."""
    monitor = Monitor.objects.select_for_update().get(pk=monitor.pk)
    seen_until, turns = _latest_result(monitor), turns_of(monitor)
    readings = [r for r in _history(monitor, open_regression(turns)) if r.at <= seen_until]
    old = [reading for reading in readings if reading.at <= monitor.seen_until]
    watch = _watch_after(old, turns, monitor.spec.least_drop)
    for position in range(len(old), len(readings)):
        if turn := watch.take(readings[position].samples):
            send(_alert(monitor, turn, readings[: position + 1][-turn.shift.readings :]))
    Monitor.objects.filter(pk=monitor.pk).update(seen_until=seen_until)


def _latest_result(monitor: Monitor) -> datetime:
    own = {"scenario": monitor.scenario_id}
    judged = Run.objects.filter(**own).aggregate(at=Max("judged_at"))["at"]
    ended = Experiment.objects.filter(**own).aggregate(at=Max("ended_at"))["at"]
    return max(filter(None, (judged, ended, monitor.seen_until)))


def _history(monitor: Monitor, regression: Alert | None) -> list[Reading]:
    """However long a regression lasts, it is measured against the time before it."""
    which = monitor.scenario_id, monitor.spec.system_name
    readings = readings_of(*which)
    if regression:
        since = [reading for reading in readings if reading.at >= regression.began_at]
        readings = readings_of(*which, before=regression.began_at) + since
    return [r for r in readings if monitor.usual_since is None or r.at >= monitor.usual_since]


def _watch_after(readings: Sequence[Reading], turns: Sequence[Alert], least_drop: float) -> Watch:
    watch, regression = Watch(least_drop), open_regression(turns)
    watch.measure = next((m for m in MEASURES if regression and m == regression.measure), None)
    for reading in readings:
        if regression and reading.at >= regression.began_at:
            watch.troubled.append(reading.samples)
        elif not is_troubled(reading.at, turns):
            watch.healthy.append(reading.samples)
    return watch


def _alert(monitor: Monitor, turn: Turn, window: Sequence[Reading]) -> Alert:
    shift, latest = turn.shift, window[-1]
    subject, unit = ("The mean score", "") if turn.measure == "score" else ("Task success", "%")
    change = f"from {shift.before:.0f}{unit} to {shift.after:.0f}{unit}"
    version = f" in {latest.system_name}" if latest.system_name else ""
    return Alert.objects.create(
        workspace_id=monitor.workspace_id,
        monitor=monitor,
        kind=Alert.Kind.REGRESSION if turn.is_regression else Alert.Kind.RECOVERY,
        message=f"{subject} {'fell' if turn.is_regression else 'is back up'} {change}{version}, "
        f"over {counted(shift.runs, 'run')} of the same profiles.",
        began_at=window[0].at,
        measure=turn.measure,
        before=round(shift.before, 1),
        after=round(shift.after, 1),
        system_name=latest.system_name,
        link=latest.path,
    )


@transaction.atomic
def accept_regression(*, monitor: Monitor) -> None:
    """The results since it began become what is usual. Nobody is told."""
    monitor = Monitor.objects.select_for_update().get(pk=monitor.pk)
    if (regression := open_regression(turns_of(monitor))) is None:
        raise Conflict("This monitor is not in a regression, so there is nothing to accept.")
    monitor.usual_since, monitor.seen_until = regression.began_at, timezone.now()
    monitor.save(update_fields=["usual_since", "seen_until"])
    Alert.objects.create(
        workspace_id=monitor.workspace_id,
        monitor=monitor,
        kind=Alert.Kind.ACCEPTED,
        message=f"The lower level was accepted as usual by {audit.actor()}.",
        began_at=regression.began_at,
    )
    audit.record("accepted", monitor)
