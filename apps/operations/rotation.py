"""Encrypting every stored secret again, with the newest key."""

from django.apps import apps
from django_scopes import scopes_disabled

from chaosstudio.config import config


def relock_everything() -> int:
    """Gives how many there were. A column that holds one has a name that starts with `locked_`."""
    vault, count = config().vault, 0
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
                count += rows.filter(pk=pk, **{name: locked}).update(**{name: vault.relock(locked)})
    config().journal.relock()
    return count
