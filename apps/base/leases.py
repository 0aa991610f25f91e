"""Claiming a row for background work, so that one worker has it, and a dead one lets go."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from django.db import DatabaseError, connection, models, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=15)
MOST_ATTEMPTS = 3
"""Work that has killed this many workers is given up, or it would kill them all."""


class Leased(models.Model):
    lease_id = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)
    attempts = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True


L = TypeVar("L", bound=Leased)


def unclaimed(rows: QuerySet[L]) -> QuerySet[L]:
    return rows.filter(Q(lease_until=None) | Q(lease_until__lt=timezone.now()))


@contextmanager
def claim(
    row: QuerySet[L], has_room: Callable[[], bool] = lambda: True
) -> Iterator[QuerySet[L] | None]:
    """Yield the row narrowed to this lease, for the final UPDATE. None if it cannot be had."""
    lease_id = uuid.uuid4()
    until = timezone.now() + LEASE
    lease = {"lease_id": lease_id, "lease_until": until, "attempts": F("attempts") + 1}
    with transaction.atomic():
        is_mine = has_room() and unclaimed(row).update(**lease)
    if not is_mine:
        yield None
        return
    mine, done = row.filter(lease_id=lease_id), threading.Event()
    threading.Thread(target=_renew, args=(mine, done), daemon=True).start()
    try:
        yield mine
    finally:
        done.set()


def _renew(mine: QuerySet[L], done: threading.Event) -> None:
    while not done.wait(LEASE.total_seconds() / 4):
        try:
            mine.update(lease_until=timezone.now() + LEASE)
        except DatabaseError:
            logger.exception("Could not renew a lease")
        finally:
            connection.close()
