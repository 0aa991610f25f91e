"""Read-only links to one run, for a reviewer with no account."""

import secrets

from django_scopes import scopes_disabled

from apps.base.errors import Conflict, NotFound
from apps.comparison.models import ShareLink
from apps.runs.models import Run, Status
from apps.workspaces import audit
from chaosstudio.config import config
from chaosstudio.net.secrets import digest


def share_run(*, run: Run) -> None:
    if run.status == Status.ACTIVE:
        raise Conflict("This run is still active. Complete it, then share it.")
    token = secrets.token_urlsafe(24)
    locked = config().vault.lock(token.encode())
    link = ShareLink(
        workspace_id=run.workspace_id, run=run, digest=digest(token), locked_token=locked
    )
    link.save()
    audit.record("created", link)


def revoke_link(*, link: ShareLink) -> None:
    audit.record("revoked", link)
    link.delete()


def find_link(token: str) -> ShareLink:
    with scopes_disabled():
        link = ShareLink.objects.filter(digest=digest(token)).first()
    if link is None:
        raise NotFound("This link was revoked, or is mistyped. Ask whoever sent it for a new one.")
    return link
