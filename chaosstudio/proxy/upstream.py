"""The proxy's client. It adds no header, keeps no cookie, and decodes and retries nothing."""

from functools import lru_cache

from multidict import CIMultiDict
from yarl import URL

from chaosstudio.proxy.connections import Connections, Origin, Unreachable
from chaosstudio.proxy.incoming import head_bytes
from chaosstudio.proxy.upstream_connection import UpstreamResponse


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
        self._connections, self._method = connections, method
        self._origin, host, path = _address(url)
        if body or method in ("POST", "PUT", "PATCH"):
            headers["Content-Length"] = str(len(body))
        self._request = head_bytes(f"{method} {path} HTTP/1.1\r\nHost: {host}", headers) + body

    async def __aenter__(self) -> UpstreamResponse:
        self._connection = connection = await self._connections.take(self._origin)
        try:
            return await connection.ask(self._request, is_head=self._method == "HEAD")
        except BaseException:
            connection.transport.abort()
            raise

    async def __aexit__(self, *exception: object) -> None:
        self._connections.give_back(self._origin, self._connection)


@lru_cache(maxsize=1024)
def _address(url: str) -> tuple[Origin, str, str]:
    """A URL's origin, Host header and request target. An ASCII one is sent as it was encoded."""
    try:
        address = URL(url, encoded=url.isascii())
        origin = (address.scheme.lower(), address.raw_host or "", address.port or 0)
    except ValueError:
        raise Unreachable("The URL is not valid.") from None
    return origin, address.host_port_subcomponent or "", address.raw_path_qs
