from datetime import timedelta

from django.utils import timezone
from django_scopes import scopes_disabled

from apps.base.leases import unclaimed
from apps.comparison.exports import EXPORT_TASK, make_export
from apps.comparison.models import Export
from apps.workspaces.background import in_its_workspace
from chaosstudio.celery import app, wake

KEEP = timedelta(days=1)
"""An export can always be made again, so it is only a cache."""


@app.task(name=EXPORT_TASK)
def export(export_id: str) -> None:
    with in_its_workspace(Export, export_id, "gzipped") as row:
        if row:
            make_export(export=row)


@app.task(name="comparison.sweep")
def sweep() -> None:
    with scopes_disabled():
        pending = unclaimed(Export.objects.filter(status=Export.Status.PENDING))
        for export_id in pending.values_list("pk", flat=True):
            wake(EXPORT_TASK, export_id)
        old = Export.objects.filter(created_at__lt=timezone.now() - KEEP)
        if old.exists():
            old.defer("gzipped").delete()
