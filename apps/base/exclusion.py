"""A lock across all processes of the installation."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from django.db import connection
from filelock import FileLock, Timeout

from chaosstudio.config import config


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
