"""The proxy's client. aiohttp's defaults suit a browser, so most of them are turned off."""

import asyncio
import socket
from collections.abc import AsyncIterator
from functools import lru_cache

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from multidict import CIMultiDict
from yarl import URL

from chaosstudio.net.egress import EgressPolicy, EgressRefused

CONNECT_TIMEOUT_S = 10
KEEP_ALIVE_S = 1.5
"""Under any common server's idle limit, or a call could be sent down a closing connection."""


class Unreachable(Exception):
    """Nothing was sent."""


class BrokeOff(Exception):
    """The request was sent, and the connection failed before the response had ended."""


class _GuardedResolver(AbstractResolver):
    def __init__(self, policy: EgressPolicy) -> None:
        self._policy = policy

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await asyncio.to_thread(self._policy.resolve, host, port)
        ]

    async def close(self) -> None:
        pass


class UpstreamClient:
    def __init__(self, policy: EgressPolicy) -> None:
        # A literal address never reaches the resolver.
        self._check_literal = lru_cache(maxsize=1024)(policy.check_literal)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                resolver=_GuardedResolver(policy), limit=0, keepalive_timeout=KEEP_ALIVE_S
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT_S),
            max_line_size=65_536,
            max_field_size=65_536,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self, method: str, url: str, headers: CIMultiDict[str], body: bytes
    ) -> aiohttp.ClientResponse:
        address = URL(url, encoded=url.isascii())
        try:
            self._check_literal(address.host or "", address.port or 0)
            return await self._session.request(
                method, address, headers=headers, data=body or None, allow_redirects=False
            )
        except EgressRefused as refusal:
            raise Unreachable(str(refusal)) from None
        except aiohttp.ClientConnectorError as error:
            cause = error.os_error.strerror or str(error.os_error)
            raise Unreachable(
                f"Cannot connect to {address.host}:{address.port}: {cause}."
            ) from None
        except aiohttp.ConnectionTimeoutError:
            raise Unreachable(f"Connecting to {address.host}:{address.port} timed out.") from None
        except aiohttp.InvalidURL:
            raise Unreachable(f"{address.host} is not a valid host.") from None
        except (aiohttp.ClientError, OSError) as error:
            raise BrokeOff(f"The connection failed before any reply ({_name(error)}).") from None


async def chunks_of(response: aiohttp.ClientResponse) -> AsyncIterator[tuple[bytes, bool]]:
    """Each chunk as it arrives, and whether it is the last. The last may be empty."""
    last, left = False, response.content_length
    while not last:
        try:
            chunk = await response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise BrokeOff(f"The reply broke off ({_name(error)}).") from None
        left = None if left is None else left - len(chunk)
        last = left == 0 or response.content.at_eof()
        yield chunk, last


def _name(error: Exception) -> str:
    """An error's text can hold the URL or the headers, and its name cannot."""
    return type(error).__name__
