"""The proxy's client: aiohttp's parser and flow control, without its session.

A session's cookies, default headers, decompression, requoting and retries are all wrong for a
proxy, and even switched off they cost about a fifth of a call's time.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import lru_cache

from aiohttp import ClientError, StreamReader
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from chaosstudio.proxy.connections import Connections, Origin, Unreachable

LONGEST_LINE = 65_536
_FAILURES = (ClientError, HttpProcessingError, OSError)


class BrokeOff(Exception):
    """The request was sent, and the connection failed before the response had ended."""


@dataclass(slots=True)
class UpstreamResponse:
    status: int
    reason: str
    headers: CIMultiDictProxy[str]
    content: StreamReader | bytes

    @property
    def is_whole(self) -> bool:
        return isinstance(self.content, bytes) or self.content.is_eof()

    async def chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        """Each chunk as it arrives, and whether it is the last. The last may be empty."""
        if isinstance(self.content, bytes):
            yield self.content, True
            return
        length = self.headers.get("Content-Length", "")
        last, left = False, int(length) if length.isdecimal() else -1
        while not last:
            try:
                chunk = await self.content.readany()
            except _FAILURES as error:
                raise BrokeOff(f"The reply broke off ({_name(error)}).") from None
            left -= len(chunk)
            last = left == 0 or self.content.at_eof()
            yield chunk, last


class UpstreamRequest:
    """`async with` this sends the request, and gives its response once the headers are in."""

    def __init__(
        self,
        connections: Connections,
        method: str,
        url: str,
        headers: CIMultiDict[str],
        body: bytes,
    ) -> None:
        self._connections = connections
        self._origin, host, path = _address(url)
        self._is_head = method == "HEAD"
        lines = [f"{method} {path} HTTP/1.1", f"Host: {host}", *map(": ".join, headers.items())]
        if body or method in ("POST", "PUT", "PATCH"):
            lines.append(f"Content-Length: {len(body)}")
        self._parts = ("\r\n".join([*lines, "", ""]).encode(errors="surrogateescape"), body)

    async def __aenter__(self) -> UpstreamResponse:
        self._connection = connection = await self._connections.take(self._origin)
        try:
            return await self._exchange(connection)
        except BaseException as error:
            connection.abort()
            if isinstance(error, _FAILURES):
                raise BrokeOff(f"The connection failed with no reply ({_name(error)}).") from None
            raise

    async def __aexit__(self, *exception: object) -> None:
        self._connections.give_back(self._origin, self._connection)

    async def _exchange(self, connection: ResponseHandler) -> UpstreamResponse:
        connection.set_response_params(
            skip_payload=self._is_head,
            read_until_eof=True,
            auto_decompress=False,
            max_line_size=LONGEST_LINE,
            max_field_size=LONGEST_LINE,
        )
        if connection.transport is None or connection.transport.is_closing():
            raise ConnectionResetError
        connection.transport.writelines(self._parts)
        while True:
            head, content = await connection.read()
            if head.code >= 200:
                return UpstreamResponse(head.code, head.reason, head.headers, content)


@lru_cache(maxsize=1024)
def _address(url: str) -> tuple[Origin, str, str]:
    """A URL's origin, Host header and request target. An ASCII one is sent as it was encoded."""
    try:
        address = URL(url, encoded=url.isascii())
        origin = (address.scheme.lower(), address.raw_host or "", address.port or 0)
    except ValueError:
        raise Unreachable("The URL is not valid.") from None
    return origin, address.host_port_subcomponent or "", address.raw_path_qs


def _name(error: BaseException) -> str:
    """An error's text can hold the URL or the headers, and its name cannot."""
    return type(error).__name__
