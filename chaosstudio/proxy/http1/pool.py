"""Connections to upstreams: opened to a checked address, and kept for a moment between calls."""

import asyncio
import socket
import ssl
import time
from collections import deque
from functools import cached_property, lru_cache

from aiohappyeyeballs import start_connection
from multidict import CIMultiDict
from yarl import URL

from chaosstudio.net.egress import EgressPolicy, EgressRefused
from chaosstudio.proxy.http1.client import UpstreamConnection, UpstreamResponse
from chaosstudio.proxy.http1.message import head_bytes

CONNECT_TIMEOUT_S = 10
KEEP_ALIVE_S = 1.5
"""Under any common server's idle limit, or a call could be sent down a closing connection."""

Origin = tuple[str, str, int]


class Unreachable(Exception):
    """No connection to the target could be made, so nothing was sent."""


class ConnectionPool:
    def __init__(self, policy: EgressPolicy) -> None:
        self._policy = policy
        self._idle: dict[Origin, deque[tuple[float, UpstreamConnection]]] = {}

    async def take(self, origin: Origin) -> UpstreamConnection:
        idle = self._idle.get(origin)
        while idle:
            stale_at, connection = idle.pop()
            if time.monotonic() < stale_at and connection.is_reusable:
                return connection
            connection.transport.close()
        _, host, port = origin
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                return await self._open(*origin)
        except EgressRefused as refusal:
            raise Unreachable(str(refusal)) from None
        except OSError as error:
            raise Unreachable(f"Cannot connect to {host}:{port}: {_cause(error)}.") from None

    def release(self, origin: Origin, connection: UpstreamConnection) -> None:
        if not connection.is_reusable:
            connection.transport.abort()
        else:
            connection.transport.resume_reading()
            stale_at = time.monotonic() + KEEP_ALIVE_S
            self._idle.setdefault(origin, deque()).append((stale_at, connection))

    def close_idle(self, stale_by: float) -> None:
        for origin, idle in list(self._idle.items()):
            while idle and idle[0][0] <= stale_by:
                idle.popleft()[1].transport.close()
            if not idle:
                del self._idle[origin]

    async def _open(self, scheme: str, host: str, port: int) -> UpstreamConnection:
        loop = asyncio.get_running_loop()
        candidates = [
            candidate
            for address in await asyncio.to_thread(self._policy.resolve, host, port)
            for candidate in socket.getaddrinfo(
                address, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST
            )
        ]
        opened = await start_connection(candidates, happy_eyeballs_delay=0.25, loop=loop)
        secure = scheme == "https"
        _, connection = await loop.create_connection(
            UpstreamConnection,
            sock=opened,
            ssl=self._tls if secure else None,
            server_hostname=host if secure else None,
        )
        return connection

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


def _cause(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer within {CONNECT_TIMEOUT_S} s"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return str(error.strerror or error)


class UpstreamRequest:
    """`async with` this sends the request, and gives its response once the headers are in."""

    def __init__(
        self, pool: ConnectionPool, method: str, url: str, headers: CIMultiDict[str], body: bytes
    ) -> None:
        self._pool, self._method = pool, method
        self._origin, host, path = _address(url)
        if body or method in ("POST", "PUT", "PATCH"):
            headers["Content-Length"] = str(len(body))
        self._request = head_bytes(f"{method} {path} HTTP/1.1\r\nHost: {host}", headers) + body

    async def __aenter__(self) -> UpstreamResponse:
        self._connection = connection = await self._pool.take(self._origin)
        try:
            return await connection.send(self._request, is_head=self._method == "HEAD")
        except BaseException:
            connection.transport.abort()
            raise

    async def __aexit__(self, *exception: object) -> None:
        self._pool.release(self._origin, self._connection)


@lru_cache(maxsize=1024)
def _address(url: str) -> tuple[Origin, str, str]:
    """Return a URL's origin, Host header and request target. An ASCII one is sent as is."""
    try:
        address = URL(url, encoded=url.isascii())
        origin = (address.scheme.lower(), address.raw_host or "", address.port or 0)
    except ValueError:
        raise Unreachable("The URL is not valid.") from None
    return origin, address.host_port_subcomponent or "", address.raw_path_qs
