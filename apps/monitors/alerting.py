"""Checking a monitor's new results, and raising an alert on a regression or a recovery.

A transition is an alert that opens or closes a regression. An agent's transitions and readings are
all the state there is: each check rebuilds the detector from them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, Max, OuterRef, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from apps.base.errors import Conflict
from apps.experiments.models import Experiment
from apps.monitors.deliveries import send
from apps.monitors.models import Alert, Monitor
from apps.monitors.readings import Reading, readings_of
from apps.runs.models import Run
from apps.workspaces import audit
from chaosstudio.data.wording import counted
from chaosstudio.monitoring.regression import MEASURES, RegressionDetector, Turn

MAX_TRANSITIONS = 100
_EPOCH = datetime.fromtimestamp(0, UTC)
_KINDS = {"fell": Alert.Kind.REGRESSION, "moved_on": Alert.Kind.CLOSED}
_NOT_TRANSITIONS = (Alert.Kind.TEST, Alert.Kind.FAILING)
Transitions = defaultdict[str, list[Alert]]


def with_new_results(monitors: QuerySet[Monitor]) -> QuerySet[Monitor]:
    """The monitors whose scenario has results that they have not checked."""
    own, since = {"scenario": OuterRef("scenario")}, OuterRef("seen_until")
    return monitors.filter(archived=False).filter(
        Exists(Run.objects.filter(**own, judged_at__gt=since))
        | Exists(Experiment.objects.filter(**own, ended_at__gt=since))
    )


def transitions_of(monitor: Monitor) -> Transitions:
    return _transitions_by_monitor([monitor])[monitor.pk]


def _transitions_by_monitor(monitors: Sequence[Monitor]) -> dict[UUID, Transitions]:
    """Each monitor's latest transitions, by agent, oldest first."""
    transitions = Alert.objects.filter(monitor__in=monitors).exclude(kind__in=_NOT_TRANSITIONS)
    place = Window(RowNumber(), partition_by="monitor", order_by="-created_at")
    found = {monitor.pk: Transitions(list) for monitor in monitors}
    latest = transitions.annotate(place=place).filter(place__lte=MAX_TRANSITIONS)
    for turn in latest.order_by("created_at"):
        found[turn.monitor_id][turn.agent].append(turn)
    return found


def open_regressions(monitor: Monitor) -> list[Alert]:
    return regressions_by_monitor([monitor])[monitor.pk]


def regressions_by_monitor(monitors: Sequence[Monitor]) -> dict[UUID, list[Alert]]:
    """Each monitor's open regressions."""
    return {
        pk: list(filter(None, map(open_regression, by_agent.values())))
        for pk, by_agent in _transitions_by_monitor(monitors).items()
    }


def open_regression(transitions: Sequence[Alert]) -> Alert | None:
    is_open = transitions and transitions[-1].kind == Alert.Kind.REGRESSION
    return transitions[-1] if is_open else None


def was_in_regression(at: datetime, transitions: Sequence[Alert]) -> bool:
    """Whether a regression was open at that time."""
    return open_regression([turn for turn in transitions if turn.began_at <= at]) is not None


@transaction.atomic
def check_results(monitor: Monitor, *, rejudged: bool = False) -> None:
    """Check the new results, and send any alerts. With `rejudged`, also review open regressions."""
    monitor = Monitor.objects.select_for_update().get(pk=monitor.pk)
    since, until, transitions = monitor.seen_until, _latest_result(monitor), transitions_of(monitor)
    regressed = {alert.agent for alert in open_regressions(monitor) if rejudged}
    for agent in _agents_with_results(monitor, since) | regressed:
        for alert in _new_alerts(monitor, agent, transitions[agent], since, until, rejudged):
            send(alert)
    Monitor.objects.filter(pk=monitor.pk).update(seen_until=until)


@transaction.atomic
def catch_up(monitor: Monitor) -> None:
    """Check the results from while the monitor was off. Send only a regression that still lasts."""
    monitor = Monitor.objects.select_for_update().get(pk=monitor.pk)
    until, transitions = _latest_result(monitor), transitions_of(monitor)
    for agent in _agents_with_results(monitor, _EPOCH):
        since = transitions[agent][-1].created_at if transitions[agent] else _EPOCH
        alerts = list(_new_alerts(monitor, agent, transitions[agent], since, until))
        if lasting := open_regression(alerts):
            send(lasting)
    Monitor.objects.filter(pk=monitor.pk).update(seen_until=until)


def _agents_with_results(monitor: Monitor, since: datetime) -> set[str]:
    readings = readings_of(monitor.scenario_id, monitor.spec.system_name)
    return {monitor.agent_of(reading.system_name) for reading in readings if reading.at > since}


def _new_alerts(
    monitor: Monitor,
    agent: str,
    transitions: Sequence[Alert],
    since: datetime,
    until: datetime,
    rejudged: bool = False,
) -> Iterator[Alert]:
    """Create the alerts, reading by reading, so that how often it is checked changes nothing."""
    readings = [reading for reading in _history(monitor, agent, transitions) if reading.at <= until]
    old = [reading for reading in readings if reading.at <= since]
    watch = _watch_after(old, transitions, monitor.spec.least_drop)
    if rejudged and old and (turn := watch.review()):
        yield _alert(monitor, turn, old)
    for position in range(len(old), len(readings)):
        if turn := watch.take(readings[position].samples):
            yield _alert(monitor, turn, readings[: position + 1])


def _latest_result(monitor: Monitor) -> datetime:
    own = {"scenario": monitor.scenario_id}
    judged = Run.objects.filter(**own).aggregate(at=Max("judged_at"))["at"]
    ended = Experiment.objects.filter(**own).aggregate(at=Max("ended_at"))["at"]
    return max(filter(None, (judged, ended, monitor.seen_until)))


def _history(monitor: Monitor, agent: str, transitions: Sequence[Alert]) -> list[Reading]:
    """The agent's readings, always with those from before an open regression to compare with."""
    readings = readings_of(monitor.scenario_id, agent)
    if regression := open_regression(transitions):
        since = [reading for reading in readings if reading.at >= regression.began_at]
        readings = readings_of(monitor.scenario_id, agent, before=regression.began_at) + since
    start = max((t.began_at for t in transitions if t.kind == Alert.Kind.ACCEPTED), default=_EPOCH)
    return [r for r in readings if r.at >= start and monitor.agent_of(r.system_name) == agent]


def _watch_after(
    readings: Sequence[Reading], transitions: Sequence[Alert], least_drop: float
) -> RegressionDetector:
    """Rebuild the detector as it stood after these readings."""
    watch, regression = RegressionDetector(least_drop), open_regression(transitions)
    watch.measure = next((m for m in MEASURES if regression and m == regression.measure), None)
    for reading in readings:
        if regression and reading.at >= regression.began_at:
            watch.troubled.append(reading.samples)
        elif not was_in_regression(reading.at, transitions):
            watch.healthy.append(reading.samples)
    return watch


def message_of(turn: Turn, system_name: str) -> str:
    version = f" in {system_name}" if system_name else ""
    if (shift := turn.shift) is None:
        return f"The regression is closed: the latest results{version} cannot be compared with it."
    subject, unit = ("The mean score", "") if turn.measure == "score" else ("Task success", "%")
    before, after = f"{shift.before:.0f}{unit}", f"{shift.after:.0f}{unit}"
    change = {
        "fell": f"fell from {before} to {after}",
        "rose": f"is back up from {before} to {after}",
        "level": f"is {after} (usually {before})",
    }[turn.how]
    return f"{subject} {change}{version}, over {counted(shift.runs, 'run')} of the same profiles."


def _alert(monitor: Monitor, turn: Turn, readings: Sequence[Reading]) -> Alert:
    shift, latest = turn.shift, readings[-1]
    return Alert.objects.create(
        workspace_id=monitor.workspace_id,
        monitor=monitor,
        kind=_KINDS.get(turn.how, Alert.Kind.RECOVERY),
        agent=monitor.agent_of(latest.system_name),
        message=message_of(turn, latest.system_name),
        began_at=readings[-turn.readings :][0].at,
        measure=turn.measure,
        before=round(shift.before, 1) if shift else None,
        after=round(shift.after, 1) if shift else None,
        system_name=latest.system_name,
        link=latest.path,
    )


@transaction.atomic
def accept_regression(*, monitor: Monitor) -> None:
    """Close the open regressions, and take the lower results as the baseline. No alert is sent."""
    monitor = Monitor.objects.select_for_update().get(pk=monitor.pk)
    if not (regressions := open_regressions(monitor)):
        raise Conflict("This monitor is not in a regression, so there is nothing to accept.")
    message = f"The lower level was accepted as usual by {audit.actor()}."
    for regression in regressions:
        _close_regression(regression, Alert.Kind.ACCEPTED, message, regression.began_at)
    audit.record("accepted", monitor)


def restart_monitor(monitor: Monitor) -> None:
    """Close the open regressions of a monitor that now follows other system names."""
    message = "The regression is closed: the monitor now follows another system name."
    for regression in open_regressions(monitor):
        _close_regression(regression, Alert.Kind.CLOSED, message, timezone.now())
    if not monitor.archived:
        catch_up(monitor)


def _close_regression(
    regression: Alert, kind: Alert.Kind, message: str, began_at: datetime
) -> None:
    Alert.objects.create(
        workspace_id=regression.workspace_id,
        monitor_id=regression.monitor_id,
        agent=regression.agent,
        kind=kind,
        message=message,
        began_at=began_at,
    )
