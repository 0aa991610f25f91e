"""Work that is put off for a moment, so that a request is forwarded first."""

import asyncio
from collections.abc import Callable, Coroutine

Work = Callable[[], Coroutine[None, None, None]]


class Postponed:
    """Begins `work` after a delay, or as soon as someone waits for it.

    It is in `unfinished` until the work has ended. That goes on even if a waiter is cancelled.
    """

    def __init__(self, work: Work, delay_s: float, unfinished: set["Postponed"]) -> None:
        self._work, self._unfinished = work, unfinished
        self._task: asyncio.Task[None] | None = None
        self._timer = asyncio.get_running_loop().call_later(delay_s, self.begin)
        self._is_reported = False
        unfinished.add(self)

    def begin(self) -> asyncio.Task[None]:
        if self._task is None:
            self._timer.cancel()
            self._task = asyncio.create_task(self._run())
        return self._task

    async def _run(self) -> None:
        try:
            await self._work()
        finally:
            self._unfinished.remove(self)
            del self._work  # It may lead back here, and keep a request until the next collection.

    async def finish(self) -> None:
        """Wait for the work. If it failed, raise that the first time only."""
        if not (task := self.begin()).done():
            await asyncio.wait([task])
        if not self._is_reported:
            self._is_reported = True
            task.result()
