"""The operator, who runs the command line: their workspaces, and links that sign them in."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.workspaces.members import join
from apps.workspaces.models import Role, SignInLink, User, Workspace
from chaosstudio.config import config
from chaosstudio.net.secrets import digest

OPERATOR_EMAIL = "operator@localhost"
DEFAULT_WORKSPACE = "default"
LINK_LIFETIME = timedelta(hours=1)


def operator() -> User:
    user, is_new = User.objects.get_or_create(is_operator=True, defaults={"email": OPERATOR_EMAIL})
    if is_new:
        user.set_unusable_password()
        user.save()
    return user


@transaction.atomic
def workspace_named(name: str) -> Workspace:
    """Return the workspace that the command line knows by this name, creating it if need be."""
    workspace, is_new = Workspace.objects.get_or_create(handle=name, defaults={"name": name})
    if is_new:
        join(workspace=workspace, user=operator(), role=Role.OWNER)
    return workspace


def new_sign_in_link() -> str:
    if not Workspace.objects.exclude(handle="").exists():
        workspace_named(DEFAULT_WORKSPACE)
    token = secrets.token_urlsafe(24)
    SignInLink.objects.filter(expires_at__lte=timezone.now()).delete()
    SignInLink.objects.create(digest=digest(token), expires_at=timezone.now() + LINK_LIFETIME)
    return f"{config().variables.public_url}/sign-in/{token}"


def use_sign_in_link(token: str) -> User | None:
    link = SignInLink.objects.filter(digest=digest(token), expires_at__gt=timezone.now())
    return operator() if link.delete()[0] else None
