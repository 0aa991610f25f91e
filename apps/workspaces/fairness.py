"""Keeping one workspace from using up what all of them share."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from uuid import UUID

from django.core.cache import caches

from apps.base.errors import TooMany
from apps.workspaces.models import Workspace

logger = logging.getLogger(__name__)


def lock_workspace(workspace_id: UUID) -> Workspace:
    """Lock the workspace until the transaction ends. Rows that refer to it can still be added."""
    return Workspace.objects.select_for_update(no_key=True).get(pk=workspace_id)


def count_request(workspace: Workspace) -> None:
    """Count an API request, and raise TooMany if it is over the workspace's limit a minute."""
    limits, (minute, second) = workspace.limits, divmod(int(time.time()), 60)
    counters, key = caches["counters"], f"requests:{workspace.pk}:{minute}"
    try:
        counters.add(key, 0, timeout=120)
        made = counters.incr(key)
    except Exception:  # noqa: BLE001 - a broken counter must not take the API down with it
        logger.warning("API requests cannot be counted just now")
        return
    if made > limits.max_api_requests_per_minute:
        limit = limits.cite("max_api_requests_per_minute")
        raise TooMany(
            f"The workspace has made more requests this minute than {limit}.", 60 - second
        )


MAX_PER_WORKSPACE, MAX_IN_TOTAL = 8, 16
"""These leave some of a web process's threads free for pages and probes."""

_lock = Lock()
_waiting: list[UUID] = []
"""The workspace of each such request in this process."""


@contextmanager
def waiting_on_a_server(workspace_id: UUID) -> Iterator[None]:
    """Count the block as waiting for an outside server. Raise TooMany if too many already are."""
    with _lock:
        if _waiting.count(workspace_id) >= MAX_PER_WORKSPACE or len(_waiting) >= MAX_IN_TOTAL:
            raise TooMany("Too many requests are waiting for servers. Try again in a moment.", 5)
        _waiting.append(workspace_id)
    try:
        yield
    finally:
        with _lock:
            _waiting.remove(workspace_id)
