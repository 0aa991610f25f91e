"""Moving the journal into the database, in a loop that never waits behind judging."""

import logging
import threading

from django.db import connection
from django_scopes import scopes_disabled

from apps.base.exclusion import global_lock
from apps.runs.ingest import ingest
from chaosstudio.config import config

logger = logging.getLogger(__name__)

BATCH = 4000
IDLE_S, BUSY_S, AFTER_ERROR_S = 0.05, 0.3, 1.0
BUSY_FROM = 40
"""After a batch of more entries it pauses longer, since fewer, larger batches cost less."""


def drain_once() -> int:
    """Store one batch, then delete it from the journal. Return its size."""
    journal = config().journal
    # With two drains at once, one could miss a start that the other has not yet committed.
    with global_lock("drain", wait=True), scopes_disabled():
        if entries := journal.read(BATCH):
            ingest(entries)
            journal.delete(entries)
    return len(entries)


def drain_until(stop: threading.Event) -> None:
    pause = 0.0
    while not stop.wait(pause):
        try:
            stored = drain_once()
            pause = 0 if stored == BATCH else BUSY_S if stored > BUSY_FROM else IDLE_S
        except Exception:
            logger.exception("The drain failed, and will try again")
            connection.close()
            pause = AFTER_ERROR_S
