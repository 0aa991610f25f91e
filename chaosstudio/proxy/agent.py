"""The agent's end of a request. Nothing here raises once the agent has gone."""

import asyncio
import time
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from chaosstudio.core.jsondata import Json, json_bytes
from chaosstudio.proxy.headers import SANDBOX

_FILLED_IN = ("Server", "Content-Type")


class Response(web.StreamResponse):
    """Remembers which headers it was given, so that aiohttp's defaults can be taken out again."""

    def __init__(self, status: int, reason: str | None, headers: CIMultiDict[str]) -> None:
        super().__init__(status=status, reason=reason, headers=headers)
        self.not_given = [name for name in _FILLED_IN if name not in headers]


async def remove_default_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name in response.not_given if isinstance(response, Response) else ["Server"]:
        response.headers.popall(name, None)


def json_headers(*extra: tuple[str, str]) -> CIMultiDict[str]:
    return CIMultiDict([("Content-Type", "application/json"), SANDBOX, *extra])


def json_response(status: int, message: Json, *headers: tuple[str, str]) -> web.Response:
    return web.Response(status=status, body=json_bytes(message), headers=json_headers(*headers))


class AgentLink:
    def __init__(self, request: web.Request) -> None:
        self._request = request
        self._gone = asyncio.Event()
        self.gone_at: float | None = None
        self.response: Response | None = None
        """Set once the status and headers are on their way."""

    def leave(self) -> None:
        self.gone_at = self.gone_at or time.time()
        self._gone.set()

    async def wait(self, seconds: float) -> None:
        """Let time pass, or less of it if the agent goes."""
        deadline = time.monotonic() + seconds
        # The loop's timers are rounded to milliseconds, and may fire early.
        while not self._gone.is_set() and (left := deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(max(left, 0.001)):
                    await self._gone.wait()

    async def start(
        self, status: int, headers: CIMultiDict[str], reason: str | None = None
    ) -> None:
        self.response = Response(status, reason, headers)
        if not self.gone_at:
            with suppress(ConnectionError):
                await self.response.prepare(self._request)

    async def write(self, chunk: bytes) -> None:
        if chunk and self.response is not None and not self.gone_at:
            try:
                await self.response.write(chunk)
            except ConnectionError:
                self.leave()

    async def send(self, status: int, headers: CIMultiDict[str], body: bytes) -> None:
        headers["Content-Length"] = str(len(body))
        await self.start(status, headers)
        await self.write(body)

    def hang_up(self) -> None:
        """Close the connection behind what was written, leaving the response unfinished."""
        if transport := self._request.transport:
            transport.close()
