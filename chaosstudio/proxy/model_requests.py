"""Preparing a long request to a model for the record, with work only on what is new in it.

Each request repeats the conversation so far. It is therefore handled in **parts**: each item of a
top-level list, such as a message or a tool, and each other member. A run remembers what it has
found out about a part under the part's fingerprint. It keeps no content and no secret.
"""

import hashlib
import marshal
from collections.abc import Container, Iterator
from typing import NamedTuple

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.credentials.search import credential_fields, credentials_in_data, fields_of
from chaosstudio.data.clipping import with_clipped_texts
from chaosstudio.data.jsondata import Json, json_bytes
from chaosstudio.domain.pieces import (
    Measure,
    Piece,
    Splitter,
    StoredRequest,
    digest_of_meanings,
    meaning_of,
    parts_of,
    request_size,
)
from chaosstudio.protocols.models import ModelAdapter

MAX_KNOWN_PARTS = 20_000
"""Once a run knows more, it forgets them all, and the next request is read in full."""


class Part(NamedTuple):
    name: str
    """Of its member, as the search for credentials takes it."""
    value: Json
    fingerprint: bytes
    """Equal only for the same value under the same name."""
    size: int

    @classmethod
    def of(cls, name: str, value: Json) -> "Part":
        # It is ten times as fast as JSON. Later versions vary with how objects are shared.
        data = marshal.dumps((name, value), 2)
        return cls(name, value, hashlib.sha256(data).digest(), len(data))


class Kept(NamedTuple):
    """What is known of a part as the record keeps it."""

    measure: Measure
    meaning: str
    is_changed: bool
    is_clipped: bool


class KeptRequest(NamedTuple):
    whole: Json
    """The request, masked and clipped."""
    is_clipped: bool
    inline: Json
    """The same without its large members."""
    stored: StoredRequest
    pieces: list[Piece]
    """Those that the run lacks."""


class KnownParts:
    """What one process knows of the parts of one run's requests."""

    def __init__(self) -> None:
        self.without_credentials: set[bytes] = set()
        self.meanings: dict[bytes, str] = {}
        self._kept: dict[bytes, Kept] = {}
        self._redactor: Redactor | None = None

    def kept_by(self, redactor: Redactor) -> dict[bytes, Kept]:
        """Return the parts that this redactor has masked. Another's work is never used."""
        if redactor is not self._redactor:
            self._redactor, self._kept = redactor, {}
        return self._kept

    def make_room(self) -> None:
        if max(map(len, (self.without_credentials, self.meanings, self._kept))) > MAX_KNOWN_PARTS:
            self.without_credentials, self.meanings, self._kept = set(), {}, {}

    def credential_fields(self, declarations: Json) -> list[tuple[str, str]]:
        """Return the named credentials in a request's tools and servers."""
        fingerprint = hashlib.sha256(b"fields" + marshal.dumps(declarations, 2)).digest()
        if fingerprint in self.without_credentials:
            return []
        if not (found := [*credential_fields(declarations)]):
            self.make_room()
            self.without_credentials.add(fingerprint)
        return found


class ModelRequest:
    """One request, for which `can_be_split` holds."""

    def __init__(self, body: dict[str, Json], known: KnownParts) -> None:
        known.make_room()
        self._body, self._known = body, known
        self._parts = {
            member: [Part.of(name, item) for item in parts_of(value)]
            for member, (name, value) in zip(body, fields_of(body), strict=True)
        }
        clean = known.without_credentials
        self._unsearched = [part for part in self._all_parts() if part.fingerprint not in clean]

    def _all_parts(self) -> Iterator[Part]:
        for parts in self._parts.values():
            yield from parts

    @property
    def bytes_to_search(self) -> int:
        return sum(part.size for part in self._unsearched)

    def credentials(self) -> list[str]:
        """Return the credentials in the request, in order."""
        found = []
        for part in self._unsearched:
            if own := credentials_in_data(part.value, part.name):
                found += own
            else:
                self._known.without_credentials.add(part.fingerprint)
        return [*dict.fromkeys(found)]

    @property
    def bytes_to_digest(self) -> int:
        known = self._known.meanings
        conversation = ModelAdapter.content_of(self._parts).values()
        return sum(p.size for parts in conversation for p in parts if p.fingerprint not in known)

    def conversation_digest(self) -> str:
        """Return the digest of the conversation as it was sent."""
        conversation = ModelAdapter.content_of(self._parts)
        meanings = {name: [*map(self._meaning_of, parts)] for name, parts in conversation.items()}
        return digest_of_meanings(meanings)

    def _meaning_of(self, part: Part) -> str:
        if (meaning := self._known.meanings.get(part.fingerprint)) is None:
            meaning = self._known.meanings[part.fingerprint] = meaning_of(part.value)
        return meaning

    def bytes_to_mask(self, known: dict[bytes, Kept]) -> int:
        facts = ((part, known.get(part.fingerprint)) for part in self._all_parts())
        return sum(part.size for part, kept in facts if kept is None or kept.is_changed)

    def kept(
        self,
        redactor: Redactor,
        known: dict[bytes, Kept],
        stored_pieces: Container[str],
        *,
        size: int,
        max_part_bytes: int,
    ) -> KeptRequest:
        """Mask the request, clip its longest parts, and cut it into pieces.

        `known` is from `KnownParts.kept_by`, and `size` is the request's on the wire.
        """
        whole, facts = {}, dict[str, list[Kept]]()
        for member, parts in self._parts.items():
            done = [self._keep(part, redactor, known, max_part_bytes) for part in parts]
            name, values = redactor.text(member), [value for value, _ in done]
            whole[name] = values if isinstance(self._body[member], list) else values[0]
            facts[name] = [kept for _, kept in done]
        measures = {name: [kept.measure for kept in own] for name, own in facts.items()}
        conversation = ModelAdapter.content_of(facts)
        splitter = Splitter(stored_pieces)
        inline, members = splitter.split(whole, measures)
        stored = StoredRequest(
            members=members,
            size=min(size, request_size(whole, measures)),
            conversation=digest_of_meanings(
                {name: [kept.meaning for kept in own] for name, own in conversation.items()}
            ),
        )
        is_clipped = any(kept.is_clipped for own in facts.values() for kept in own)
        return KeptRequest(whole, is_clipped, inline, stored, [*splitter.new.values()])

    def _keep(
        self, part: Part, redactor: Redactor, known: dict[bytes, Kept], limit: int
    ) -> tuple[Json, Kept]:
        kept = known.get(part.fingerprint)
        if kept and not kept.is_changed:
            return part.value, kept
        value = masked = redactor.json(part.value)
        measure = Measure.of(masked)
        if measure.size > limit and len(json_bytes(part.value)) > limit:
            value = with_clipped_texts(masked, limit)
            measure = Measure.of(value)
        is_changed = value != part.value
        meaning = meaning_of(value) if is_changed else self._meaning_of(part)
        kept = known[part.fingerprint] = Kept(measure, meaning, is_changed, value is not masked)
        return value, kept
