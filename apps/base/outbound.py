"""Keeping requests that wait on someone else's server from taking all of a web process."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition
from uuid import UUID

from apps.base.errors import TooMany

MOST_EACH, MOST_IN_ALL = 4, 8
PATIENCE_S = 1.0
"""A request may queue behind younger ones. Behind older ones it would only hold a thread."""

_changed = Condition()
_waiting: list[tuple[UUID, float]] = []
"""The workspace and the start of each such request in this process, oldest first."""


@contextmanager
def waiting_on_a_server(workspace_id: UUID) -> Iterator[None]:
    """Raises TooMany if the workspace, or all of them, have too many slow requests under way."""
    with _changed:
        while ahead := _in_the_way(workspace_id):
            left_s = max(ahead) + PATIENCE_S - time.monotonic()
            if left_s <= 0:
                raise TooMany(
                    "Too many requests are waiting for slow servers. Try again in a moment.", 5
                )
            _changed.wait(left_s)
        _waiting.append(entry := (workspace_id, time.monotonic()))
    try:
        yield
    finally:
        with _changed:
            _waiting.remove(entry)
            _changed.notify_all()


def _in_the_way(workspace_id: UUID) -> list[float]:
    own = [began for owner, began in _waiting if owner == workspace_id]
    if len(own) >= MOST_EACH:
        return own
    return [began for _, began in _waiting] if len(_waiting) >= MOST_IN_ALL else []
