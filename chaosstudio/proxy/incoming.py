"""An HTTP message as it arrives, on either side of the proxy. llhttp does the parsing."""

import asyncio
from typing import Any

from multidict import CIMultiDict

LONGEST_HEAD = 128 << 10
HIGH_WATER = 256 << 10


class BrokeOff(Exception):
    """The connection failed before the message had ended."""


class Incoming:
    __slots__ = ("_chunks", "_problem", "_size", "_transport", "_waiter", "headers", "is_whole")

    def __init__(self, transport: asyncio.Transport) -> None:
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.is_whole = False
        self._transport = transport
        self._chunks: list[bytes] = []
        self._size = 0
        self._problem: str | None = None
        self._waiter: asyncio.Future[None] | None = None

    def feed(self, chunk: bytes) -> None:
        if self._problem is None:
            self._chunks.append(chunk)
            self._size += len(chunk)
            if self._size > HIGH_WATER:
                self._transport.pause_reading()
            self._wake()

    def end(self, problem: str | None = None) -> None:
        if not self.is_whole:
            self.is_whole, self._problem = problem is None, self._problem or problem
            self._wake()

    async def read(self) -> tuple[bytes, bool]:
        """What has arrived, and whether that is the last of it. The last may be empty."""
        while not self._chunks and not self.is_whole:
            if self._problem:
                raise BrokeOff(self._problem)
            self._waiter = asyncio.get_running_loop().create_future()
            await self._waiter
        return self.take(), self.is_whole

    def take(self) -> bytes:
        if self._size > HIGH_WATER and not self._transport.is_closing():
            self._transport.resume_reading()
        taken, self._chunks, self._size = b"".join(self._chunks), [], 0
        return taken

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Parsing(asyncio.Protocol):
    """The callbacks that requests and responses share."""

    transport: asyncio.Transport
    message: Incoming | None = None
    head_size = 0
    """Bytes of a head that has not ended yet. -1 when the read at hand held some body."""

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def on_message_begin(self) -> None:
        self.message, self.line, self.in_head = Incoming(self.transport), b"", True

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.in_head and self.message:  # What comes after the body is a trailer.
            self.message.headers.add(
                name.decode(), value.decode(errors="surrogateescape").rstrip(" \t")
            )

    def on_body(self, chunk: bytes) -> None:
        if self.message:
            self.message.feed(chunk)
            self.head_size = -1

    def is_flooded_by(self, data: bytes) -> bool:
        """Whether too much has come that is neither body nor the end of a message."""
        self.head_size = self.head_size + len(data) if self.message and self.head_size >= 0 else 0
        return self.head_size > LONGEST_HEAD + len(data)


def head_bytes(first_line: str, headers: CIMultiDict[str]) -> bytes:
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    return f"{first_line}\r\n{lines}\r\n".encode(errors="surrogateescape")
