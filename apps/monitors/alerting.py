"""Checking a monitor's new results, and raising an alert on a regression or a recovery.

A transition is an alert that opens or closes a regression. An agent's transitions and readings are
all the state there is: each check rebuilds the detector from them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, Max, OuterRef, Q, QuerySet, Window
from django.db.models.functions import RowNumber

from apps.base.errors import Conflict
from apps.base.templatetags.studio import percent, points
from apps.experiments.models import Experiment
from apps.monitors.budgets import check_budget
from apps.monitors.deliveries import send
from apps.monitors.failures import BASE_RUN, base_run_alerts, failed_base_runs, with_a_base_run
from apps.monitors.models import Alert, Monitor
from apps.monitors.readings import Followed, Reading
from apps.runs.models import Run
from apps.workspaces import audit
from chaosstudio.data.wording import counted
from chaosstudio.monitoring.figures import MEASURES
from chaosstudio.monitoring.regression import RegressionDetector, Turn

MAX_TRANSITIONS = 100
_EPOCH = datetime.fromtimestamp(0, UTC)
_KINDS = {"fell": Alert.Kind.REGRESSION, "moved_on": Alert.Kind.CLOSED}
_TRANSITIONS = (*_KINDS.values(), Alert.Kind.RECOVERY, Alert.Kind.ACCEPTED)
_RESTATED = "Runs were judged again since this was sent, and these are their figures now."
Transitions = defaultdict[str, list[Alert]]


def with_new_results(monitors: QuerySet[Monitor]) -> QuerySet[Monitor]:
    """The monitors whose scenario has results that they have not checked."""
    own, since = {"scenario": OuterRef("scenario")}, OuterRef("seen_until")
    return monitors.filter(archived=False).filter(
        Exists(Run.objects.filter(**own, judged_at__gt=since))
        | Exists(Experiment.objects.filter(**own, ended_at__gt=since))
    )


def transitions_of(monitor: Monitor) -> Transitions:
    return _transitions_by_monitor([monitor], MAX_TRANSITIONS)[monitor.pk]


def _transitions_by_monitor(monitors: Sequence[Monitor], most: int) -> dict[UUID, Transitions]:
    """The latest transitions of each agent of each monitor, oldest first."""
    alerts = Alert.objects.filter(monitor__in=monitors, kind__in=_TRANSITIONS)
    transitions = alerts.exclude(measure=BASE_RUN)
    place = Window(RowNumber(), partition_by=("monitor", "agent"), order_by="-created_at")
    found = {monitor.pk: Transitions(list) for monitor in monitors}
    latest = transitions.annotate(place=place).filter(place__lte=most)
    for turn in latest.order_by("created_at"):
        found[turn.monitor_id][turn.agent].append(turn)
    return found


def open_regressions(monitor: Monitor) -> list[Alert]:
    return regressions_by_monitor([monitor])[monitor.pk]


def regressions_by_monitor(monitors: Sequence[Monitor]) -> dict[UUID, list[Alert]]:
    """Each monitor's open regressions."""
    return {
        pk: list(filter(None, map(open_regression, by_agent.values())))
        for pk, by_agent in _transitions_by_monitor(monitors, 1).items()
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
    agents = _agents_with_results(monitor, since) | regressed
    for agent in agents:
        readings = _history(monitor, agent, transitions[agent], until)
        new = with_a_base_run(monitor, [reading for reading in readings if reading.at > since])
        for alert in base_run_alerts(monitor, agent, new):
            send(alert)
        for alert in _new_alerts(monitor, readings, transitions[agent], since, rejudged):
            send(alert)
    if agents or rejudged:
        check_budget(monitor)
    Monitor.objects.filter(pk=monitor.pk).update(seen_until=until)


@transaction.atomic
def catch_up(monitor: Monitor) -> None:
    """Check the results from while the monitor was off. Send only what is still so."""
    monitor = Monitor.objects.select_for_update().get(pk=monitor.pk)
    until, transitions = _latest_result(monitor), transitions_of(monitor)
    for agent in _agents_with_results(monitor, _EPOCH):
        since = transitions[agent][-1].created_at if transitions[agent] else _EPOCH
        readings = _history(monitor, agent, transitions[agent], until)
        for alert in base_run_alerts(monitor, agent, with_a_base_run(monitor, readings)[-1:]):
            send(alert)
        alerts = list(_new_alerts(monitor, readings, transitions[agent], since))
        if lasting := open_regression(alerts):
            send(lasting)
    check_budget(monitor)
    Monitor.objects.filter(pk=monitor.pk).update(seen_until=until)


def _agents_with_results(monitor: Monitor, since: datetime) -> set[str]:
    followed = Followed(monitor.scenario_id, monitor.spec.system_name)
    return set(map(monitor.agent_of, followed.system_names(Q(at__gt=since))))


def comparable(readings: Sequence[Reading]) -> list[Reading]:
    """Return the readings that can show a regression. A failed base run has its own alert."""
    return [reading for reading in readings if reading.results and not reading.base_failure]


def _new_alerts(
    monitor: Monitor,
    readings: Sequence[Reading],
    transitions: Sequence[Alert],
    since: datetime,
    rejudged: bool = False,
) -> Iterator[Alert]:
    """Create the alerts, reading by reading, so that how often it is checked changes nothing."""
    readings = comparable(readings)
    old = [reading for reading in readings if reading.at <= since]
    watch = _watch_after(old, transitions, monitor.spec.least_drop)
    if rejudged and old and (turn := watch.review()):
        yield _alert(monitor, turn, old)
    elif rejudged and (regression := open_regression(transitions)):
        _restate(regression, watch, [one for one in old if one.at >= regression.began_at])
    for position in range(len(old), len(readings)):
        if turn := watch.take(readings[position].samples):
            yield _alert(monitor, turn, readings[: position + 1])


def _restate(regression: Alert, watch: RegressionDetector, troubled: Sequence[Reading]) -> None:
    """Bring an open regression's figures up to date with the verdicts, since pages quote them."""
    told = next((n for n, one in enumerate(troubled, 1) if one.path == regression.link), 0)
    if not told or not (turn := watch.fall_in(told) or watch.fall_in(len(troubled))):
        return
    change, latest = turn.change, troubled[turn.readings - 1]
    if change and (change.before, change.after) != (regression.before, regression.after):
        Alert.objects.filter(pk=regression.pk).update(
            message=f"{message_of(turn, latest)} {_RESTATED}",
            before=change.before,
            after=change.after,
            system_name=latest.system_name,
            link=latest.path,
        )


def _latest_result(monitor: Monitor) -> datetime:
    own = {"scenario": monitor.scenario_id}
    judged = Run.objects.filter(**own).aggregate(at=Max("judged_at"))["at"]
    ended = Experiment.objects.filter(**own).aggregate(at=Max("ended_at"))["at"]
    return max(filter(None, (judged, ended, monitor.seen_until)))


def _history(
    monitor: Monitor, agent: str, transitions: Sequence[Alert], until: datetime
) -> list[Reading]:
    """The agent's readings, always with those from before an open regression to compare with."""
    followed = Followed(monitor.scenario_id, agent)
    if not monitor.spec.system_name:  # By name, or other agents' results could crowd its own out.
        names = [name for name in followed.system_names() if monitor.agent_of(name) == agent]
        followed = Followed(monitor.scenario_id, names=names)
    start = max((t.began_at for t in transitions if t.kind == Alert.Kind.ACCEPTED), default=_EPOCH)
    if regression := open_regression(transitions):
        usual = followed.readings(Q(at__gte=start, at__lt=regression.began_at))
        return usual + followed.readings(Q(at__gte=regression.began_at, at__lte=until))
    return followed.readings(Q(at__gte=start, at__lte=until))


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


def message_of(turn: Turn, latest: Reading) -> str:
    """Describe the turn. If it is not all about the latest result, give that one's figure too."""
    version = f" in {latest.system_name}" if latest.system_name else ""
    if (change := turn.change) is None:
        return f"The regression is closed: the latest results{version} cannot be compared with it."
    if turn.measure == "score":
        subject, own = "The score", latest.score is not None and points(latest.score)
        before, after = points(change.before), points(change.after)
    else:
        share = latest.figures.task_success
        subject, own = "Task success", share is not None and percent(share)
        before, after = (percent(round(value / 100, 3)) for value in (change.before, change.after))
    went = {
        "fell": f"fell from {before} to {after}",
        "rose": f"is back up from {before} to {after}",
        "level": f"is {after} (usually {before})",
    }[turn.how]
    runs = f"{counted(change.runs, 'run')} of the same profiles"
    if latest.is_experiment and turn.readings > 1:
        runs += f" in its latest {turn.readings} results"
    message = f"{subject} {went}{version}, over {runs}."
    if own and own != after:
        whole = "experiment as a whole" if latest.is_experiment else "run"
        return f"{message} The latest {whole} has {own}."
    return message


def _alert(monitor: Monitor, turn: Turn, readings: Sequence[Reading]) -> Alert:
    change, latest = turn.change, readings[-1]
    return monitor.new_alert(
        _KINDS.get(turn.how, Alert.Kind.RECOVERY),
        message_of(turn, latest),
        agent=monitor.agent_of(latest.system_name),
        began_at=readings[-turn.readings :][0].at,
        measure=turn.measure,
        before=change and change.before,
        after=change and change.after,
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
        fields = {"agent": regression.agent, "began_at": regression.began_at}
        monitor.new_alert(Alert.Kind.ACCEPTED, message, **fields)
    audit.record("accepted", monitor)


def restart_monitor(monitor: Monitor) -> None:
    """Close the open regressions and failures of a monitor that now follows other system names."""
    why = "is closed: the monitor now follows another system name."
    for regression in open_regressions(monitor):
        monitor.new_alert(Alert.Kind.CLOSED, f"The regression {why}", agent=regression.agent)
    for failure in failed_base_runs([monitor])[monitor.pk]:
        message = f"The base run's failure {why}"
        monitor.new_alert(Alert.Kind.CLOSED, message, agent=failure.agent, measure=BASE_RUN)
    if not monitor.archived:
        catch_up(monitor)
