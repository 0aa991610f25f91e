from django.utils import timezone
from django_scopes import scope, scopes_disabled

from apps.base.waking import wake
from apps.monitors import deliveries, rounds, watching
from apps.monitors.models import Delivery, Monitor, Round
from apps.runs.models import BULKY, Run
from apps.workspaces.background import in_its_workspace, with_row_aside
from apps.workspaces.fairness import next_in_line
from chaosstudio.celery import app

LOOK = "monitors.look"


@app.task(name=LOOK)
def look(monitor_id: str) -> None:
    with in_its_workspace(Monitor, monitor_id) as monitor:
        if monitor and not monitor.archived:
            watching.look(monitor)


@app.task(name="monitors.rejudged")
def rejudged(run_id: str) -> None:
    with in_its_workspace(Run, run_id, *BULKY) as run:
        if run:
            for monitor in Monitor.objects.filter(scenario=run.scenario_id, archived=False):
                if watching.open_regressions(monitor):
                    watching.look(monitor, rejudged=True)


@app.task(name=deliveries.TASK)
def deliver(delivery_id: str) -> None:
    with_row_aside(Delivery, delivery_id, deliveries.deliver)


@app.task(name=rounds.TASK)
def play(round_id: str) -> None:
    with_row_aside(Round, round_id, rounds.play)


@app.task(name="monitors.sweep")
def sweep() -> None:
    with scopes_disabled():
        in_use = Monitor.objects.filter(archived=False, workspace__deleted_at=None)
        waiting = {
            LOOK: watching.with_news(in_use).values_list("pk", flat=True),
            deliveries.TASK: next_in_line(deliveries.due()),
            rounds.TASK: next_in_line(Round.objects.filter(is_running=True)),
        }
        for task, ids in waiting.items():
            for pk in ids:
                wake(task, pk)
        due = list(in_use.filter(next_tick__lte=timezone.now()))
    for monitor in due:
        with scope(workspace=monitor.workspace_id):
            rounds.take_tick(monitor)
