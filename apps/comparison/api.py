from uuid import UUID

from django.http import HttpResponseBase
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.comparison.documents import download
from apps.comparison.exports import RunExport, fetch_export
from apps.comparison.models import Document, Format
from apps.runs.models import BULKY, Run
from apps.workspaces.access import WorkspaceView, operation
from chaosstudio.data.base_models import Record


class Pending(Record):
    message: str = "The file is being made. Ask again after `Retry-After` seconds."


def file_or_pending(file: Document | None) -> HttpResponseBase:
    return download(file) if file else Response(Pending(), 202, headers={"Retry-After": "1"})


def _export(pk: UUID, file_format: Format) -> HttpResponseBase:
    return file_or_pending(fetch_export(run=Run.find(pk, *BULKY), file_format=file_format))


class JsonExport(WorkspaceView):
    @operation("export_json", {200: RunExport, 202: Pending})
    def get(self, request: Request, pk: UUID) -> HttpResponseBase:
        return _export(pk, Format.JSON)


class PdfExport(WorkspaceView):
    @operation("export_pdf", {(200, "application/pdf"): bytes, 202: Pending})
    def get(self, request: Request, pk: UUID) -> HttpResponseBase:
        """The review packet."""
        return _export(pk, Format.PDF)


urlpatterns = [
    path("runs/<uuid:pk>/export.json", JsonExport.as_view()),
    path("runs/<uuid:pk>/export.pdf", PdfExport.as_view()),
]
