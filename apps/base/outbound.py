"""Keeping requests that wait on someone else's server from taking all of a web process."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from uuid import UUID

from apps.base.errors import TooMany

MOST_EACH, MOST_IN_ALL = 8, 16
"""Both leave some of a web process's threads to pages and probes."""

_lock = Lock()
_waiting: list[UUID] = []
"""The workspace of each such request in this process."""


@contextmanager
def waiting_on_a_server(workspace_id: UUID) -> Iterator[None]:
    """Raises TooMany if the workspace, or all of them, have too many such requests under way."""
    with _lock:
        if _waiting.count(workspace_id) >= MOST_EACH or len(_waiting) >= MOST_IN_ALL:
            raise TooMany("Too many requests are waiting for servers. Try again in a moment.", 5)
        _waiting.append(workspace_id)
    try:
        yield
    finally:
        with _lock:
            _waiting.remove(workspace_id)
