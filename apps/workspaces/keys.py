"""API keys."""

import secrets
from datetime import timedelta

from django.utils import timezone
from django_scopes import scopes_disabled

from apps.workspaces import audit
from apps.workspaces.models import ApiKey, User, Workspace
from chaosstudio.net.secrets import digest

KEY_PREFIX = "cs_"
LAST_USE_PRECISION = timedelta(minutes=1)
"""A key's last use is saved only this often, or every request would be a write."""


def create_api_key(
    *,
    workspace: Workspace,
    name: str,
    can_write: bool = True,
    life: timedelta | None = None,
    created_by: User | None = None,
) -> str:
    """Create a key and return it. Only its hash is stored, so it cannot be shown again."""
    key = KEY_PREFIX + secrets.token_urlsafe(32)
    row = ApiKey(
        workspace=workspace,
        name=name,
        hint=key[:9],
        digest=digest(key),
        can_write=can_write,
        created_by=created_by,
        expires_at=timezone.now() + life if life else None,
    )
    row.save()
    audit.record("created", row, "read and write" if can_write else "read only")
    return key


def revoke_api_key(*, key: ApiKey) -> None:
    if ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit.record("revoked", key)


def find_api_key(key: str) -> ApiKey | None:
    with scopes_disabled():
        return ApiKey.objects.select_related("workspace").filter(digest=digest(key)).first()


def record_use(key: ApiKey) -> None:
    now = timezone.now()
    if key.last_used_at is None or now - key.last_used_at > LAST_USE_PRECISION:
        key.last_used_at = now
        key.save(update_fields=["last_used_at"])
