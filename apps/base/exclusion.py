"""Work that only one thread of the whole installation may do at a time."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from django.db import connection
from filelock import FileLock, Timeout

from chaosstudio.config import config


@contextmanager
def alone(name: str, *, wait: bool) -> Iterator[bool]:
    """Yields False if another is at it, and this one would not wait."""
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
        if is_mine := wait or cursor.fetchone()[0]:
            stack.callback(cursor.execute, "SELECT pg_advisory_unlock(%s)", [key])
        yield is_mine
