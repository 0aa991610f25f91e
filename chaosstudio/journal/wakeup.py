"""Waking another process on this machine, so that it need not poll."""

import asyncio
import os
import select
import time
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path

POLL_S = 0.05
"""How long a wait lasts on a file system that has no named pipes."""
_PIPE_BYTES = 1 << 16


class Wakeup:
    """A named pipe, to which a process writes once it has stored work for another.

    One that is sent while nobody waits ends the next wait. It reaches only one waiter, and a sender
    may die before it sends. So every wait has a timeout, after which the waiter looks anyway.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def send(self) -> None:
        if self._pipe is not None:
            with suppress(BlockingIOError):  # It is full of wake-ups already.
                os.write(self._pipe, b"!")

    def wait(self, timeout_s: float) -> None:
        if self._pipe is None:
            time.sleep(POLL_S)
        elif select.select([self._pipe], [], [], timeout_s)[0]:
            _empty(self._pipe)

    async def wait_in_loop(self, timeout_s: float) -> None:
        if self._pipe is None:
            await asyncio.sleep(POLL_S)
            return
        loop, is_over = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._pipe, is_over.set)
        timer = loop.call_later(timeout_s, is_over.set)
        try:
            await is_over.wait()
        finally:
            timer.cancel()
            loop.remove_reader(self._pipe)
        _empty(self._pipe)

    @cached_property
    def _pipe(self) -> int | None:
        try:
            with suppress(FileExistsError):
                os.mkfifo(self._path, 0o600)
            # Open at both ends, so that it does not matter whether the other process is running.
            pipe = os.open(self._path, os.O_RDWR | os.O_NONBLOCK)
        except OSError:
            return None
        weakref.finalize(self, os.close, pipe).atexit = False  # A thread may still be waiting.
        return pipe if self._path.is_fifo() else None


def _empty(pipe: int) -> None:
    with suppress(BlockingIOError):
        os.read(pipe, _PIPE_BYTES)
