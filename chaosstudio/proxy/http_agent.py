"""An agent that speaks HTTP/1.1: its connection, and its end of one request.

A general server's objects for a request and a response would cost more than all the rest of a call.
"""

import asyncio
import socket
import struct
import time
from collections import deque
from collections.abc import Awaitable, Callable
from email.utils import formatdate
from functools import lru_cache
from http.client import responses
from typing import Any

import httptools
from multidict import CIMultiDict

from chaosstudio.proxy.agent import AgentLink
from chaosstudio.proxy.incoming import Incoming, Parsing, head_bytes

LINGER_S = 5
"""An unread request is drained for this long, or the client might never see its refusal."""
MOST_PIPELINED = 16
_BAD_REQUEST = b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class HttpAgent(AgentLink):
    def __init__(
        self,
        connection: "AgentConnection",
        request: Incoming,
        method: str,
        path: str,
        *,
        is_old: bool,
        stays: bool,
    ) -> None:
        self.request, self.method, self.path = request, method, path
        self._connection, self._transport = connection, connection.transport
        self._is_old, self.stays = is_old, stays
        self._is_chunked = self._is_bodiless = False

    def invite_the_body(self) -> None:
        self._put(b"HTTP/1.1 100 Continue\r\n\r\n")

    async def start(
        self, status: int, headers: CIMultiDict[str], reason: str | None = None
    ) -> None:
        self._put(self._head(status, headers, reason))

    async def write(self, chunk: bytes) -> None:
        if chunk and not self._is_bodiless:
            self._put(b"%x\r\n%b\r\n" % (len(chunk), chunk) if self._is_chunked else chunk)
            await self._connection.drained()

    async def send(
        self, status: int, headers: CIMultiDict[str], body: bytes, reason: str | None = None
    ) -> None:
        headers.setdefault("Content-Length", str(len(body)))
        head = self._head(status, headers, reason)
        self._put(head if self._is_bodiless else head + body)
        await self._connection.drained()

    def hang_up(self) -> None:
        self._transport.close()

    def reset(self) -> None:
        if not self._transport.is_closing():
            connected = self._transport.get_extra_info("socket")
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._transport.abort()

    def finish(self) -> None:
        if self._is_chunked:
            self._put(b"0\r\n\r\n")

    def _head(self, status: int, headers: CIMultiDict[str], reason: str | None) -> bytes:
        self.started = True
        self._is_bodiless = self.method == "HEAD" or status in (204, 304)
        has_no_length = not self._is_bodiless and "Content-Length" not in headers
        if has_no_length and not self._is_old:
            self._is_chunked, headers["Transfer-Encoding"] = True, "chunked"
        if self._is_old or not self.request.is_whole or self._connection.is_retiring:
            self.stays = False
        if not self.stays:
            headers["Connection"] = "close"
        headers.setdefault("Date", _date(int(time.time())))
        return head_bytes(
            f"HTTP/1.1 {status} {responses.get(status, '') if reason is None else reason}", headers
        )

    def _put(self, data: bytes) -> None:
        if self._transport.is_closing():
            self.leave()
        elif not self.gone_at:
            self._transport.write(data)


class AgentConnection(Parsing):
    """Its requests are answered in turn, each by a task that outlives a hang-up."""

    def __init__(
        self,
        answer: Callable[[HttpAgent], Awaitable[None]],
        on_hang_up: Callable[[HttpAgent], None],
        everyone: set["AgentConnection"],
    ) -> None:
        self._answer, self._on_hang_up, self._everyone = answer, on_hang_up, everyone
        self._parser = httptools.HttpRequestParser(self)
        self._waiting: deque[HttpAgent] = deque()
        self._writable: asyncio.Future[None] | None = None
        self.is_retiring = False
        self.idle_since: float | None = time.monotonic()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._everyone.add(self)

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._refuse()
        if self.is_flooded_by(data) or len(self._waiting) > MOST_PIPELINED:
            self._refuse()

    def on_url(self, part: bytes) -> None:
        self.line += part

    def on_headers_complete(self) -> None:
        parser, self.in_head, self.head_size = self._parser, False, 0
        if parser.should_upgrade() or self.message is None:
            return
        method, path = parser.get_method().decode(), self.line.decode(errors="surrogateescape")
        is_old, stays = parser.get_http_version() != "1.1", parser.should_keep_alive()
        self._waiting.append(
            HttpAgent(self, self.message, method, path, is_old=is_old, stays=stays)
        )
        if self.idle_since is not None:
            self.idle_since, self._task = None, asyncio.create_task(self._answer_in_turn())

    def on_message_complete(self) -> None:
        if self.message and not self._parser.should_upgrade():
            self.message.end()
            self.message = None

    def _decline_upgrade(self, rest: bytes) -> None:
        """Some clients offer h2c with every request. The parser would take the body for that."""
        method, message = self._parser.get_method().decode(), self.message
        if message is None or not message.headers.popall("Upgrade", None) or method == "CONNECT":
            self._refuse()
            return
        self._parser = httptools.HttpRequestParser(self)
        first_line = f"{method} {self.line.decode(errors='surrogateescape')} HTTP/1.1"
        self.data_received(head_bytes(first_line, message.headers) + rest)

    def _refuse(self) -> None:
        if not self._waiting and not self.transport.is_closing():
            self.transport.write(_BAD_REQUEST)
        self.transport.close()

    async def _answer_in_turn(self) -> None:
        while self._waiting and not self.transport.is_closing():
            await self._answer(agent := self._waiting[0])
            self._waiting.popleft()
            agent.finish()
            if not agent.request.is_whole:
                agent.request.end("It is not wanted.")
                asyncio.get_running_loop().call_later(LINGER_S, self.transport.close)
            elif not agent.stays or self.is_retiring:
                self.transport.close()
            agent.request.take()
            if not agent.stays:
                return
        self.idle_since = time.monotonic()

    @property
    def is_awaiting_an_answer(self) -> bool:
        """A GET is a stream that might never end."""
        return bool(self._waiting) and self._waiting[0].method != "GET"

    def retire(self) -> None:
        """Close now if idle, and otherwise after the answer."""
        self.is_retiring = True
        if not self._waiting:
            self.transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self._everyone.discard(self)
        self.resume_writing()
        for agent in self._waiting:
            agent.request.end("The agent hung up.")
            self._on_hang_up(agent)

    def pause_writing(self) -> None:
        self._writable = asyncio.get_running_loop().create_future()

    def resume_writing(self) -> None:
        if self._writable and not self._writable.done():
            self._writable.set_result(None)
        self._writable = None

    async def drained(self) -> None:
        if self._writable:
            await asyncio.shield(self._writable)


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, usegmt=True)
