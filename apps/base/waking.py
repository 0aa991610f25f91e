"""Asking a worker to look at a row. If the message is lost, the sweep sends another."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar
from uuid import UUID

from django.db import connection

logger = logging.getLogger(__name__)

COURTESY_WAIT_S = 2.0

T = TypeVar("T")
_thread = threading.local()
_spare_threads = threading.Semaphore(32)


def wake(task: str, row_id: UUID) -> None:
    if getattr(_thread, "works_alone", False):
        return
    # Celery is slow to import, and the runner never needs it.
    from chaosstudio.celery import app

    try:
        app.send_task(task, args=[str(row_id)], retry=False)
    except Exception:
        logger.exception("Could not queue %s for %s", task, row_id)


def aside(work: Callable[[], None]) -> None:
    """For a task that waits on someone else's server, so that judging never queues behind it.

    With no thread to spare it is not done now, and the sweep asks again.
    """

    def run() -> None:
        try:
            work()
        except Exception:
            logger.exception("Work in the background failed")
        finally:
            connection.close()
            _spare_threads.release()

    if _spare_threads.acquire(blocking=False):
        threading.Thread(target=run, daemon=True).start()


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
