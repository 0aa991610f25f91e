"""An agent that speaks HTTP."""

from collections.abc import Sequence
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from chaosstudio.core.jsondata import Json, json_bytes
from chaosstudio.proxy.agent import AgentLink
from chaosstudio.proxy.headers import json_headers

_FILLED_IN = ("Server", "Content-Type")


class AgentRequest(web.BaseRequest):
    ATTRS = web.BaseRequest.ATTRS | {"not_given"}
    not_given: Sequence[str] = ("Server",)

    async def _prepare_hook(self, response: web.StreamResponse) -> None:
        """aiohttp fills in headers that the upstream did not send. This takes them out again."""
        for name in self.not_given:
            response.headers.popall(name, None)


def json_response(status: int, message: Json, *headers: tuple[str, str]) -> web.Response:
    return web.Response(status=status, body=json_bytes(message), headers=json_headers(*headers))


class HttpAgent(AgentLink):
    response: web.StreamResponse | None = None

    def __init__(self, request: AgentRequest) -> None:
        self._request = request

    async def start(
        self, status: int, headers: CIMultiDict[str], reason: str | None = None
    ) -> None:
        await self._open(web.StreamResponse(status=status, reason=reason, headers=headers), headers)

    async def _open(self, response: web.StreamResponse, given: CIMultiDict[str]) -> None:
        self.response, self.started = response, True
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
        response = web.Response(status=status, reason=reason, headers=headers, body=body)
        await self._open(response, headers)
        if not self.gone_at:
            with suppress(ConnectionError):
                await response.write_eof()

    def hang_up(self) -> None:
        if transport := self._request.transport:
            transport.close()
