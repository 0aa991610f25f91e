import secrets

from django_scopes import scopes_disabled

from apps.workspaces.models import ApiKey, Workspace
from chaosstudio.net.secrets import digest

KEY_PREFIX = "cs_"


def workspace_named(name: str) -> Workspace:
    """The workspace that the command line knows by this name, made if need be."""
    return Workspace.objects.get_or_create(handle=name, defaults={"name": name})[0]


def create_api_key(*, workspace: Workspace, name: str) -> str:
    """The new key. Only its hash is kept, so this is the one time that it can be shown."""
    key = KEY_PREFIX + secrets.token_urlsafe(32)
    ApiKey(workspace=workspace, name=name, hint=key[:9], digest=digest(key)).save()
    return key


def find_api_key(key: str) -> ApiKey | None:
    with scopes_disabled():
        return ApiKey.objects.select_related("workspace").filter(digest=digest(key)).first()
