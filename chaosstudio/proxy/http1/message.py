"""An HTTP message as it arrives, on either side of the proxy."""

import asyncio
from typing import Any

from multidict import CIMultiDict

MAX_HEAD_BYTES = 128 << 10
MAX_BUFFERED_BYTES = 256 << 10
MAX_UNSENT_BYTES = 32 << 10


class ConnectionLost(Exception):
    """The connection failed before the message had ended."""


class Message:
    """Headers, and a body that is read as it comes. A slow reader pauses the sender."""

    __slots__ = ("_chunks", "_problem", "_size", "_transport", "_waiter", "headers", "is_complete")

    def __init__(self, transport: asyncio.Transport) -> None:
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.is_complete = False
        self._transport = transport
        self._chunks: list[bytes] = []
        self._size = 0
        self._problem: str | None = None
        self._waiter: asyncio.Future[None] | None = None

    @property
    def has_unknown_coding(self) -> bool:
        """Whether it has a Transfer-Encoding that llhttp leaves on the body, such as gzip."""
        if "Transfer-Encoding" not in self.headers:
            return False
        codings = ",".join(self.headers.getall("Transfer-Encoding")).lower().split(",")
        return any(coding.strip() not in ("chunked", "identity") for coding in codings)

    def feed(self, chunk: bytes) -> None:
        if self._problem is None:
            self._chunks.append(chunk)
            self._size += len(chunk)
            if self._size > MAX_BUFFERED_BYTES:
                self._transport.pause_reading()
            if self._waiter:
                self._wake()

    def end(self, problem: str | None = None) -> None:
        if not self.is_complete:
            self.is_complete, self._problem = problem is None, self._problem or problem
            self._wake()

    async def read(self) -> tuple[bytes, bool]:
        """Return what has arrived, and whether that is the last of it. The last may be empty."""
        while not self._chunks and not self.is_complete:
            if self._problem:
                raise ConnectionLost(self._problem)
            self._waiter = asyncio.get_running_loop().create_future()
            await self._waiter
        return self.take(), self.is_complete

    def take(self) -> bytes:
        if self._size > MAX_BUFFERED_BYTES and not self._transport.is_closing():
            self._transport.resume_reading()
        taken, self._chunks, self._size = b"".join(self._chunks), [], 0
        return taken

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
        self._waiter = None


class MessageParser(asyncio.Protocol):
    """What both kinds of connection share: llhttp's callbacks, and writing."""

    transport: asyncio.Transport
    message: Message | None = None
    head_size = 0
    """Bytes of a head that has not ended yet. -1 when the read at hand held some body."""
    _unsent = b""

    def connection_made(self, transport: Any) -> None:
        self.transport, self._loop = transport, asyncio.get_running_loop()

    def write(self, data: bytes) -> None:
        """Send bytes once this turn of the event loop is over.

        Each send wakes another process, which may take the core. It costs less to do the work of
        all calls first, and to send a head in one piece with the bytes that follow it.
        """
        if not self._unsent:
            self._loop.call_soon(self.flush)
        self._unsent += data
        if len(self._unsent) > MAX_UNSENT_BYTES:
            self.flush()

    def flush(self) -> None:
        unsent, self._unsent = self._unsent, b""
        if unsent and not self.transport.is_closing():
            self.transport.write(unsent)

    def close(self) -> None:
        """Close the connection behind all that was written."""
        self.flush()
        self.transport.close()

    def on_message_begin(self) -> None:
        self.message, self.line, self.in_head = Message(self.transport), b"", True

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.in_head and self.message:  # What comes after the body is a trailer.
            text = value.decode("utf-8", "surrogateescape")
            self.message.headers.add(name.decode(), text.rstrip(" \t"))

    def on_body(self, chunk: bytes) -> None:
        if self.message:
            self.message.feed(chunk)
            self.head_size = -1
        else:  # Such as a body in answer to HEAD.
            self.transport.abort()

    def head_overflows(self, data: bytes) -> bool:
        """Whether too much has come that is neither body nor the end of a message."""
        self.head_size = self.head_size + len(data) if self.message and self.head_size >= 0 else 0
        return self.head_size > MAX_HEAD_BYTES + len(data)


def head_bytes(first_line: str, headers: CIMultiDict[str]) -> bytes:
    lines = [first_line, *map(": ".join, headers.items()), "\r\n"]
    return "\r\n".join(lines).encode(errors="surrogateescape")
