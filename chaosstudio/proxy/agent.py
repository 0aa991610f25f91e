"""The agent's end of a request. Nothing here raises once the agent has gone."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from multidict import CIMultiDict


class AgentLink(ABC):
    gone_at: float | None = None
    started = False
    """Whether the status and headers are on their way."""
    _is_hurried = False
    _waiting: asyncio.Event | None = None

    def leave(self) -> None:
        self.gone_at = self.gone_at or time.time()
        self.hurry()

    def hurry(self) -> None:
        self._is_hurried = True
        if self._waiting:
            self._waiting.set()

    async def wait(self, seconds: float) -> None:
        """Let time pass, or less of it if the agent goes or its run ends."""
        deadline, self._waiting = time.monotonic() + seconds, asyncio.Event()
        # The loop's timers are rounded to milliseconds, and may fire early.
        while not self._is_hurried and (left := deadline - time.monotonic()) > 0:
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
        """A whole response, in one write."""

    def reset(self) -> None:
        """Drop the connection as a crash would."""
        self.hang_up()

    @abstractmethod
    def hang_up(self) -> None:
        """Close the connection behind what was written, leaving the response unfinished."""
