"""Server-sent events: writing one, and splitting a stream into them without losing a byte."""

import re
from dataclasses import dataclass

from chaosstudio.data.jsondata import Json, json_bytes

_EVENT_END = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}")
_BOM = b"\xef\xbb\xbf"


@dataclass(frozen=True, slots=True)
class SseEvent:
    raw: bytes

    @property
    def data(self) -> bytes:
        return b"\n".join(self.values(b"data"))

    def values(self, field: bytes) -> list[bytes]:
        return [value for name, value, _ in self._lines() if name == field]

    def without(self, field: bytes) -> "SseEvent":
        return SseEvent(b"".join(line for name, _, line in self._lines() if name != field))

    def with_data(self, data: bytes) -> "SseEvent":
        kept = b"".join(line for name, _, line in self._lines() if name not in (b"data", b""))
        lines = b"".join(b"data: " + line + b"\n" for line in data.splitlines() or [b""])
        return SseEvent(kept + lines + b"\n")

    def _lines(self) -> list[tuple[bytes, bytes, bytes]]:
        lines = []
        for line in self.raw.splitlines(keepends=True):
            name, _, value = line.removeprefix(_BOM).rstrip(b"\r\n").partition(b":")
            lines.append((name, value.removeprefix(b" "), line))
        return lines


class SseParser:
    def __init__(self) -> None:
        self.pending = bytearray()
        """The start of an event that has not ended yet."""

    def feed(self, chunk: bytes) -> list[SseEvent]:
        """Return the events that this chunk completes."""
        search_from = max(len(self.pending) - 3, 0)
        self.pending += chunk
        events, start = [], 0
        while end := _EVENT_END.search(self.pending, search_from):
            events.append(SseEvent(bytes(self.pending[start : end.end()])))
            start = search_from = end.end()
        del self.pending[:start]
        return events


def event_bytes(data: Json, name: str = "") -> bytes:
    return (f"event: {name}\n" if name else "").encode() + b"data: " + json_bytes(data) + b"\n\n"
