"""How the journal, the task broker and the request counters all connect to Redis.

After a failover the URL leads to the new primary, but open connections still lead to the old one,
which answers reads and refuses writes. The first refusal therefore makes every connection of the
process dial the URL again, and the refused command is sent once more.
"""

from typing import Any

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

_demotions = 0
"""How often a node has told this process that it is a replica."""


class Demoted(redis.ConnectionError):
    """The node is a replica, and the command had no effect."""


def _raise_if_demoted(error: redis.ResponseError) -> None:
    global _demotions
    # Redis 6.2 gives a script's error inside a message of its own.
    is_replica = isinstance(error, redis.ReadOnlyError | redis.exceptions.MasterDownError)
    if is_replica or "-READONLY" in str(error) or str(error).startswith("UNBLOCKED"):
        _demotions += 1
        raise Demoted("The Redis node is a replica. The URL must lead to the primary.") from error


class Connection(redis.Connection):
    _demotions_seen = 0

    def connect(self) -> None:
        """A pool calls this each time that it hands the connection out."""
        if self._demotions_seen != _demotions and self.is_connected:
            self.disconnect()  # type: ignore[no-untyped-call]
        self._demotions_seen = _demotions
        super().connect()  # type: ignore[no-untyped-call]

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().read_response(*arguments, **options)
        except redis.ResponseError as error:
            _raise_if_demoted(error)
            raise


class AsyncConnection(redis.asyncio.Connection):
    _demotions_seen = 0

    async def connect(self) -> None:
        if self._demotions_seen != _demotions:
            self._demotions_seen = _demotions
            await self.disconnect(nowait=True)
        if not self.is_connected:
            await super().connect()  # type: ignore[no-untyped-call]

    async def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*arguments, **options)
        except redis.ResponseError as error:
            _raise_if_demoted(error)
            raise


class TlsConnection(Connection, redis.SSLConnection):
    pass


class AsyncTlsConnection(AsyncConnection, redis.asyncio.SSLConnection):
    pass


def pool_options(url: str, timeout_s: float) -> dict[str, Any]:
    """The arguments of a `redis.ConnectionPool` for the URL."""
    return _options(url, timeout_s) | {
        "connection_class": TlsConnection if _is_tls(url) else Connection,
        "retry": Retry(NoBackoff(), 1, supported_errors=(Demoted,)),
    }


def async_pool_options(url: str, timeout_s: float) -> dict[str, Any]:
    """The arguments of a `redis.asyncio.ConnectionPool`. Its caller repeats a refused command."""
    kind = AsyncTlsConnection if _is_tls(url) else AsyncConnection
    return _options(url, timeout_s) | {"connection_class": kind}


def _options(url: str, timeout_s: float) -> dict[str, Any]:
    timeouts = {"socket_timeout": timeout_s, "socket_connect_timeout": timeout_s}
    verified = {"ssl_cert_reqs": "required", "ssl_check_hostname": True} if _is_tls(url) else {}
    return {**timeouts, **parse_url(url), **verified}  # type: ignore[no-untyped-call]


def _is_tls(url: str) -> bool:
    return url.startswith("rediss:")


class CachePool(redis.ConnectionPool):
    """For Django's cache, which makes its pool from a URL."""

    @classmethod
    def from_url(cls, url: str, **options: Any) -> "CachePool":
        return cls(**pool_options(url, options["socket_timeout"]))
