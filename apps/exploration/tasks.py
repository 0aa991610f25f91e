from datetime import timedelta

from django.utils import timezone
from django_scopes import scopes_disabled

from apps.base.waking import wake
from apps.comparison.documents import make_document, sweep_documents
from apps.exploration import served, services
from apps.exploration.models import Exploration, GapReport
from apps.exploration.packet import render_report
from apps.workspaces.background import with_row_aside
from apps.workspaces.fairness import next_in_line
from chaosstudio.celery import app
from chaosstudio.config import config
from chaosstudio.engine.search.report import SearchState


@app.task(name=services.TASK)
def play(exploration_id: str) -> None:
    with_row_aside(Exploration, exploration_id, served.play)


@app.task(name=GapReport.task)
def report(report_id: str) -> None:
    make_document(GapReport, report_id, lambda row: [render_report(row.exploration)])


@app.task(name="exploration.sweep")
def sweep() -> None:
    sweep_documents(GapReport)
    long_ago = timezone.now() - timedelta(seconds=config().limits.max_run_seconds)
    with scopes_disabled():
        running = Exploration.objects.filter(state=SearchState.RUNNING, workspace__deleted_at=None)
        for pk in next_in_line(running.exclude(monitor=None)):
            wake(services.TASK, pk)
        if (deserted := running.filter(monitor=None, saved_at__lt=long_ago)).exists():
            deserted.update(state=SearchState.STOPPED, problem="The runner never finished it.")
