"""Background jobs: work on one row, which one worker does at a time.

The row's status is the truth, and a task only says which row to look at. The worker enters the
row's workspace, takes a lease on the row, and does the work. If the message is lost or the worker
dies, the row is still pending, and the sweep queues it again.

Each kind of work is declared once as a `Job`, and listed in `apps.operations.tasks`.
"""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Generic, TypeVar
from uuid import UUID

from django.db import DatabaseError, connection, transaction
from django.db.models import F, Q, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from apps.base.queueing import enqueue
from apps.workspaces.fairness import lock_workspace
from apps.workspaces.models import Leased, Owned, Workspace

logger = logging.getLogger(__name__)


LEASE = timedelta(seconds=15)
QUEUED_PER_WORKSPACE = 4
_spare_threads = threading.Semaphore(32)

Row = TypeVar("Row", bound=Owned)
LeasedRow = TypeVar("LeasedRow", bound=Leased)


class LeaseLost(Exception):
    """The work was stopped, or given to another worker. Raising this ends it quietly."""


@contextmanager
def in_its_workspace(model: type[Row], pk: str, *deferred: str) -> Iterator[Row | None]:
    """Yield the row inside its workspace's scope, or None if it has been deleted."""
    with scopes_disabled():
        row = model.objects.defer(*deferred).filter(pk=pk).first()
    if row is None:
        yield None
        return
    with scope(workspace=row.workspace_id):
        yield row


@dataclass(frozen=True)
class Job(Generic[LeasedRow]):
    """One kind of background work.

    `run` and `give_up` get the row, and `held`: a query that matches the row only while it is
    pending and this worker has the lease. They write through `held`, so that a worker that has
    lost the lease changes nothing. If they raise, the lease runs out and the row is tried again.
    Work that waits long looks at `held` meanwhile, and raises LeaseLost once that is empty.
    """

    name: str
    """Of its Celery task."""
    model: type[LeasedRow]
    _: KW_ONLY
    pending: Callable[[], Q]
    """Matches the rows that need the work now."""
    run: Callable[[LeasedRow, QuerySet[LeasedRow]], object]
    give_up: Callable[[LeasedRow, QuerySet[LeasedRow]], object]
    """Called in place of `run` after `max_attempts`, or one row could kill every worker."""
    max_attempts: int = 3
    per_workspace: Callable[[Workspace], int] = lambda workspace: 1
    """How many of one workspace's rows are worked on at once."""
    own_thread: bool = False
    """For work that waits on someone else's server, so that judging never queues behind it."""
    is_ready: Callable[[LeasedRow], bool] = lambda row: True
    """Asked before the claim, so that waiting costs no attempt."""
    deferred: tuple[str, ...] = ()
    """Large columns that are not read before the claim."""
    swept: Callable[[], Q] = Q
    """Narrows the pending rows that the sweep queues."""
    keep_for: timedelta | None = None
    """The sweep deletes rows that are older."""

    def enqueue(self, pk: UUID) -> None:
        enqueue(self.name, pk)

    def handle(self, pk: str) -> None:
        """The body of the Celery task. With no thread to spare, the row is left to the sweep."""
        if not self.own_thread:
            self._load_and_attempt(pk)
        elif _spare_threads.acquire(blocking=False):
            threading.Thread(target=self._in_thread, args=(pk,), daemon=True).start()

    def attempt(self, row: LeasedRow, *, within_share: bool = True) -> None:
        """Do the work here, unless the row is not ready, is taken, or must wait for its turn.

        A caller that is no shared worker need not keep within the workspace's share.
        """
        if not self.is_ready(row):
            return
        pending = self._pending_rows()

        def has_room() -> bool:
            share = self.per_workspace(lock_workspace(row.workspace_id))
            return pending.filter(lease_until__gte=timezone.now()).count() < share

        with claim(pending.filter(pk=row.pk), has_room if within_share else None) as held:
            if held is None or (claimed := held.first()) is None:
                return
            work = self.give_up if claimed.attempts > self.max_attempts else self.run
            with suppress(LeaseLost):
                work(claimed, held)
        finished = self.model.objects.filter(pk=claimed.pk, lease_id=claimed.lease_id)
        finished.update(lease_id=None, lease_until=None)
        self._enqueue_oldest(self._pending_rows())

    def sweep(self) -> None:
        """Queue what a dead worker or a lost message left, and delete what is too old."""
        with scopes_disabled():
            self._enqueue_oldest(self._pending_rows().filter(self.swept()))
            if self.keep_for:
                too_old = Q(created_at__lt=timezone.now() - self.keep_for)
                # Looking first spares an idle studio a write transaction.
                if (old := self.model.objects.filter(too_old)).exists():
                    old.defer(*self.deferred).delete()

    def _pending_rows(self) -> QuerySet[LeasedRow]:
        return self.model.objects.filter(self.pending())

    def _enqueue_oldest(self, rows: QuerySet[LeasedRow]) -> None:
        """Queue the oldest few unclaimed rows of each workspace."""
        if not rows.exists():  # The usual case, and far cheaper to ask than the query below.
            return
        place = Window(RowNumber(), partition_by=F("workspace"), order_by="created_at")
        oldest = unclaimed(rows).annotate(place=place).filter(place__lte=QUEUED_PER_WORKSPACE)
        for pk in oldest.values_list("pk", flat=True):
            self.enqueue(pk)

    def _load_and_attempt(self, pk: str) -> None:
        with in_its_workspace(self.model, pk, *self.deferred) as row:
            if row:
                self.attempt(row)

    def _in_thread(self, pk: str) -> None:
        try:
            self._load_and_attempt(pk)
        except Exception:
            logger.exception("Work in the background failed")
        finally:
            connection.close()
            _spare_threads.release()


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
