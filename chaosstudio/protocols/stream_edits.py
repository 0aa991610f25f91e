"""Changing a streamed reply in place, so that all which a fault does not touch stays as it came.

A fault works on the one message that a stream's events make together. Its protocol then compares
that message with the true one, and writes each difference into the events that carried the true
value. An event with no difference in it keeps its bytes.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from chaosstudio.data.jsondata import Json, json_bytes, json_or_absent
from chaosstudio.protocols.sse import SseEvent, SseParser

Slot = tuple[dict[str, Json], str]
"""An object in an event, and the name of its member that holds one piece of a text."""


@dataclass(slots=True)
class StreamEvent:
    """An event that holds a JSON object, which an edit changes in place."""

    data: dict[str, Json]
    is_dropped: bool = False
    added_before: list[dict[str, Json]] = field(default_factory=list)


def edited_stream(raw: bytes, edit: Callable[[list[StreamEvent]], None]) -> bytes:
    """Return a stream as `edit` leaves its events. Those that hold no object pass as they are."""
    parser = SseParser()
    found = [(one, json_or_absent(one.data)) for one in parser.feed(raw)]
    events = [(one, StreamEvent(data) if type(data) is dict else None) for one, data in found]
    edit([event for _, event in events if event])
    written = (_written(true, event) if event else true.raw for true, event in events)
    return b"".join(written) + parser.pending


def _written(true: SseEvent, event: StreamEvent) -> bytes:
    was = json_or_absent(true.data)

    def framed(data: dict[str, Json], like: SseEvent) -> bytes:
        name, is_named = data.get("type"), true.values(b"event") == [_name_in(was)]
        if is_named and name != was.get("type"):
            like = like.with_value(b"event", _name_in(data))
        return like.with_data(json_bytes(data)).raw

    added = b"".join(framed(data, true.only(b"event", b"data")) for data in event.added_before)
    if event.is_dropped:
        comments = true.only(b"").raw
        return added + (comments if comments.strip() else b"")
    return added + (true.raw if is_same(was, event.data) else framed(event.data, true))


def _name_in(data: dict[str, Json]) -> bytes:
    return str(data.get("type")).encode(errors="replace")


def is_same(one: Json, other: Json) -> bool:
    """Whether two values are written alike. To Python, 1 is equal to true."""
    return one is other or json_bytes(one) == json_bytes(other)


def respell(slots: Sequence[Slot], text: str) -> None:
    """Make the pieces in these slots spell `text`. Those before and after the change stay."""
    pieces = [holder[key] for holder, key in slots]
    old = "".join(pieces)
    same_start = _shared_length(old, text)
    same_end = _shared_length(old[same_start:][::-1], text[same_start:][::-1])
    start = old_end = 0
    for number, ((holder, key), piece) in enumerate(zip(slots, pieces, strict=True), start=1):
        old_end += len(piece)
        if number == len(slots) or same_start < old_end >= len(old) - same_end:
            end = old_end + len(text) - len(old)
        else:
            end = min(old_end, len(text) - same_end)
        holder[key], start = text[start:end], end


def _shared_length(one: str, other: str) -> int:
    differences = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def carry(true: Json, changed: Json, copy: Json) -> None:
    """Make the differences between two objects in a third, which is an event's form of `true`."""
    if not all(isinstance(one, dict) for one in (true, changed, copy)):
        return
    for key in true.keys() - changed.keys():
        copy.pop(key, None)
    for key, value in changed.items():
        if key in true and is_same(true[key], value):
            continue
        copy[key] = _carried(true.get(key), value, copy.get(key))


def _carried(true: Json, changed: Json, copy: Json) -> Json:
    forms = (true, changed, copy)
    if all(isinstance(one, dict) for one in forms):
        carry(*forms)
        return copy
    if all(isinstance(one, list) and len(one) == len(true) for one in forms):
        return [_carried(*items) for items in zip(*forms, strict=True)]
    return changed


class Pairing(NamedTuple):
    """How the items of a list in a changed reply stand to those of the true one."""

    kept: dict[int, int]
    """The new position of each true item that is still there, by its true position."""
    added: list[int]


def paired(
    true: Sequence[Json], changed: Sequence[Json], kind_of: Callable[[Json], Hashable]
) -> Pairing:
    """Pair each item with the true one that it is, or else with the next true one of its kind."""
    positions = {id(item): n for n, item in enumerate(true) if isinstance(item, dict)}
    pairing, start = Pairing({}, []), 0
    for position, item in enumerate(changed):
        alike = (n for n in range(start, len(true)) if kind_of(true[n]) == kind_of(item))
        if (found := positions.get(id(item))) is None and (found := next(alike, None)) is None:
            pairing.added.append(position)
        else:
            pairing.kept[found], start = position, found + 1
    return pairing


def remove_from(holder: Json, key: str, gone: set[int]) -> bool:
    """Remove from a list in an event the objects with these `id`s. Say if that emptied it."""
    items = holder.get(key) if isinstance(holder, dict) else None
    if not (gone and items and isinstance(items, list)):
        return False
    items[:] = [item for item in items if id(item) not in gone]
    return not items
