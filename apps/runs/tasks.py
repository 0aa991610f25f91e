import time

from django.utils import timezone
from django_scopes import scopes_disabled

from apps.runs.models import Run, Status
from apps.runs.services import end_run, ended_a_while_ago, seal_run
from chaosstudio.celery import app
from chaosstudio.config import config

KEEP_EXPIRED_PLANS_S = 7 * 24 * 3600


@app.task(name="runs.sweep")
def sweep() -> None:
    """Expire old runs, and seal those that a dead process left unsealed."""
    now = timezone.now()
    with scopes_disabled():
        ids = Run.objects.values_list("pk", flat=True)
        for run_id in ids.filter(status=Status.ACTIVE, expires_at__lte=now):
            end_run(run_id, Status.EXPIRED)
        for run_id in ids.filter(ended_a_while_ago(), sealed_count=None, record_lost=False):
            seal_run(run_id)
    config().journal.prune(time.time() - KEEP_EXPIRED_PLANS_S)
