"""One bare connection to Redis, for the two steps of every call.

The client library's layers cost more than the round trip does. It serves everything else.
"""

import asyncio
import ssl
from collections import deque
from typing import Any, Self

import hiredis
from redis.connection import parse_url


class RedisLine(asyncio.Protocol):
    def __init__(self, timeout_s: float) -> None:
        self._reader, self._timeout_s = hiredis.Reader(), timeout_s
        self._asked: deque[asyncio.Future[Any]] = deque()
        self._answers = 0
        self._watch: asyncio.TimerHandle | None = None

    @classmethod
    async def open(cls, url: str, timeout_s: float) -> Self:
        """Raises OSError, or hiredis.ReplyError."""
        given, tls = parse_url(url), None  # type: ignore[no-untyped-call]
        if url.startswith("rediss:"):
            tls = ssl.create_default_context(cafile=given.get("ssl_ca_certs"))
            if certificate := given.get("ssl_certfile"):
                tls.load_cert_chain(certificate, given.get("ssl_keyfile"))
        address = given.get("host", "localhost"), given.get("port", 6379)
        async with asyncio.timeout(timeout_s):
            loop = asyncio.get_running_loop()
            _, line = await loop.create_connection(lambda: cls(timeout_s), *address, ssl=tls)
        try:
            if "password" in given:
                await line.ask("AUTH", given.get("username", "default"), given["password"])
            await line.ask("SELECT", given.get("db", 0))
        except BaseException:
            line._transport.abort()
            raise
        return line

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def ask(self, *command: Any) -> asyncio.Future[Any]:
        if not self.is_open:
            raise ConnectionResetError("The connection to Redis is closed.")
        loop = asyncio.get_running_loop()
        self._asked.append(answer := loop.create_future())
        self._transport.write(hiredis.pack_command(command))
        self._watch = self._watch or loop.call_later(self._timeout_s, self._check, self._answers)
        return answer

    def _check(self, answers_before: int) -> None:
        """One timer for the line, since one for each question would be a cost of every call."""
        self._watch = None
        if self._asked and self._answers == answers_before:
            self._transport.abort()
        elif self._asked:
            loop = asyncio.get_running_loop()
            self._watch = loop.call_later(self._timeout_s, self._check, self._answers)

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        while self._asked and (reply := self._reader.gets()) is not False:
            self._answers += 1
            if (answer := self._asked.popleft()).done():
                continue
            if isinstance(reply, hiredis.ReplyError):
                answer.set_exception(reply)
            else:
                answer.set_result(reply)

    def connection_lost(self, error: Exception | None) -> None:
        for answer in self._asked:
            if not answer.done():
                answer.set_exception(ConnectionResetError("Redis went away, or gave no answer."))
        self._asked.clear()
