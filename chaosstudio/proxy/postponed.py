"""Work that is put off for a moment, so that a request is forwarded first."""

import asyncio
from collections.abc import Callable, Coroutine


class Postponed:
    """Begins `work` after a delay, or as soon as someone waits for it."""

    def __init__(self, work: Callable[[], Coroutine[None, None, None]], delay_s: float) -> None:
        self._work = work
        self._task: asyncio.Task[None] | None = None
        self._timer = asyncio.get_running_loop().call_later(delay_s, self._begin)
        self._has_been_awaited = False

    def _begin(self) -> asyncio.Task[None]:
        if self._task is None:
            self._timer.cancel()
            self._task = asyncio.create_task(self._work())
            del (
                self._work
            )  # It may lead back to this, and hold a request until the next collection.
        return self._task

    async def finish(self) -> None:
        """Wait for the work, which goes on if the waiter is cancelled. A failure is raised once."""
        if not self._has_been_awaited:
            task = self._begin()
            try:
                await asyncio.shield(task)
            finally:
                self._has_been_awaited = task.done()
