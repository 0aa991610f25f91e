"""The audit log. A service calls `record`, and the page or API view has named the actor."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from apps.workspaces.models import AuditEntry, Owned, Workspace
from chaosstudio.data.wording import shortened, storable

logger = logging.getLogger(__name__)

_actor = ContextVar("actor", default="the studio or its command line")


@contextmanager
def acting_as(name: str) -> Iterator[None]:
    token = _actor.set(name)
    try:
        yield
    finally:
        _actor.reset(token)


def actor() -> str:
    return _actor.get()


def record(action: str, subject: Owned | Workspace, detail: str = "") -> None:
    entry = AuditEntry(
        workspace_id=subject.workspace_id if isinstance(subject, Owned) else subject.pk,
        actor=actor(),
        action=f"{str(subject._meta.verbose_name).lower().replace(' ', '_')}.{action}",
        subject_id=subject.pk,
        subject=shortened(storable(str(subject)), 300),
        detail=shortened(storable(detail), 1000),
    )
    entry.save(force_insert=True)
    logger.info(entry.action, extra={"workspace": str(entry.workspace_id), "id": str(subject.pk)})


def changed_fields(before: object, after: object) -> str:
    return ", ".join(name for name, value in vars(before).items() if value != getattr(after, name))
