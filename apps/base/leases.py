"""Leases on rows: one worker holds a row at a time, and a dead worker's hold runs out."""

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


class Leased(models.Model):
    """A row that a background job works on."""

    lease_id = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)
    attempts = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True


LeasedRow = TypeVar("LeasedRow", bound=Leased)


def unclaimed(rows: QuerySet[LeasedRow]) -> QuerySet[LeasedRow]:
    return rows.filter(Q(lease_until=None) | Q(lease_until__lt=timezone.now()))


@contextmanager
def claim(
    row: QuerySet[LeasedRow], has_room: Callable[[], bool] | None = None
) -> Iterator[QuerySet[LeasedRow] | None]:
    """Take the row's lease, and yield `row` narrowed to it. Yield None if it cannot be had.

    The lease is renewed while the block runs.
    """
    lease_id = uuid.uuid4()
    until = timezone.now() + LEASE
    lease = {"lease_id": lease_id, "lease_until": until, "attempts": F("attempts") + 1}
    with transaction.atomic():
        is_claimed = (has_room is None or has_room()) and unclaimed(row).update(**lease)
    if not is_claimed:
        yield None
        return
    held, done = row.filter(lease_id=lease_id), threading.Event()
    threading.Thread(target=_renew, args=(held, done), daemon=True).start()
    try:
        yield held
    finally:
        done.set()


def _renew(held: QuerySet[LeasedRow], done: threading.Event) -> None:
    while not done.wait(LEASE.total_seconds() / 4):
        try:
            held.update(lease_until=timezone.now() + LEASE)
        except DatabaseError:
            logger.exception("Could not renew a lease")
        finally:
            connection.close()
