"""A limit on the requests that wait for someone else's server."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from uuid import UUID

from apps.base.errors import TooMany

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
