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

COURTESY_WAIT_S = 2.0

T = TypeVar("T")
_thread = threading.local()


def enqueue(task: str, row_id: UUID) -> None:
    """Queue the task for a row, once the current transaction has committed.

    A failure is only logged, since a sweep finds the row later.
    """
    transaction.on_commit(lambda: _send(task, row_id))


def _send(task: str, row_id: UUID) -> None:
    if getattr(_thread, "works_alone", False):
        return
    # Celery is slow to import, and `chaosstudio run` never needs it.
    from chaosstudio.celery import app

    try:
        app.send_task(task, args=[str(row_id)], retry=False)
    except Exception:
        logger.exception("Could not queue %s for %s", task, row_id)


def briefly_await(ready: Callable[[], T | None]) -> T | None:
    """Most background work is done within moments, and then the first request has its result."""
    deadline = time.monotonic() + COURTESY_WAIT_S
    while (result := ready()) is None and time.monotonic() < deadline:
        time.sleep(0.05)
    return result


@contextmanager
def working_alone() -> Iterator[None]:
    """For a caller that does the background work itself, since there may be no worker."""
    _thread.works_alone = True
    try:
        yield
    finally:
        _thread.works_alone = False
