"""Requests to a model, stored so that a run keeps each message once.

Each request repeats the conversation so far. It is therefore cut into pieces, each named by a
digest of its content, and a run stores a piece only the first time. No field is known by name:

- A large top-level member, such as a system prompt, is a piece.
- So is each item of a large top-level list, such as a message or a tool.
- So is each long text inside those. A message that only gains or loses a `cache_control` marker
  shares its texts with its earlier form.
- The list itself is a tree of pieces. A group of digests ends after one that ends in certain
  digits, so the groups depend on content and not on position. A request that adds, drops or
  changes messages anywhere needs new groups only around them, and on the way up to the root.

Nothing depends on which request came before, so parallel conversations, retries and several
proxies need no coordination.
"""

import hashlib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from math import inf
from typing import Annotated, NamedTuple

from pydantic import Field

from chaosstudio.data.base_models import MAX_NAME_LENGTH, Record
from chaosstudio.data.jsondata import (
    Json,
    Location,
    canonical,
    json_bytes,
    with_texts,
)

DIGEST_LENGTH = 20
MIN_PIECE_BYTES = 400
MAX_MEMBERS, MAX_ITEMS = 200, 50_000
"""The members and the list items of one request. One with more is clipped whole."""
GROUP_ENDINGS, MAX_GROUP = "048", 16
MAX_DEPTH = 24
MAX_GROWTH = 8
"""How many times its size on the wire a request may have, once its secrets are masks."""

Digest = Annotated[str, Field(pattern=rf"^[0-9a-f]{{{DIGEST_LENGTH}}}$")]


class Piece(Record):
    """A `value`, or a list that is made of `items` or of `groups`."""

    digest: Digest
    value: Json = None
    texts: tuple[tuple[Location, Digest], ...] = ()
    """The long texts of `value`, which has an empty text in the place of each."""
    items: tuple[Digest, ...] = ()
    groups: tuple[Digest, ...] = ()
    """Lists to be joined."""

    @property
    def needs(self) -> list[str]:
        return [*(digest for _, digest in self.texts), *self.items, *self.groups]


class StoredRequest(Record):
    """What is kept of a request beside its small members."""

    members: dict[str, Digest]
    """The piece of each large member, which is null in the call's stored `arguments`."""
    size: int = Field(ge=0)
    """The request's bytes."""
    conversation: Digest
    """The `conversation_digest` of the request."""


class Measure(NamedTuple):
    """The digest and the size of a value's JSON."""

    digest: str
    size: int

    @classmethod
    def of(cls, value: Json) -> "Measure":
        data = json_bytes(value)
        return cls(_digest(data), len(data))


Measures = Mapping[str, Sequence[Measure]]
"""For each member of a request, those of its `parts_of`."""


def parts_of(member: Json) -> list[Json]:
    """The items of a member that is a list, or else the member itself."""
    return member if isinstance(member, list) else [member]


def request_size(request: dict[str, Json], measures: Measures) -> int:
    """The size of a request's JSON, without writing its parts again."""
    outline = {k: [0] * len(v) if isinstance(v, list) else 0 for k, v in request.items()}
    return len(json_bytes(outline)) + sum(one.size - 1 for own in measures.values() for one in own)


def conversation_digest(content: Json) -> str:
    """A digest that is equal for requests with the same conversation, as a retry has."""
    if not can_be_split(content):
        return meaning_of(content)
    return digest_of_meanings({k: [*map(meaning_of, parts_of(v))] for k, v in content.items()})


def meaning_of(part: Json) -> str:
    """A digest that is equal for equal values, however they are written."""
    return _digest(canonical(part).encode())


def digest_of_meanings(meanings: Mapping[str, Sequence[str]]) -> str:
    """The `conversation_digest`, from the `meaning_of` each part of each member."""
    return meaning_of({name: "".join(own) for name, own in meanings.items()})


def can_be_split(request: Json) -> bool:
    if not isinstance(request, dict) or len(request) > MAX_MEMBERS:
        return False
    items = sum(len(value) for value in request.values() if isinstance(value, list))
    return items <= MAX_ITEMS and all(len(name) <= MAX_NAME_LENGTH for name in request)


class Splitter:
    """Cuts requests into pieces, and gathers in `new` those that are not `stored` yet."""

    def __init__(self, stored: Container[str]) -> None:
        self._stored = stored
        self.new: dict[str, Piece] = {}
        """By digest. Each comes after those that it needs."""

    def split(
        self, request: dict[str, Json], measures: Measures | None = None
    ) -> tuple[dict[str, Json], dict[str, str]]:
        """Return the request without its large members, and the digest of each of those."""
        measures = measures or {k: [*map(Measure.of, parts_of(v))] for k, v in request.items()}
        members = {}
        for name, value in request.items():
            if sum(one.size for one in measures[name]) >= MIN_PIECE_BYTES:
                parts = zip(parts_of(value), measures[name], strict=True)
                digests = [self._value(part, measure.digest) for part, measure in parts]
                members[name] = self._list(digests) if isinstance(value, list) else digests[0]
        return request | dict.fromkeys(members), members

    def _value(self, value: Json, digest: str) -> str:
        if self._is_new(digest):
            texts = []

            def take_out(at: Location, text: str) -> str:
                if not at or len(text) < MIN_PIECE_BYTES:
                    return text
                texts.append((at, self._value(text, Measure.of(text).digest)))
                return ""

            rest = with_texts(value, take_out)
            self.new[digest] = Piece(digest=digest, value=rest, texts=tuple(texts))
        return digest

    def _list(self, digests: list[str]) -> str:
        field = "items"
        while field == "items" or len(digests) > 1:
            digests, field = [self._group(field, group) for group in _grouped(digests)], "groups"
        return digests[0]

    def _group(self, field: str, digests: list[str]) -> str:
        if self._is_new(digest := _digest("".join([field, *digests]).encode())):
            self.new[digest] = Piece.model_validate({"digest": digest, field: digests})
        return digest

    def _is_new(self, digest: str) -> bool:
        return digest not in self._stored and digest not in self.new


def _grouped(digests: list[str]) -> Iterator[list[str]]:
    group: list[str] = []
    for digest in digests:
        group.append(digest)
        if len(group) == MAX_GROUP or (len(group) > 1 and digest[-1] in GROUP_ENDINGS):
            yield group
            group = []
    if group:
        yield group


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


class _Extent(NamedTuple):
    size: float = inf
    """Infinite if a piece is missing or does not fit."""
    items: int = 0


class Joiner:
    """Puts requests together again. They share their messages, which must not be changed.

    Pieces may have been uploaded, so a request is measured and checked before it is built.
    """

    def __init__(self, pieces: Mapping[str, Piece]) -> None:
        self._pieces = pieces
        self._extents: dict[str, _Extent] = {}
        self._values: dict[str, Json] = {}

    def join(self, small_members: Json, stored: StoredRequest) -> Json | None:
        """Return the whole request, or None if the pieces do not make one."""
        size, items = _sum(map(self._extent, stored.members.values()))
        fits = size <= MAX_GROWTH * stored.size and items <= MAX_ITEMS
        if not (fits and isinstance(small_members, dict)):
            return None
        return small_members | {name: self._value(one) for name, one in stored.members.items()}

    def _extent(self, digest: str, depth: int = 0) -> _Extent:
        if digest not in self._extents:
            piece, extent = self._pieces.get(digest), _Extent()
            if piece and depth < MAX_DEPTH and self._is_well_formed(piece):
                size, items = _sum(self._extent(one, depth + 1) for one in piece.needs)
                own = 0 if piece.items or piece.groups else len(json_bytes(piece.value))
                extent = _Extent(size + own, items + len(piece.items))
            self._extents[digest] = extent
        return self._extents[digest]

    def _is_well_formed(self, piece: Piece) -> bool:
        if not all(digest in self._pieces for digest in piece.needs):
            return False
        texts = [self._pieces[digest] for _, digest in piece.texts]
        return (
            all(isinstance(text.value, str) and not text.needs for text in texts)
            and not any(_is_a_list(self._pieces[digest]) for digest in piece.items)
            and all(_is_a_list(self._pieces[digest]) for digest in piece.groups)
        )

    def _value(self, digest: str) -> Json:
        if digest not in self._values:
            piece = self._pieces[digest]
            if piece.groups:
                value = [*chain.from_iterable(map(self._value, piece.groups))]
            elif piece.items:
                value = [*map(self._value, piece.items)]
            else:
                texts = {at: self._pieces[one].value for at, one in piece.texts}
                value = with_texts(piece.value, texts.get) if texts else piece.value
            self._values[digest] = value
        return self._values[digest]


def _is_a_list(piece: Piece) -> bool:
    return bool(piece.items or piece.groups)


def _sum(extents: Iterable[_Extent]) -> _Extent:
    found = list(extents)
    return _Extent(sum(one.size for one in found), sum(one.items for one in found))


def distinct_values(requests: Iterable[Mapping[str, Json]]) -> list[Json]:
    """The members and list items of requests, with each that they share given once."""
    found: dict[int, Json] = {}
    for member in chain.from_iterable(request.values() for request in requests):
        values = parts_of(member)
        found.update(zip(map(id, values), values, strict=True))
    return [*found.values()]
