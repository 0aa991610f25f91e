"""Telling once that an agent cannot be tested, and once that it can again.

Either a monitor's own round stopped short, or the base run of another experiment failed. The first
is remembered by the rounds, and the second by its alerts, which have the measure BASE_RUN.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from uuid import UUID

from django.db.models import Window
from django.db.models.functions import RowNumber

from apps.monitors.deliveries import send
from apps.monitors.models import Alert, Monitor, Round
from apps.monitors.readings import Reading

BASE_RUN = "base_run"


def tell_of_round(monitor: Monitor, problem: str, link: str = "") -> None:
    """Alert if this round has a problem and the last had none, or the other way round."""
    if bool(problem) == bool(Round.last_problems([monitor])):
        return
    mended = "The studio could run the agent again, and its experiment ran to the end."
    alert = monitor.new_alert(
        Alert.Kind.FAILING if problem else Alert.Kind.WORKING,
        f"The studio could not run the agent. {problem}" if problem else mended,
        system_name=monitor.spec.system_name,
        link=link,
    )
    send(alert)


def failed_base_runs(monitors: Sequence[Monitor]) -> defaultdict[UUID, list[Alert]]:
    """Return each monitor's alerts about base runs that have not passed since."""
    alerts = Alert.objects.filter(monitor__in=monitors, measure=BASE_RUN)
    place = Window(RowNumber(), partition_by=("monitor", "agent"), order_by="-created_at")
    found = defaultdict[UUID, list[Alert]](list)
    for alert in alerts.annotate(place=place).filter(place=1).order_by("created_at"):
        if alert.kind == Alert.Kind.FAILING:
            found[alert.monitor_id].append(alert)
    return found


def with_a_base_run(monitor: Monitor, readings: Sequence[Reading]) -> list[Reading]:
    """Return the experiments among these, apart from the failures that a round tells of."""
    rounds = Round.objects.filter(monitor=monitor, experiment__in=[one.id for one in readings])
    own = set(rounds.values_list("experiment", flat=True))
    return [r for r in readings if r.is_experiment and not (r.why_untested and r.id in own)]


def base_run_alerts(
    monitor: Monitor, agent: str, experiments: Iterable[Reading]
) -> Iterator[Alert]:
    """Create an alert each time that the agent's base run starts to fail, or passes again."""
    is_failing = any(alert.agent == agent for alert in failed_base_runs([monitor])[monitor.pk])
    for reading in experiments:
        if bool(reading.why_untested) == is_failing:
            continue
        is_failing, name = not is_failing, reading.system_name
        subject = name or "The agent"
        failed = f"{subject} could not be tested. {reading.why_untested}"
        yield monitor.new_alert(
            Alert.Kind.FAILING if is_failing else Alert.Kind.WORKING,
            failed if is_failing else f"{subject} passes its base run again.",
            agent=agent,
            measure=BASE_RUN,
            began_at=reading.at,
            system_name=name,
            link=reading.path,
        )
