from datetime import datetime
from uuid import UUID

from apps.base.errors import Forbidden
from apps.base.paging import Page, PageQuery, page_of
from apps.workspaces import models
from apps.workspaces.access import ApiRequest, route
from chaosstudio.data.base_models import Record


class AuditEntry(Record):
    id: UUID
    created_at: datetime
    actor: str
    action: str
    subject_id: UUID
    subject: str
    detail: str


@route("GET audit-log")
def list_audit_log(request: ApiRequest, query: PageQuery) -> Page[AuditEntry]:
    """Who changed what, newest first."""
    if not request.key.can_write:
        raise Forbidden("The audit log needs a read-write key.")
    rows = models.AuditEntry.objects.all()
    return page_of(rows, request, query, lambda row: AuditEntry(**vars(row)))
