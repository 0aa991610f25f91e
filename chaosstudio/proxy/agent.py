"""The agent's end of a request. Nothing here raises once the agent has gone."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from chaosstudio.core.jsondata import Json, json_bytes
from chaosstudio.proxy.headers import SANDBOX

_FILLED_IN = ("Server", "Content-Type")


class AgentRequest(web.BaseRequest):
    ATTRS = web.BaseRequest.ATTRS | {"not_given"}
    not_given: Sequence[str] = ("Server",)

    async def _prepare_hook(self, response: web.StreamResponse) -> None:
        """aiohttp fills in headers that the upstream did not send. This takes them out again."""
        for name in self.not_given:
            response.headers.popall(name, None)


def json_headers(*extra: tuple[str, str]) -> CIMultiDict[str]:
    return CIMultiDict([("Content-Type", "application/json"), SANDBOX, *extra])


def json_response(status: int, message: Json, *headers: tuple[str, str]) -> web.Response:
    return web.Response(status=status, body=json_bytes(message), headers=json_headers(*headers))


class AgentLink:
    def __init__(self, request: AgentRequest) -> None:
        self._request = request
        self._gone = asyncio.Event()
        self.gone_at: float | None = None
        self.response: web.StreamResponse | None = None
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
        await self._open(web.StreamResponse(status=status, reason=reason, headers=headers), headers)

    async def _open(self, response: web.StreamResponse, given: CIMultiDict[str]) -> None:
        self.response = response
        self._request.not_given = [name for name in _FILLED_IN if name not in given]
        if not self.gone_at:
            try:
                await response.prepare(self._request)
            except ConnectionError:
                self.leave()

    async def write(self, chunk: bytes) -> None:
        if chunk and self.response is not None and not self.gone_at:
            try:
                await self.response.write(chunk)
            except ConnectionError:
                self.leave()

    async def send(
        self, status: int, headers: CIMultiDict[str], body: bytes, reason: str | None = None
    ) -> None:
        """A whole response, in one write."""
        response = web.Response(status=status, reason=reason, headers=headers, body=body)
        await self._open(response, headers)
        if not self.gone_at:
            with suppress(ConnectionError):
                await response.write_eof()

    def hang_up(self) -> None:
        """Close the connection behind what was written, leaving the response unfinished."""
        if transport := self._request.transport:
            transport.close()
