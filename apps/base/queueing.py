"""Queueing a task for a worker, and waiting a moment for its result."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar
from uuid import UUID

from django.db import transaction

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
