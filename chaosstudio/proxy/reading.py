"""Finding the messages in an upstream's response as its bytes go by."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from chaosstudio.data.jsondata import ABSENT
from chaosstudio.domain.limits import Limits
from chaosstudio.net.decoding import Decoder, ExpandsTooFar, Undecodable
from chaosstudio.protocols.base import ProtocolAdapter
from chaosstudio.protocols.sse import SseParser
from chaosstudio.proxy.memory import Reservation


@dataclass(slots=True)
class Frame:
    """One event of a stream, a whole plain body, or some bytes with no message in them."""

    raw: bytes
    """As it should be sent on: a stream is decoded, and a plain body is not."""
    data: bytes | None = None
    """The message in it, if any."""


class Oversized:
    """The start, size and hash of a message that is too large to hold."""

    def __init__(self, start: bytes, keep: int) -> None:
        self.head = start[:keep]
        self.size = len(start)
        self.hash = hashlib.sha256(start)

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.hash.update(chunk)


class ReplyReader:
    """Splits a response into frames, within the limits on what the proxy may hold."""

    def __init__(self, headers: Mapping[str, str], limits: Limits, memory: Reservation) -> None:
        self.is_stream = headers.get("Content-Type", "").lower().startswith("text/event-stream")
        self.oversized: Oversized | None = None
        self.body = b""
        """A plain response's decoded body, once it has ended."""
        self._decoder = Decoder(headers.get("Content-Encoding", ""))
        self._limits = limits
        self._memory = memory
        self._parser = SseParser()
        self._buffer = self._parser.pending if self.is_stream else bytearray()

    def feed(self, chunk: bytes, last: bool) -> list[Frame]:
        """Return the frames that this chunk completes. Raises Undecodable."""
        if self.is_stream:
            chunk = self._decoder.feed(chunk, self._limits.max_reply_bytes)
        if self.oversized:
            self.oversized.add(chunk)
            return [Frame(chunk)]
        held = len(self._buffer)
        if self.is_stream:
            frames = [Frame(event.raw, event.data) for event in self._parser.feed(chunk)]
        else:
            frames = []
            self._buffer += chunk
        has_room = self._memory.grow(len(self._buffer) - held)
        size, limits = len(self._buffer), self._limits
        if size > limits.max_reply_bytes or (not has_room and size > limits.max_kept_body_bytes):
            return [*frames, self._give_up()]
        if last and self._buffer:
            frames.append(self._rest() if self.is_stream else self._whole_body())
        return frames

    def unfinished(self) -> Frame:
        """Take the bytes that no frame has covered yet."""
        return self._rest()

    def _rest(self) -> Frame:
        frame = Frame(bytes(self._buffer))
        self._memory.grow(-len(self._buffer))
        self._buffer.clear()
        return frame

    def _give_up(self) -> Frame:
        frame = self._rest()
        is_readable = self.is_stream or self._decoder.is_identity
        self.oversized = Oversized(
            frame.raw, self._limits.max_kept_body_bytes if is_readable else 0
        )
        return frame

    def _whole_body(self) -> Frame:
        raw = bytes(self._buffer)
        try:
            self.body = self._decoder.feed(raw, self._limits.max_reply_bytes)
        except ExpandsTooFar:
            return self._give_up()
        except Undecodable:
            self.body = raw
        self._buffer.clear()
        return Frame(raw, self.body)


class JoiningReader(ReplyReader):
    """Reads a response as one reply, even if it is empty or spread over many events."""

    def __init__(
        self,
        headers: Mapping[str, str],
        limits: Limits,
        memory: Reservation,
        adapter: ProtocolAdapter,
    ) -> None:
        super().__init__(headers, limits, memory)
        self._dialogue, self._is_over = adapter, False
        self._raw = bytearray()
        self._events: list[bytes] = []

    def feed(self, chunk: bytes, last: bool) -> list[Frame]:
        frames = super().feed(chunk, last)
        if not self.is_stream:
            return frames or ([Frame(b"", b"")] if last else [])
        if self._is_over:
            return [Frame(frame.raw) for frame in frames]
        raw = b"".join([frame.raw for frame in frames])
        events = [frame.data for frame in frames if frame.data]
        self._raw += raw
        self._events += events
        has_room = not raw or self._memory.grow(2 * len(raw))
        is_complete = last or any(map(self._dialogue.ends_stream, events))
        size, limits = len(self._raw), self._limits
        is_too_large = size > limits.max_reply_bytes
        if self.oversized or is_too_large or (not has_room and size > limits.max_kept_body_bytes):
            self._is_over, rest = True, self.unfinished()
            self.oversized = Oversized(rest.raw, limits.max_kept_body_bytes)
            return [rest]
        return [self._joined()] if is_complete else []

    def _joined(self) -> Frame:
        message = self._dialogue.join_stream(self._events, bytes(self._raw))
        self._is_over, raw = True, self.unfinished().raw
        return Frame(raw, None if message is ABSENT else self._dialogue.encode(message))

    def unfinished(self) -> Frame:
        held, self._raw, self._events = bytes(self._raw), bytearray(), []
        self._memory.grow(-2 * len(held))
        return Frame(held + super().unfinished().raw)
