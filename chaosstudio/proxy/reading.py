"""Finding the messages in an upstream's response as its bytes go by."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from chaosstudio.data.jsondata import ABSENT
from chaosstudio.domain.limits import Limits
from chaosstudio.net.decoding import Decoder, ExpandsTooFar, Undecodable
from chaosstudio.net.sse import SseEvent, SseParser
from chaosstudio.protocols.base import Dialogue
from chaosstudio.proxy.memory import Holding


@dataclass(slots=True)
class Piece:
    """One event of a stream, a whole plain body, or some bytes with no message in them."""

    raw: bytes
    """As it should be sent on: a stream is decoded, and a plain body is not."""
    data: bytes | None = None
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
            pieces.append(self._rest() if self.is_stream else self._whole_body())
        return pieces

    def unfinished(self) -> Piece:
        """Take the bytes that no piece has covered yet."""
        return self._rest()

    def _rest(self) -> Piece:
        piece = Piece(bytes(self._buffer))
        self._holding.grow(-len(self._buffer))
        self._buffer.clear()
        return piece

    def _spill(self) -> Piece:
        piece = self._rest()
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


class FoldingReader(ReplyReader):
    """For a protocol whose response is one reply, be it empty or spread over many events."""

    def __init__(
        self, headers: Mapping[str, str], limits: Limits, holding: Holding, dialogue: Dialogue
    ) -> None:
        super().__init__(headers, limits, holding)
        self._dialogue, self._is_over = dialogue, False
        self._raw = bytearray()
        self._events: list[bytes] = []

    def feed(self, chunk: bytes, last: bool) -> list[Piece]:
        pieces = super().feed(chunk, last)
        if not self.is_stream:
            return pieces or ([Piece(b"", b"")] if last else [])
        if self._is_over:
            return [Piece(piece.raw) for piece in pieces]
        has_room, is_whole = True, last
        for piece in pieces:
            self._raw += piece.raw
            has_room = self._holding.grow(2 * len(piece.raw))
            if piece.data:
                self._events.append(piece.data)
                is_whole = is_whole or self._dialogue.ends_stream(piece.data)
        size, limits = len(self._raw), self._limits
        is_too_large = size > limits.max_reply_bytes
        if self.spill or is_too_large or (not has_room and size > limits.max_kept_body_bytes):
            self._is_over, rest = True, self.unfinished()
            self.spill = Spill(rest.raw, limits.max_kept_body_bytes)
            return [rest]
        return [self._folded()] if is_whole else []

    def _folded(self) -> Piece:
        message = self._dialogue.folded(self._events, bytes(self._raw))
        self._is_over, raw = True, self.unfinished().raw
        return Piece(raw, None if message is ABSENT else self._dialogue.encode(message))

    def unfinished(self) -> Piece:
        held, self._raw, self._events = bytes(self._raw), bytearray(), []
        self._holding.grow(-2 * len(held))
        return Piece(held + super().unfinished().raw)


def _piece(event: SseEvent) -> Piece:
    return Piece(event.raw, event.data)
