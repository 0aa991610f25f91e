"""Read-only links to one run, for a reviewer with no account."""

import secrets
from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone
from django_scopes import scopes_disabled

from apps.base.errors import Conflict, NotFound
from apps.comparison.models import ShareLink
from apps.judging.history import HistoryEntry, history_of, judged_events
from apps.judging.models import Judgement
from apps.runs import schemas
from apps.runs.models import Event, Run, Status
from apps.workspaces import audit
from chaosstudio.config import config
from chaosstudio.net.secrets import digest

DEFAULT_DAYS, MAX_DAYS = 30, 90
ANONYMOUS = "a member"
"""Shown in place of a member's e-mail address, or the name of an API key."""


def share_run(*, run: Run, days: int = DEFAULT_DAYS) -> None:
    if run.status == Status.ACTIVE:
        raise Conflict("This run is still active. Complete it, then share it.")
    token = secrets.token_urlsafe(24)
    link = ShareLink(
        workspace_id=run.workspace_id,
        run=run,
        digest=digest(token),
        locked_token=config().vault.lock(token.encode()),
        expires_at=timezone.now() + timedelta(days=days),
    )
    link.save()
    audit.record("created", link)


def revoke_link(*, link: ShareLink) -> None:
    audit.record("revoked", link)
    link.delete()


def unexpired_links() -> QuerySet[ShareLink]:
    return ShareLink.objects.filter(expires_at__gt=timezone.now())


def delete_expired_links() -> None:
    with scopes_disabled():
        if (expired := ShareLink.objects.filter(expires_at__lte=timezone.now())).exists():
            expired.delete()


def find_link(token: str) -> ShareLink:
    with scopes_disabled():
        link = unexpired_links().filter(digest=digest(token)).first()
    if link is None:
        raise NotFound("This link has expired, was revoked, or is mistyped. Ask for a new one.")
    return link


def visible_events(run: Run, rows: QuerySet[Event], *, is_shared: bool) -> Iterator[schemas.Event]:
    """The events with their verdicts. A share link does not show who overrode one."""
    for event in judged_events(run, rows):
        if is_shared and event.verdict and event.verdict.override:
            override = event.verdict.override.model_copy(update={"by": ANONYMOUS})
            verdict = event.verdict.model_copy(update={"override": override})
            event = event.model_copy(update={"verdict": verdict})
        yield event


def visible_history(
    run: Run, judgements: Iterable[Judgement], *, is_shared: bool
) -> list[HistoryEntry]:
    """A part of the run's history. A share link does not show who made an override."""
    history = history_of(run, judgements)
    if is_shared:
        for entry in history:
            for override in entry.overrides:
                override.by = ANONYMOUS
    return history
