"""Asking for an export, and making it."""

import gzip
import io
import logging
import time
from collections.abc import Callable, Iterable

from django.db import DatabaseError, transaction
from django.http import FileResponse

from apps.base.errors import Conflict
from apps.base.leases import MOST_ATTEMPTS, claim
from apps.comparison.json_export import render_json
from apps.comparison.models import Export, ExportFailed, Format
from apps.comparison.packet import render_pdf
from apps.runs.models import BULKY, Run, Status
from apps.runs.records import rows_of
from chaosstudio.celery import wake

logger = logging.getLogger(__name__)

EXPORT_TASK = "comparison.export"
COURTESY_WAIT_S = 2.0
"""Most files are ready within this, and then the first request gets them."""

RENDERERS: dict[str, Callable[[Run], Iterable[bytes]]] = {
    Format.JSON: render_json,
    Format.PDF: render_pdf,
}


def fetch_export(*, run: Run, file_format: Format) -> Export | None:
    """The finished export, or None while a worker is still making it."""
    if run.status == Status.ACTIVE:
        raise Conflict("This run is still active. Complete or cancel it, then export it.")
    deadline = time.monotonic() + COURTESY_WAIT_S
    while (export := _request(Run.find(run.pk, *BULKY), file_format)) is None:
        if time.monotonic() > deadline:
            return None
        time.sleep(0.05)
    if export.status == Export.Status.FAILED:
        export.delete()
        raise ExportFailed(export.problem)
    return export


def _request(run: Run, file_format: Format) -> Export | None:
    if run.status == Status.SCORING or (run.sealed_count is None and not run.record_lost):
        return None
    export, is_new = Export.objects.get_or_create(
        workspace_id=run.workspace_id, run=run, format=file_format, version=_version(run)
    )
    if is_new:
        transaction.on_commit(lambda: wake(EXPORT_TASK, export.pk))
    return None if export.status == Export.Status.PENDING else export


def _version(run: Run) -> str:
    base = Run.objects.filter(pk__in=[run.base_run_id]).values_list("status", "revision").first()
    return f"{run.status} {run.revision} {rows_of(run).filter(ended=True).count()} {base}"


def download(export: Export) -> FileResponse:
    packed = io.BytesIO(export.gzipped or b"")
    return FileResponse(gzip.open(packed), as_attachment=True, filename=export.filename)


def make_export(*, export: Export) -> None:
    with claim(Export.objects.filter(pk=export.pk, status=Export.Status.PENDING)) as mine:
        if mine is None:
            return
        try:
            mine.update(status=Export.Status.READY, gzipped=_render(export))
        except ExportFailed as failure:
            mine.update(status=Export.Status.FAILED, problem=str(failure))
    outdated = Export.objects.filter(run=export.run_id, format=export.format)
    outdated.filter(created_at__lt=export.created_at).defer("gzipped").delete()


def _render(export: Export) -> bytes:
    if export.attempts >= MOST_ATTEMPTS:
        raise ExportFailed("Making this file was cut off several times. See the worker's log.")
    packed = io.BytesIO()
    try:
        with gzip.open(packed, "wb", compresslevel=3) as file:
            file.writelines(RENDERERS[export.format](export.run))
    except (DatabaseError, ExportFailed):
        raise
    except Exception as error:
        logger.exception("Exporting the run %s failed", export.run_id)
        raise ExportFailed("Making this file failed. See the worker's log.") from error
    return packed.getvalue()
