"""Read-only links to one run, for a reviewer with no account."""

import secrets
from collections.abc import Iterable
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone
from django_scopes import scopes_disabled

from apps.base.errors import Conflict, NotFound
from apps.comparison.models import ShareLink
from apps.judging.history import Change, history_of
from apps.runs import schemas
from apps.runs.models import Run, Status
from apps.workspaces import audit
from chaosstudio.config import config
from chaosstudio.net.secrets import digest

USUAL_DAYS, MOST_DAYS = 30, 90
ANONYMOUS = "a member"
"""Stands for a member's e-mail address, or the name of an API key."""


def share_run(*, run: Run, days: int = USUAL_DAYS) -> None:
    if run.status == Status.ACTIVE:
        raise Conflict("This run is still active. Complete it, then share it.")
    token = secrets.token_urlsafe(24)
    locked = config().vault.lock(token.encode())
    link = ShareLink(
        workspace_id=run.workspace_id,
        run=run,
        digest=digest(token),
        locked_token=locked,
        expires_at=timezone.now() + timedelta(days=days),
    )
    link.save()
    audit.record("created", link)


def revoke_link(*, link: ShareLink) -> None:
    audit.record("revoked", link)
    link.delete()


def live_links() -> QuerySet[ShareLink]:
    return ShareLink.objects.filter(expires_at__gt=timezone.now())


def delete_expired_links() -> None:
    with scopes_disabled():
        if (expired := ShareLink.objects.filter(expires_at__lte=timezone.now())).exists():
            expired.delete()


def find_link(token: str) -> ShareLink:
    with scopes_disabled():
        link = live_links().filter(digest=digest(token)).first()
    if link is None:
        raise NotFound("This link has expired, was revoked, or is mistyped. Ask for a new one.")
    return link


def without_names(events: Iterable[schemas.Event]) -> list[schemas.Event]:
    """The events, without who overrode their verdicts."""
    return [_without_a_name(event) for event in events]


def _without_a_name(event: schemas.Event) -> schemas.Event:
    if not (event.verdict and event.verdict.override):
        return event
    override = event.verdict.override.model_copy(update={"by": ANONYMOUS})
    verdict = event.verdict.model_copy(update={"override": override})
    return event.model_copy(update={"verdict": verdict})


def history_without_names(run: Run) -> list[Change]:
    history = history_of(run)
    for change in history:
        for override in change.overrides:
            override.by = ANONYMOUS
    return history
