"""kombu's Redis transport, on the same kind of connection as the journal."""

from typing import Any

from kombu.transport import redis
from redis.exceptions import OutOfMemoryError

from chaosstudio.journal.redis_connections import pool_options

TIMEOUT_S = 5


class Channel(redis.Channel):
    from_transport_options = (*redis.Channel.from_transport_options, "url")
    url: str

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        """Use the journal's options, since kombu would by default accept any certificate."""
        options = pool_options(self.url, TIMEOUT_S)
        self.connection_class = options.pop("connection_class")
        return {**super()._connparams(asynchronous), **options}  # type: ignore[misc]


class Transport(redis.Transport):
    Channel = Channel
    # Celery waits out these errors, and ends the worker at any other.
    connection_errors = (*redis.Transport.connection_errors, OutOfMemoryError)
