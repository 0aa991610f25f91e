"""Files that a worker makes on request, such as PDFs."""

import gzip
import io
import logging
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import TypeVar
from uuid import UUID

from django.db import DatabaseError
from django.db.models import Q, QuerySet
from django.http import FileResponse

from apps.base.queueing import enqueue, poll_briefly
from apps.comparison.models import Document, ExportFailed
from apps.workspaces.jobs import Job
from chaosstudio.data.jsondata import Json

logger = logging.getLogger(__name__)

D = TypeVar("D", bound=Document)


def fetch_document(model: type[D], workspace: UUID, get_fields: Callable[[], Json]) -> D | None:
    """Return the finished file, or None while a worker is making it.

    `get_fields` returns the fields that identify the file, or None while its subject is still
    changing. Raises ExportFailed if the file could not be made.
    """

    def finished() -> D | None:
        if (fields := get_fields()) is None:
            return None
        document, is_new = model.objects.get_or_create(workspace_id=workspace, **fields)
        if is_new:
            enqueue(model.task, document.pk)
        return None if document.status == Document.Status.PENDING else document

    document = poll_briefly(finished)
    if document and document.status == Document.Status.FAILED:
        document.delete()
        raise ExportFailed(document.problem)
    return document


def download(document: Document) -> FileResponse:
    packed = io.BytesIO(document.gzipped or b"")
    return FileResponse(gzip.open(packed), as_attachment=True, filename=document.filename)


def document_job(model: type[D], render: Callable[[D], Iterable[bytes]]) -> Job[D]:
    """The job that renders documents of this model, and stores them compressed."""

    def fail(held: QuerySet[D], problem: str) -> None:
        held.update(status=Document.Status.FAILED, problem=problem)

    def run(document: D, held: QuerySet[D]) -> None:
        packed = io.BytesIO()
        try:
            with gzip.open(packed, "wb", compresslevel=3) as file:
                file.writelines(render(document))
        except DatabaseError:
            raise
        except ExportFailed as failure:
            fail(held, str(failure))
        except Exception:
            logger.exception("Making %s failed", document.filename)
            fail(held, "Making this file failed. See the worker's log.")
        else:
            held.update(status=Document.Status.READY, gzipped=packed.getvalue())

    return Job(
        model.task,
        model,
        pending=lambda: Q(status=Document.Status.PENDING),
        run=run,
        give_up=lambda document, held: fail(
            held, "Making this file was cut off several times. See the worker's log."
        ),
        deferred=("gzipped",),
        keep_for=timedelta(days=1),  # A file can always be made again.
    )
