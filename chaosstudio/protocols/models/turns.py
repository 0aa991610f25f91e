"""Knowing a request to a model again, although its ids and timestamps are new.

A request's **key** is its digest with each id and timestamp blanked. The recorded reply may repeat
some of those, as when the model passes on the id of a ticket that a tool has just made. Each
such **echo** is noted by its places in the request. A replay takes the new value from those places.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from chaosstudio.data.jsondata import Json, canonical, objects_at, text_at

MAX_ECHOES = 1000
_NOT_SHOWN_TO_THE_MODEL = frozenset(
    ("metadata", "prompt_cache_key", "safety_identifier", "seed", "user")
)

# The patterns read JSON text, in which a word may follow the escape of a line break.
_START, _END = r"(?:(?<![\w\\])|(?<=\\[nrt]))", r"(?!\w)"
_TIME = r"\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?"
_SHAPES = (
    rf"(?:\d{{4}}-\d\d-\d\d[T ])?{_TIME}",
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"\d{10,20}(?:\.\d{1,9})?",  # An epoch time, or a long serial number
    r"(?=[\w-]{1,80}?\d)[A-Za-z][A-Za-z0-9]{0,30}(?:[_-][A-Za-z0-9]{1,64}){1,8}",  # T-1001
    r"(?=[A-Za-z]{0,63}\d)(?=\d{0,63}[A-Za-z])[A-Za-z0-9]{8,64}",  # 9f86d081
    r"[a-z]{2,10}_(?=[a-z]{0,63}[A-Z])[A-Za-z]{20,64}",  # call_ and random letters
)
_ERROR_CODE = r"(?i:code|e|err|errno|error|http|status)[_-]?\d{3,5}(?![\w-])"
_QUOTE = r"""\\*["']?"""
_NAMED_AN_ID = rf"(?:(?<![A-Za-z])(?:id|ID)|Id){_QUOTE} ?[:= ] ?{_QUOTE}|#"
_NO_PLAIN_WORD = r"(?=[A-Za-z]*+[\d_-])"
# The positive lookaheads only make it faster.
_VARYING = re.compile(
    rf"(?=[\w#])(?:{_START}{_NO_PLAIN_WORD}(?!{_ERROR_CODE})(?P<shaped>{'|'.join(_SHAPES)}){_END}"
    rf"|(?=[iI#])(?P<name>{_NAMED_AN_ID})(?P<number>\d{{1,9}})(?![\w-]|[.:]\d))",
    re.ASCII,
)
_NUMBER = re.compile(rf"{_START}\d{{1,9}}{_END}", re.ASCII)
_PIECE = re.compile(r"\\[nrt]|([0-9a-z]{3,})")
_SIGNED = re.compile(r'"signature": ?"[^"]')
"""A provider refuses reasoning that no longer fits its signature."""

Echoes = Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class TurnRequest:
    key: str
    digest: str
    """Of the request with its ids and timestamps."""
    values: Sequence[str]
    """Those ids and timestamps, in order."""
    continues: bool
    """Whether it leaves out earlier requests, which the provider holds."""
    refers_to_replies: bool
    """Whether it names parts of earlier replies by their ids, in place of repeating them."""

    @classmethod
    def of(cls, model: str, body: dict[str, Json], context: Iterable[str] = ()) -> Self | None:
        """Read a request, or return None if it must not be replayed.

        Requests match only if their `context` is the same too.
        """
        if body.get("conversation"):  # Each request adds to it, so none can be left out.
            return None
        text = canonical({k: v for k, v in body.items() if k not in _NOT_SHOWN_TO_THE_MODEL})
        values: list[str] = []

        def blank(found: re.Match[str]) -> str:
            values.append(_value(found))
            return f"{found['name'] or ''}\0"

        exact = canonical([model, _held_by_the_provider(body), sorted(context)])
        key, digest = _digest(exact + _VARYING.sub(blank, text)), _digest(exact + text)
        continues = bool(body.get("previous_response_id") or continued_reply(body))
        return cls(key, digest, values, continues, bool(_items_referred_to(body)))

    def echoes_in(self, reply: str) -> dict[str, tuple[int, ...]] | None:
        """Return the places of each value that a reply repeats, or None if they are too many."""
        said = {*map(_value, _VARYING.finditer(reply)), *_NUMBER.findall(reply)}
        pieces = _pieces_beside(set(self.values), reply)
        places = defaultdict(list)
        for place, value in enumerate(self.values):
            if value in said or not pieces.isdisjoint(_pieces_of_id(value)):
                places[value].append(place)
        if sum(map(len, places.values())) > MAX_ECHOES:
            return None
        return {value: tuple(own) for value, own in places.items()}

    def answered_by(self, reply: str, echoes: Echoes) -> str | None:
        """Return a recorded reply with this request's values, or None if that is in doubt."""
        new: dict[str, str] = {}
        for old, places in echoes.items():
            now = {self.values[place] for place in places if place < len(self.values)}
            if len(now) != 1:
                return None
            if now != {old}:
                new[old] = now.pop()
        if not new:
            return reply
        # A short number that is not called an id may be an amount that happens to equal one.
        if not new.keys().isdisjoint(_NUMBER.findall(_VARYING.sub(" ", reply))):
            return None
        # The model may have made something of an id, such as a file's name.
        gone = (piece for old in new for piece in _pieces_of_id(old) - _pieces_of_id(new[old]))
        if _SIGNED.search(reply) or not _pieces_beside(echoes, reply).isdisjoint(gone):
            return None

        def renewed(found: re.Match[str]) -> str:
            old = _value(found)
            return f"{found['name'] or ''}{new.get(old, old)}"

        return _VARYING.sub(renewed, reply)


def continued_reply(body: Json) -> str:
    """Return the id of the reply from which a request continues a thread, if it does."""
    return text_at(body, "thread", "previous_message_id")


def as_a_new_thread(earlier: Sequence[tuple[Json, Json]], body: Json) -> Json:
    """Return a request that starts a thread with the earlier requests and replies of another."""
    whole, messages = dict[str, Json](), list[Json]()
    for request, reply in (*earlier, (body, None)):
        whole |= request
        messages += [message for _, message in objects_at(request, "messages")]
        messages += [{"role": "assistant", "content": reply.get("content")}] if reply else []
    return whole | {"messages": messages, "thread": earlier[0][0]["thread"]}


def _value(found: re.Match[str]) -> str:
    return found["shaped"] or found["number"]


def _pieces_beside(values: Container[str], text: str) -> set[str]:
    """Return the runs of letters and digits in a text, but for those inside these values."""
    rest = _VARYING.sub(lambda found: " " if _value(found) in values else found[0], text)
    return set(_PIECE.findall(rest.lower()))


def _pieces_of_id(value: str) -> set[str]:
    """Return the runs of letters and digits by which an id would be known. A time has none."""
    if ":" in value or "." in value:
        return set()
    return {piece for piece in _PIECE.findall(value.lower()) if not piece.isalpha()}


def _items_referred_to(body: dict[str, Json]) -> list[Json]:
    items = (item for _, item in objects_at(body, "input"))
    return [item.get("id") for item in items if text_at(item, "type") == "item_reference"]


def _held_by_the_provider(body: dict[str, Json]) -> list[Json]:
    """Return the ids that stand for content which the request leaves out."""
    return [
        body.get("previous_response_id"),
        body.get("thread"),
        body.get("cachedContent"),
        body.get("prompt"),
        *_items_referred_to(body),
    ]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
