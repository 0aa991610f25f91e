"""Writing the response to one request, over HTTP or stdio, and the proxy's own refusals."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from multidict import CIMultiDict

from chaosstudio.data.jsondata import Json
from chaosstudio.domain.reply import Failure
from chaosstudio.journal.interface import JournalDown, RunClosed
from chaosstudio.net.secrets import WrongKey
from chaosstudio.protocols import DEFAULT_ADAPTER
from chaosstudio.protocols.base import ProtocolAdapter


class Responder(ABC):
    """The way back to the agent. Nothing here raises once the agent has gone."""

    gone_at: float | None = None
    started = False
    """Whether the status and headers are on their way."""
    _skips_waits = False
    _waiting: asyncio.Event | None = None

    @property
    def client(self) -> "Responder":
        """The responder that the agent's connection knows, for which this may stand in."""
        return self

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

    async def complete(self) -> None:  # noqa: B027 - most hold nothing back
        """Send whatever is held back, now that the response has ended."""

    def reset(self) -> None:
        """Drop the connection as a crash would."""
        self.hang_up()

    @abstractmethod
    def hang_up(self) -> None:
        """Close the connection behind what was written, leaving the response unfinished."""


logger = logging.getLogger(__name__)


class Refusal(Exception):
    adapter: ProtocolAdapter | None = None
    """Words the error, if the request could not be read."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


REFUSALS = (Refusal, RunClosed, JournalDown, WrongKey)


def failure_of(error: Exception) -> Failure:
    """Return the status and the words for one of REFUSALS."""
    if isinstance(error, Refusal):
        status, text = error.status, str(error)
    elif isinstance(error, RunClosed):
        status, text = 410, "This run has ended. Start a new run, and use its endpoints."
    else:
        logger.error("The journal cannot be used: %s", error)
        status, text = 503, "The journal is down, so nothing is forwarded. Try again shortly."
    return Failure(status, f"Chaos Studio: {text}")


def refusal_reply(error: Exception, adapter: ProtocolAdapter | None) -> tuple[int, Json]:
    own = error.adapter if isinstance(error, Refusal) else None
    return (adapter or own or DEFAULT_ADAPTER).error_reply(failure_of(error))
