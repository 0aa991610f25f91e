"""Telling once that a monitor's error budget is spent, and once that it is back."""

from datetime import timedelta

from django.db.models import Exists, OuterRef
from django.utils import timezone

from apps.experiments.models import Trial
from apps.monitors.deliveries import send
from apps.monitors.models import Alert, Monitor
from apps.monitors.readings import Followed
from apps.monitors.status import budget_of, totals_by_monitor
from apps.runs.models import Run
from chaosstudio.monitoring.quality import Budget, Quality

_KINDS = (Alert.Kind.BUDGET_SPENT, Alert.Kind.BUDGET_RESTORED)


def check_budget(monitor: Monitor) -> None:
    budget = budget_of(monitor, totals_by_monitor([monitor])[monitor.pk])
    told = Alert.objects.filter(monitor=monitor, kind__in=_KINDS).order_by("created_at")
    was_spent = told.values_list("kind", flat=True).last() == Alert.Kind.BUDGET_SPENT
    counts = budget.describe(monitor.spec.objectives.window_days)
    if was_spent and budget.is_restored:
        message = f"The error budget is back, with {budget.left:.0%} left. {counts}"
        send(monitor.new_alert(Alert.Kind.BUDGET_RESTORED, message))
    elif not was_spent and budget.met is False and (run := _run_to_blame(monitor, budget)):
        message, link = f"The error budget is spent. {counts}", run.get_absolute_url()
        fields = {"system_name": run.system_name, "link": link}
        send(monitor.new_alert(Alert.Kind.BUDGET_SPENT, message, **fields))


def _run_to_blame(monitor: Monitor, budget: Budget) -> Run | None:
    """Return the latest bad run that no `failing` alert tells of.

    None if a base run that stopped its experiment came after it, and such runs spent the budget.
    """
    since = timezone.now() - timedelta(monitor.spec.objectives.window_days)
    runs = Followed(monitor.scenario_id, monitor.spec.system_name).counted_runs()
    stopped = Trial.objects.filter(run=OuterRef("pk"), profile_name="", trial=1, run__solved=False)
    bad = runs.exclude(quality=Quality.GOOD).annotate(is_told=Exists(stopped))
    recent = bad.filter(judged_at__gte=since).only("system_name").order_by("judged_at")
    untold = recent.filter(is_told=False)
    if (latest := recent.last()) and latest.is_told and untold.count() <= budget.allowed:
        return None
    return untold.last()
