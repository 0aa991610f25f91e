"""Writing the response to one request, over HTTP or stdio."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from multidict import CIMultiDict


class Responder(ABC):
    """The way back to the agent. Nothing here raises once the agent has gone."""

    gone_at: float | None = None
    started = False
    """Whether the status and headers are on their way."""
    _skips_waits = False
    _waiting: asyncio.Event | None = None

    def mark_gone(self) -> None:
        self.gone_at = self.gone_at or time.time()
        self.stop_waiting()

    def stop_waiting(self) -> None:
        self._skips_waits = True
        if self._waiting:
            self._waiting.set()

    async def wait(self, seconds: float) -> None:
        """Sleep, but wake early if the agent goes or its run ends."""
        deadline, self._waiting = time.monotonic() + seconds, asyncio.Event()
        # The loop's timers are rounded to milliseconds, and may fire early.
        while not self._skips_waits and (left := deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(max(left, 0.001)):
                    await self._waiting.wait()

    @abstractmethod
    async def start(
        self, status: int, headers: CIMultiDict[str], reason: str | None = None
    ) -> None: ...

    @abstractmethod
    async def write(self, chunk: bytes) -> None: ...

    @abstractmethod
    async def send(
        self, status: int, headers: CIMultiDict[str], body: bytes, reason: str | None = None
    ) -> None:
        """Send the head and the body in one write."""

    def reset(self) -> None:
        """Drop the connection as a crash would."""
        self.hang_up()

    @abstractmethod
    def hang_up(self) -> None:
        """Close the connection behind what was written, leaving the response unfinished."""
