"""The server side: an agent's connection, and each request on it."""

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

from chaosstudio.proxy.http1.message import Message, MessageParser, head_bytes
from chaosstudio.proxy.responder import Responder

LINGER_S = 5
"""An unread request is drained for this long, or the client might never see its refusal."""
MAX_PIPELINED = 16
_BAD_REQUEST = b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class ClientRequest(Responder):
    """An agent's HTTP request, with the means to answer it."""

    def __init__(
        self, connection: "ClientConnection", message: Message, parser: httptools.HttpRequestParser
    ) -> None:
        self.message, self.headers = message, message.headers
        self.method = parser.get_method().decode()
        self.path = connection.line.decode(errors="surrogateescape")
        self.keep_alive = parser.should_keep_alive()
        self.is_upgrade = parser.should_upgrade()
        """It asks for a WebSocket, on a connection that passes those."""
        self._connection, self._transport = connection, connection.transport
        self._is_http_10 = parser.get_http_version() != "1.1"
        self._is_chunked = self._is_bodiless = False

    def send_continue(self) -> None:
        self._write(b"HTTP/1.1 100 Continue\r\n\r\n")

    async def start(
        self, status: int, headers: CIMultiDict[str], reason: str | None = None
    ) -> None:
        self._write(self._head(status, headers, reason))

    async def write(self, chunk: bytes) -> None:
        if chunk and not self._is_bodiless:
            self._write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if self._is_chunked else chunk)
            await self._connection.drained()

    async def send(
        self, status: int, headers: CIMultiDict[str], body: bytes, reason: str | None = None
    ) -> None:
        headers.setdefault("Content-Length", str(len(body)))
        head = self._head(status, headers, reason)
        self._write(head if self._is_bodiless else head + body)
        await self._connection.drained()

    def hang_up(self) -> None:
        self._connection.close()

    def reset(self) -> None:
        self._connection.flush()
        if not self._transport.is_closing():
            connected = self._transport.get_extra_info("socket")
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._transport.abort()

    def hand_over(self, protocol: asyncio.Protocol) -> None:
        """Give the connection to another protocol, after an upgrade."""
        self.started, self.keep_alive = True, False
        self.message.end()
        self._connection.flush()
        self._connection.forget()
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)

    def finish(self) -> None:
        if self._is_chunked:
            self._write(b"0\r\n\r\n")

    def _head(self, status: int, headers: CIMultiDict[str], reason: str | None) -> bytes:
        self.started = True
        self._is_bodiless = self.method == "HEAD" or status in (204, 304)
        has_no_length = not self._is_bodiless and "Content-Length" not in headers
        if has_no_length and not self._is_http_10:
            self._is_chunked, headers["Transfer-Encoding"] = True, "chunked"
        if self._is_http_10 or not self.message.is_complete or self._connection.is_closing_down:
            self.keep_alive = False
        if not self.keep_alive:
            headers["Connection"] = "close"
        headers.setdefault("Date", _date(int(time.time())))
        return head_bytes(
            f"HTTP/1.1 {status} {responses.get(status, '') if reason is None else reason}", headers
        )

    def _write(self, data: bytes) -> None:
        if self._transport.is_closing():
            self.mark_gone()
        elif not self.gone_at:
            self._connection.write(data)


class ClientConnection(MessageParser):
    """An agent's connection. Its requests are answered in order, even after a hang-up."""

    passes_websockets = False
    """Whether a request for one is answered as it is. By default its Upgrade header is dropped."""

    def __init__(
        self,
        answer: Callable[[ClientRequest], Awaitable[None]],
        on_hang_up: Callable[[ClientRequest], None],
        open_connections: set["ClientConnection"],
    ) -> None:
        self._answer, self._on_hang_up = answer, on_hang_up
        self._open_connections = open_connections
        self._parser = httptools.HttpRequestParser(self)
        self._waiting: deque[ClientRequest] = deque()
        self._writable: asyncio.Future[None] | None = None
        self.is_closing_down = False
        self.idle_since: float | None = time.monotonic()

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._open_connections.add(self)

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if not self._keeps_upgrade():
                self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._refuse()
        if self.head_overflows(data) or len(self._waiting) > MAX_PIPELINED:
            self._refuse()

    def on_url(self, part: bytes) -> None:
        self.line += part

    def on_headers_complete(self) -> None:
        parser, self.in_head, self.head_size = self._parser, False, 0
        if (parser.should_upgrade() and not self._keeps_upgrade()) or self.message is None:
            return
        if self.message.has_unknown_coding:
            raise httptools.HttpParserError
        self._waiting.append(ClientRequest(self, self.message, parser))
        if self.idle_since is not None:
            self.idle_since, self._task = None, self._loop.create_task(self._answer_in_order())

    def on_message_complete(self) -> None:
        if self.message and not self._parser.should_upgrade():
            self.message.end()
            self.message = None

    def _keeps_upgrade(self) -> bool:
        wanted = self.message.headers.get("Upgrade", "") if self.message else ""
        return self.passes_websockets and wanted.lower() == "websocket"

    def _decline_upgrade(self, rest: bytes) -> None:
        """Parse the request again without its Upgrade header, or llhttp would skip its body."""
        method, message = self._parser.get_method().decode(), self.message
        if message is None or not message.headers.popall("Upgrade", None) or method == "CONNECT":
            self._refuse()
            return
        path, version = self.line.decode(errors="surrogateescape"), self._parser.get_http_version()
        self._parser = httptools.HttpRequestParser(self)
        self.data_received(head_bytes(f"{method} {path} HTTP/{version}", message.headers) + rest)

    def _refuse(self) -> None:
        if not self._waiting and not self.transport.is_closing():
            self.write(_BAD_REQUEST)
        self.close()

    async def _answer_in_order(self) -> None:
        while self._waiting and not self.transport.is_closing():
            await self._answer(request := self._waiting[0])
            self._waiting.popleft()
            request.finish()
            if not request.message.is_complete:
                request.message.end("It is not wanted.")
                self._loop.call_later(LINGER_S, self.close)
            elif not request.keep_alive or self.is_closing_down:
                self.close()
            request.message.take()
            if not request.keep_alive:
                return
        self.idle_since = time.monotonic()

    @property
    def is_awaiting_an_answer(self) -> bool:
        """Whether a request is being answered. A GET does not count, as it may never end."""
        return bool(self._waiting) and self._waiting[0].method != "GET"

    def close_when_idle(self) -> None:
        """Close now if idle, and otherwise after the answer."""
        self.is_closing_down = True
        if not self._waiting:
            self.close()

    def forget(self) -> None:
        self._open_connections.discard(self)

    def connection_lost(self, error: Exception | None) -> None:
        self.forget()
        self.resume_writing()
        for request in self._waiting:
            request.message.end("The agent hung up.")
            self._on_hang_up(request)

    def pause_writing(self) -> None:
        self._writable = self._loop.create_future()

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
