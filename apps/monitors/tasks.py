from django.utils import timezone
from django_scopes import scope, scopes_disabled

from apps.base.queueing import enqueue
from apps.monitors import alerting, rounds
from apps.monitors.models import Monitor
from apps.runs.models import BULKY, Run
from apps.workspaces.jobs import in_its_workspace
from chaosstudio.celery import app

LOOK = "monitors.look"


@app.task(name=LOOK)
def look(monitor_id: str) -> None:
    with in_its_workspace(Monitor, monitor_id) as monitor:
        if monitor and not monitor.archived:
            alerting.check_results(monitor)


@app.task(name="monitors.rejudged")
def rejudged(run_id: str) -> None:
    with in_its_workspace(Run, run_id, *BULKY) as run:
        if run:
            for monitor in Monitor.objects.filter(scenario=run.scenario_id, archived=False):
                if monitor.follows(run.system_name):
                    alerting.check_results(monitor, rejudged=True)


@app.task(name="monitors.sweep")
def sweep() -> None:
    with scopes_disabled():
        in_use = Monitor.objects.filter(archived=False, workspace__deleted_at=None)
        for pk in alerting.with_new_results(in_use).values_list("pk", flat=True):
            enqueue(LOOK, pk)
        due = list(in_use.filter(next_tick__lte=timezone.now()))
    for monitor in due:
        with scope(workspace=monitor.workspace_id):
            rounds.take_tick(monitor)
