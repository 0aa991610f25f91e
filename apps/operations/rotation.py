"""Encrypting every stored secret again, with the newest key."""

from collections.abc import Sequence

from django.apps import apps
from django.db.models import Model
from django_scopes import scopes_disabled

from apps.workspaces.models import Owned
from chaosstudio.config import config
from chaosstudio.net.secrets import WrongKey

_SECRETS = {
    "Scenario.locked_headers": ("secret headers", "Enter them again."),
    "Scenario.locked_urls": ("keys in the URLs", "Enter the URLs again."),
    "Scenario.locked_endpoint_token": ("stable endpoint", "Revoke it, and create a new one."),
    "Revision.locked_targets": ("secrets", "Enter them again after restoring it."),
    "Run.locked_token": ("URLs", "Cancel the run."),
    "ShareLink.locked_token": ("address", "Revoke it on the run's page."),
    "WorkspaceJudge.locked_api_key": ("API key", "Enter it again."),
    "Monitor.locked_secrets": ("secrets", "Save it again, with its webhook and headers."),
    "Exploration.locked_secrets": ("agent's secrets", "Start a new search."),
}
"""What a column holds, and the remedy if its key is lost."""
_IN_THE_JOURNAL = "The journal's copy of an active run or a stable endpoint. Cancel or revoke it."


class Unreadable(Exception):
    def __init__(self, secrets: Sequence[str], done: int) -> None:
        lines = "".join(f"\n- {secret}" for secret in secrets)
        super().__init__(
            f"No key in use can decrypt these secrets:{lines}\n"
            "Add the key that they were saved under to CHAOSSTUDIO_ENCRYPTION_KEYS, or do as each "
            f"line says, and run this again. The other {done:,} now use the newest key."
        )


def relock_everything() -> int:
    """Encrypt every secret that can be read again, and say how many there were.

    Raises Unreadable at the end, naming each that could not be read. A column that holds a secret
    has a name that starts with `locked_`.
    """
    vault, count, unreadable = config().vault, 0, []
    columns = [
        (model, field.name)
        for model in apps.get_models()
        for field in model._meta.concrete_fields
        if field.name.startswith("locked_")
    ]
    with scopes_disabled():
        for model, name in columns:
            rows = model._default_manager.exclude(**{name: None})
            for pk, locked in list(rows.values_list("pk", name)):
                # Only if it is unchanged, since the studio may be in use meanwhile.
                unchanged = rows.filter(pk=pk, **{name: locked})
                try:
                    count += unchanged.update(**{name: vault.relock(locked)})
                except WrongKey:
                    unreadable += [_describe(row, name) for row in unchanged]
    try:
        config().journal.relock()
    except WrongKey:
        unreadable.append(_IN_THE_JOURNAL)
    if unreadable:
        raise Unreadable(unreadable, count)
    return count


def _describe(row: Model, column: str) -> str:
    plain = (column.removeprefix("locked_").replace("_", " "), "Enter it again.")
    what, remedy = _SECRETS.get(f"{type(row).__name__}.{column}", plain)
    name = str(row.pk) if str(row) == str(row.pk) else f"'{row}' ({row.pk})"
    place = f", in the workspace '{row.workspace}'" if isinstance(row, Owned) else ""
    return f"The {what} of the {row._meta.verbose_name} {name}{place}. {remedy}"
