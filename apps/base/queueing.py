"""Working with other processes: queueing a task, awaiting its result, and a shared lock."""

import logging
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar
from uuid import UUID

from django.db import connection, transaction
from filelock import FileLock, Timeout

from chaosstudio.config import config

logger = logging.getLogger(__name__)

BRIEF_WAIT_S = 2.0

T = TypeVar("T")
_thread = threading.local()


def enqueue(task: str, row_id: UUID) -> None:
    """Queue the task for a row, once the current transaction has committed.

    A failure is only logged, since a sweep finds the row later.
    """
    transaction.on_commit(lambda: _send(task, row_id))


def _send(task: str, row_id: UUID) -> None:
    if getattr(_thread, "is_queue_off", False):
        return
    # Celery is slow to import, and `chaosstudio run` never needs it.
    from chaosstudio.celery import app

    try:
        app.send_task(task, args=[str(row_id)], retry=False)
    except Exception:
        logger.exception("Could not queue %s for %s", task, row_id)


def poll_briefly(ready: Callable[[], T | None]) -> T | None:
    """Poll until `ready` returns something, and return it. Return None after BRIEF_WAIT_S."""
    deadline = time.monotonic() + BRIEF_WAIT_S
    while (result := ready()) is None and time.monotonic() < deadline:
        time.sleep(0.05)
    return result


@contextmanager
def without_queue() -> Iterator[None]:
    """Queue no tasks from this thread, which does the background work itself."""
    _thread.is_queue_off = True
    try:
        yield
    finally:
        _thread.is_queue_off = False


@contextmanager
def global_lock(name: str, *, wait: bool) -> Iterator[bool]:
    """Hold the named lock. Without `wait`, yield False if someone else has it."""
    with ExitStack() as stack:
        if connection.vendor == "sqlite":
            try:
                stack.enter_context(FileLock(config().home / f"{name}.lock", blocking=wait))
            except Timeout:
                yield False
                return
            yield True
            return
        cursor, key = stack.enter_context(connection.cursor()), zlib.crc32(name.encode())
        cursor.execute(f"SELECT pg{'' if wait else '_try'}_advisory_lock(%s)", [key])
        if is_locked := wait or cursor.fetchone()[0]:
            stack.callback(cursor.execute, "SELECT pg_advisory_unlock(%s)", [key])
        yield is_locked
