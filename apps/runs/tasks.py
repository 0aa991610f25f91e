import time
from datetime import timedelta

from django.utils import timezone
from django_scopes import scopes_disabled

from apps.base.waking import wake
from apps.runs.models import Run, Status
from apps.runs.services import SCORE_TASK, end_run, seal_run
from apps.workspaces.fairness import next_in_line
from chaosstudio.celery import app
from chaosstudio.config import config

SETTLING = timedelta(seconds=2)
"""Anything that ended this recently is still in ordinary hands."""
KEEP_EXPIRED_PLANS_S = 7 * 24 * 3600


@app.task(name="runs.sweep")
def sweep() -> None:
    """Expire old runs, and finish what a dead process or a lost message left."""
    now = timezone.now()
    with scopes_disabled():
        ids = Run.objects.values_list("pk", flat=True)
        for run_id in ids.filter(status=Status.ACTIVE, expires_at__lte=now):
            end_run(run_id, Status.EXPIRED)
        for run_id in ids.filter(sealed_count=None, record_lost=False, ended_at__lt=now - SETTLING):
            seal_run(run_id)
        waiting = Run.objects.filter(status=Status.SCORING, ended_at__lt=now - SETTLING)
        for run_id in next_in_line(waiting):
            wake(SCORE_TASK, run_id)
    config().journal.prune(time.time() - KEEP_EXPIRED_PLANS_S)
