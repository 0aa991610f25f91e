"""Finding the messages in an upstream's response as its bytes go by."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from chaosstudio.core.limits import Limits
from chaosstudio.net.decoding import Decoder, ExpandsTooFar, Undecodable
from chaosstudio.net.sse import SseEvent, SseParser
from chaosstudio.proxy.memory import Holding


@dataclass(slots=True)
class Piece:
    """One event of a stream, a whole plain body, or some bytes with no message in them."""

    raw: bytes
    """As it should be sent on: a stream is decoded, and a plain body is not."""
    data: bytes = b""
    """The message in it, if any."""


class Spill:
    """A message too large to read, of which only the start, the size and a hash are kept."""

    def __init__(self, start: bytes, keep: int) -> None:
        self.head = start[:keep]
        self.size = len(start)
        self.hash = hashlib.sha256(start)

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.hash.update(chunk)


class ReplyReader:
    def __init__(self, headers: Mapping[str, str], limits: Limits, holding: Holding) -> None:
        self.is_stream = headers.get("Content-Type", "").lower().startswith("text/event-stream")
        self.spill: Spill | None = None
        self.body = b""
        """A plain response's decoded body, once it has ended."""
        self._decoder = Decoder(headers.get("Content-Encoding", ""))
        self._limits = limits
        self._holding = holding
        self._parser = SseParser()
        self._buffer = self._parser.pending if self.is_stream else bytearray()

    def feed(self, chunk: bytes, last: bool) -> list[Piece]:
        """The pieces that this chunk completes. Raises Undecodable."""
        if self.is_stream:
            chunk = self._decoder.feed(chunk, self._limits.max_reply_bytes)
        if self.spill:
            self.spill.add(chunk)
            return [Piece(chunk)]
        held = len(self._buffer)
        if self.is_stream:
            pieces = [_piece(event) for event in self._parser.feed(chunk)]
        else:
            pieces = []
            self._buffer += chunk
        has_room = self._holding.grow(len(self._buffer) - held)
        size, limits = len(self._buffer), self._limits
        if size > limits.max_reply_bytes or (not has_room and size > limits.max_kept_body_bytes):
            return [*pieces, self._spill()]
        if last and self._buffer:
            pieces.append(self.unfinished() if self.is_stream else self._whole_body())
        return pieces

    def unfinished(self) -> Piece:
        """Take the bytes that no piece has covered yet."""
        piece = Piece(bytes(self._buffer))
        self._holding.grow(-len(self._buffer))
        self._buffer.clear()
        return piece

    def _spill(self) -> Piece:
        piece = self.unfinished()
        is_readable = self.is_stream or self._decoder.is_identity
        self.spill = Spill(piece.raw, self._limits.max_kept_body_bytes if is_readable else 0)
        return piece

    def _whole_body(self) -> Piece:
        raw = bytes(self._buffer)
        try:
            self.body = self._decoder.feed(raw, self._limits.max_reply_bytes)
        except ExpandsTooFar:
            return self._spill()
        except Undecodable:
            self.body = raw
        self._buffer.clear()
        return Piece(raw, self.body)


def _piece(event: SseEvent) -> Piece:
    return Piece(event.raw, event.data)
