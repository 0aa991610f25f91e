"""HTTP transports that connect only to an address that the egress policy has just checked."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import httpx
import httpx2

from chaosstudio.core.scenario import origin_of
from chaosstudio.net.egress import EgressPolicy


class GuardedTransport(httpx.HTTPTransport):
    def __init__(self, policy: EgressPolicy) -> None:
        super().__init__()
        self._policy = policy

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        _, host, port = origin_of(str(request.url))
        try:
            addresses = self._policy.resolve(host, port)
        except OSError as error:
            raise httpx.ConnectError(f"cannot resolve {host}: {error.strerror}") from error
        *others, last = (
            httpx.Request(
                request.method,
                request.url.copy_with(host=address),
                headers=request.headers,
                stream=request.stream,
                extensions={**request.extensions, "sni_hostname": host},
            )
            for address in addresses
        )
        for pinned in others:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return super().handle_request(pinned)
        return super().handle_request(last)


class GuardedMcpTransport(httpx2.AsyncHTTPTransport):
    """The same for the MCP SDK, which is built on httpx2. It also caps each reply's size."""

    def __init__(self, policy: EgressPolicy, max_bytes: int) -> None:
        super().__init__()
        self._policy = policy
        self._max_bytes = max_bytes

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await self._connect(request)
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Capped(response.stream, self._max_bytes)
        return response

    async def _connect(self, request: httpx2.Request) -> httpx2.Response:
        _, host, port = origin_of(str(request.url))
        *others, last = (
            httpx2.Request(
                request.method,
                request.url.copy_with(host=address),
                headers=request.headers,
                stream=request.stream,
                extensions={**request.extensions, "sni_hostname": host},
            )
            for address in await asyncio.to_thread(self._policy.resolve, host, port)
        )
        for pinned in others:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await super().handle_async_request(pinned)
        return await super().handle_async_request(last)


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, max_bytes: int) -> None:
        self._stream = stream
        self._max_bytes = max_bytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > self._max_bytes:
                raise httpx2.ReadError(f"the reply is over {self._max_bytes:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
