from django.http import HttpResponseBase
from rest_framework.response import Response

from apps.comparison.documents import download
from apps.comparison.exports import RunExport, fetch_export
from apps.comparison.models import Document, Format
from apps.runs.models import SlimRun
from apps.workspaces.access import route
from chaosstudio.data.base_models import Record


class Pending(Record):
    message: str = "The file is being made. Ask again after `Retry-After` seconds."


PDF_OR_PENDING = {(200, "application/pdf"): bytes, 202: Pending}


def file_or_pending(file: Document | None) -> HttpResponseBase:
    return download(file) if file else Response(Pending(), 202, headers={"Retry-After": "1"})


@route("GET runs/<uuid:pk>/export.json", responses={200: RunExport, 202: Pending})
def export_json(run: SlimRun) -> HttpResponseBase:
    return file_or_pending(fetch_export(run=run, file_format=Format.JSON))


@route("GET runs/<uuid:pk>/export.pdf", responses=PDF_OR_PENDING)
def export_pdf(run: SlimRun) -> HttpResponseBase:
    """The review packet."""
    return file_or_pending(fetch_export(run=run, file_format=Format.PDF))
