"""Asking for a file, and making it in a worker."""

import gzip
import io
import logging
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import TypeVar

from django.db import DatabaseError, transaction
from django.http import FileResponse
from django.utils import timezone
from django_scopes import scopes_disabled

from apps.base.leases import MOST_ATTEMPTS
from apps.base.waking import briefly_await, wake
from apps.comparison.models import Document, ExportFailed
from apps.workspaces.background import in_its_workspace
from apps.workspaces.fairness import claim_in_turn, next_in_line

logger = logging.getLogger(__name__)

KEEP = timedelta(days=1)
"""A file can always be made again, so it is only a cache."""

D = TypeVar("D", bound=Document)


def fetch_document(model: type[D], wanted: Callable[[], dict[str, object] | None]) -> D | None:
    """The finished file, or None for now. `wanted` gives its fields once they are settled."""
    document = briefly_await(lambda: _request(model, wanted()))
    if document and document.status == Document.Status.FAILED:
        document.delete()
        raise ExportFailed(document.problem)
    return document


def _request(model: type[D], fields: dict[str, object] | None) -> D | None:
    if fields is None:
        return None
    document, is_new = model.objects.get_or_create(defaults={}, **fields)
    if is_new:
        transaction.on_commit(lambda: wake(model.task, document.pk))
    return None if document.status == Document.Status.PENDING else document


def download(document: Document) -> FileResponse:
    packed = io.BytesIO(document.gzipped or b"")
    return FileResponse(gzip.open(packed), as_attachment=True, filename=document.filename)


def make_document(model: type[D], pk: str, render: Callable[[D], Iterable[bytes]]) -> None:
    with in_its_workspace(model, pk, "gzipped") as document:
        if document is None:
            return
        pending = model.objects.filter(status=Document.Status.PENDING)
        with claim_in_turn(pending, document, lambda workspace: 1) as mine:
            if mine is None:
                return
            try:
                mine.update(status=Document.Status.READY, gzipped=_packed(document, render))
            except ExportFailed as failure:
                mine.update(status=Document.Status.FAILED, problem=str(failure))
        for waiting in next_in_line(pending):
            wake(model.task, waiting)


def _packed(document: D, render: Callable[[D], Iterable[bytes]]) -> bytes:
    if document.attempts >= MOST_ATTEMPTS:
        raise ExportFailed("Making this file was cut off several times. See the worker's log.")
    packed = io.BytesIO()
    try:
        with gzip.open(packed, "wb", compresslevel=3) as file:
            file.writelines(render(document))
    except (DatabaseError, ExportFailed):
        raise
    except Exception as error:
        logger.exception("Making %s failed", document.filename)
        raise ExportFailed("Making this file failed. See the worker's log.") from error
    return packed.getvalue()


def sweep_documents(model: type[D]) -> None:
    with scopes_disabled():
        for pk in next_in_line(model.objects.filter(status=Document.Status.PENDING)):
            wake(model.task, pk)
        old = model.objects.filter(created_at__lt=timezone.now() - KEEP)
        if old.exists():
            old.defer("gzipped").delete()
