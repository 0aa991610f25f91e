"""The client side. It adds no header, keeps no cookie, and decodes and retries nothing."""

import asyncio
from dataclasses import dataclass

import httptools
from multidict import CIMultiDict

from chaosstudio.proxy.http1.message import ConnectionLost, Message, MessageParser


@dataclass(slots=True)
class UpstreamResponse:
    status: int
    reason: str | None
    headers: CIMultiDict[str]
    content: Message | bytes

    @property
    def is_complete(self) -> bool:
        return isinstance(self.content, bytes) or self.content.is_complete

    async def read(self) -> tuple[bytes, bool]:
        """Return the next chunk, and whether it is the last."""
        if isinstance(self.content, bytes):
            return self.content, True
        return await self.content.read()


class UpstreamConnection(MessageParser):
    """A connection to a target, with one request on it at a time."""

    def __init__(self) -> None:
        self._renew_parser()
        self._head: asyncio.Future[UpstreamResponse] | None = None
        self._is_head = self._ends_by_closing = self._is_idle = False

    def _renew_parser(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        # What a client would forgive a server must not become an error of the proxy's.
        self._parser.set_dangerous_leniencies(
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
            lenient_chunked_length=True,
        )

    @property
    def is_reusable(self) -> bool:
        return self._is_idle and not self.transport.is_closing()

    def send(self, request: bytes, *, is_head: bool) -> asyncio.Future[UpstreamResponse]:
        self._head = self._loop.create_future()
        self._is_head, self._is_idle = is_head, False
        if self.transport.is_closing():
            self._fail("it was closed")
        else:
            self.write(request)
        return self._head

    def data_received(self, data: bytes) -> None:
        if self._is_idle or self._head is None:  # Nothing was asked, so the server is closing.
            self.transport.abort()
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(f"it is not HTTP: {error}")
        if self.head_overflows(data):
            self._fail("its headers are too long")
        elif self._is_head and self._head.done():  # The parser would wait for a body.
            self._renew_parser()

    def on_message_begin(self) -> None:
        if self._head and self._head.done():  # It would be taken for the next call's response.
            self.transport.abort()
        super().on_message_begin()

    def on_status(self, part: bytes) -> None:
        self.line += part

    def on_headers_complete(self) -> None:
        status, message, head = self._parser.get_status_code(), self.message, self._head
        self.in_head, self.head_size = False, 0
        if status < 200 or message is None or head is None or head.done():
            self.message = None
            return
        if message.has_unknown_coding:
            self._fail("its Transfer-Encoding is not supported")
            return
        headers, reason = message.headers, self.line.decode(errors="surrogateescape")
        is_chunked = "chunked" in headers.get("Transfer-Encoding", "").lower()
        if is_chunked:
            headers.popall("Content-Length", None)
        self._ends_by_closing = not is_chunked and "Content-Length" not in headers
        head.set_result(UpstreamResponse(status, reason, headers, message))
        if self._is_head:
            self.on_message_complete()

    def on_message_complete(self) -> None:
        if self.message:
            self.message.end()
            self.message, self._is_idle = None, self._parser.should_keep_alive()

    def connection_lost(self, error: Exception | None) -> None:
        if self.message and not self.in_head and self._ends_by_closing and error is None:
            self.message.end()
        self._fail(type(error).__name__ if error else "it was closed")

    def _fail(self, cause: str) -> None:
        if self._head and not self._head.done():
            self._head.set_exception(
                ConnectionLost(f"The connection failed with no reply ({cause}).")
            )
        elif self.message:
            self.message.end(f"The reply broke off ({cause}).")
        self.transport.abort()
