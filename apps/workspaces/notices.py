"""Telling people of a change to their access, on the next page that they open."""

from collections.abc import Iterable
from uuid import UUID

from django.db import transaction

from apps.workspaces.models import User

MAX_NOTICES = 20


@transaction.atomic
def tell(*, user_ids: Iterable[UUID], text: str) -> None:
    for user in User.objects.select_for_update().filter(pk__in=list(user_ids)).order_by("pk"):
        User.objects.filter(pk=user.pk).update(notices=[*user.notices, text][-MAX_NOTICES:])


def take_notices(*, user: User) -> list[str]:
    """Return what the user has yet to be told, and forget it."""
    if not user.notices:
        return []
    with transaction.atomic():
        notices: list[str] = User.objects.select_for_update().get(pk=user.pk).notices
        User.objects.filter(pk=user.pk).update(notices=[])
    return notices
