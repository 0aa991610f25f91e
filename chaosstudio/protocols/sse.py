"""Server-sent events: writing one, and splitting a stream into them without losing a byte."""

import re
from dataclasses import dataclass

from chaosstudio.data.jsondata import Json, json_bytes

_LINE_END = rb"(?:\r\n|\n|\r(?!\n))"
_EVENT_END = re.compile(_LINE_END + _LINE_END)  # With `{2}`, the search is many times as slow.
_BOM = b"\xef\xbb\xbf"


@dataclass(slots=True)
class SseEvent:
    raw: bytes

    @property
    def data(self) -> bytes:
        match self.raw.splitlines():  # Nearly every event has one of these two forms.
            case [line, b""] if line.startswith(b"data: "):
                return line[6:]
            case [name, line, b""] if name.startswith(b"event:") and line.startswith(b"data: "):
                return line[6:]
        return b"\n".join(self.values(b"data"))

    def values(self, field: bytes) -> list[bytes]:
        return [value for name, value, _ in self._lines() if name == field]

    def without(self, field: bytes) -> "SseEvent":
        return SseEvent(b"".join(line for name, _, line in self._lines() if name != field))

    def only(self, *fields: bytes) -> "SseEvent":
        """Return the event with just these fields. That of a comment has no name."""
        kept = (line for name, _, line in self._lines() if name in fields or not line.strip())
        return SseEvent(b"".join(kept))

    def with_data(self, data: bytes) -> "SseEvent":
        return self.with_value(b"data", data)

    def up_to_end_of_data(self) -> bytes:
        """Return the bytes that a client has if the connection drops at the end of the data."""
        lines = self._lines()
        last = max((n for n, (name, _, _) in enumerate(lines) if name == b"data"), default=-1)
        return b"".join(line for _, _, line in lines[: last + 1]).rstrip(b"\r\n")

    def with_value(self, field: bytes, value: bytes) -> "SseEvent":
        """Return the event with another value in a field's place, and its other lines as is."""
        lines = self._lines()
        own = [n for n, (name, _, _) in enumerate(lines) if name == field]
        at = own[0] if own else max(len(lines) - 1, 0)
        line = lines[at][2] if lines else b""
        ending = line[len(line.rstrip(b"\r\n")) :] or b"\n"
        new = b"".join(field + b": " + one + ending for one in value.splitlines() or [b""])
        before = b"".join(line for _, _, line in lines[:at])
        after = b"".join(line for name, _, line in lines[at:] if name != field)
        return SseEvent(before + new + (after or ending))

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
        if self.pending.find(b"\r", search_from) < 0:
            return self._split_at_line_feeds(search_from)
        events, start = [], 0
        while end := _EVENT_END.search(self.pending, search_from):
            events.append(SseEvent(bytes(self.pending[start : end.end()])))
            start = search_from = end.end()
        del self.pending[:start]
        return events

    def _split_at_line_feeds(self, search_from: int) -> list[SseEvent]:
        """Do the same several times as fast, for the line ending that most servers use."""
        if self.pending.find(b"\n\n", search_from) < 0:
            return []
        *ended, self.pending[:] = bytes(self.pending).split(b"\n\n")
        return [SseEvent(raw + b"\n\n") for raw in ended]


def event_bytes(data: Json, name: str = "") -> bytes:
    return (f"event: {name}\n" if name else "").encode() + b"data: " + json_bytes(data) + b"\n\n"
