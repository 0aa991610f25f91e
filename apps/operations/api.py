from datetime import datetime
from uuid import UUID

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.errors import Forbidden
from apps.base.paging import Page, PageQuery, page_of
from apps.base.rest import query_as
from apps.workspaces import models
from apps.workspaces.access import WorkspaceView, operation
from chaosstudio.data.base_models import Record


class AuditEntry(Record):
    id: UUID
    created_at: datetime
    actor: str
    action: str
    subject_id: UUID
    subject: str
    detail: str


class AuditLog(WorkspaceView):
    @operation("list_audit_log", {200: Page[AuditEntry]}, query=PageQuery)
    def get(self, request: Request) -> Response:
        """Who changed what, newest first."""
        if not self.key.can_write:
            raise Forbidden("The audit log needs a read-write key.")
        rows, query = models.AuditEntry.objects.all(), query_as(PageQuery, request)
        return Response(page_of(rows, request, query, lambda row: AuditEntry(**vars(row))))


urlpatterns = [path("audit-log", AuditLog.as_view())]
