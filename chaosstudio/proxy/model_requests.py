"""Preparing a long request to a model for the record, with work only on what is new in it.

Each request repeats the conversation so far. It is therefore handled in **parts**: each item of a
top-level list, such as a message or a tool, and each other member. A run remembers what it has
found out about a part under the part's fingerprint. It keeps no content and no secret.
"""

import marshal
from collections.abc import Container
from hashlib import sha256
from itertools import filterfalse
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


class Member(NamedTuple):
    """A top-level member of a request."""

    label: str
    """Its name, as the search for credentials takes it."""
    parts: list[Json]
    fingerprints: list[bytes]
    """Each is equal only for the same part under the same label."""


def _serialised(label: str | None, value: Json) -> bytes:
    # This is ten times as fast as JSON. Later versions vary with how objects are shared.
    return marshal.dumps((label, value), 2)


class Kept(NamedTuple):
    """What is known of a part as the record keeps it."""

    measure: Measure
    meaning: str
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
        """Return the parts that this very redactor has read, and has found nothing to mask in."""
        if redactor is not self._redactor:
            self._redactor, self._kept = redactor, {}
        return self._kept

    def make_room(self) -> None:
        if max(map(len, (self.without_credentials, self.meanings, self._kept))) > MAX_KNOWN_PARTS:
            self.without_credentials, self.meanings, self._kept = set(), {}, {}

    def credential_fields(self, declarations: Json) -> list[tuple[str, str]]:
        """Return the named credentials in a request's tools and servers."""
        fingerprint = sha256(_serialised(None, declarations)).digest()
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
        self._members: dict[str, Member] = {}
        self._sizes: dict[bytes, int] = {}
        for name, (label, value) in zip(body, fields_of(body), strict=True):
            parts = parts_of(value)
            serialised = [_serialised(label, part) for part in parts]
            fingerprints = [sha256(data).digest() for data in serialised]
            self._members[name] = Member(label, parts, fingerprints)
            self._sizes.update(zip(fingerprints, map(len, serialised), strict=True))

    def bytes_not_in(self, known: Container[bytes]) -> int:
        """Return about how many bytes those parts have whose fingerprints are not known."""
        return sum(map(self._sizes.__getitem__, filterfalse(known.__contains__, self._sizes)))

    def credentials(self) -> list[str]:
        """Return the credentials in the request, in order."""
        found, clean = [], self._known.without_credentials
        for label, parts, fingerprints in self._members.values():
            for part, fingerprint in zip(parts, fingerprints, strict=True):
                if fingerprint in clean:
                    continue
                if own := credentials_in_data(part, label):
                    found += own
                else:
                    clean.add(fingerprint)
        return [*dict.fromkeys(found)]

    def conversation_digest(self) -> str:
        """Return the digest of the conversation as it was sent."""
        return digest_of_meanings(
            {
                name: [*map(self._meaning_of, member.parts, member.fingerprints)]
                for name, member in ModelAdapter.content_of(self._members).items()
            }
        )

    def _meaning_of(self, part: Json, fingerprint: bytes) -> str:
        if (meaning := self._known.meanings.get(fingerprint)) is None:
            meaning = self._known.meanings[fingerprint] = meaning_of(part)
        return meaning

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
        for name, member in self._members.items():
            values, own = [], []
            for part, fingerprint in zip(member.parts, member.fingerprints, strict=True):
                value, kept = part, known.get(fingerprint)
                if kept is None:
                    value, kept = self._keep(part, fingerprint, redactor, max_part_bytes)
                    if value is part:
                        known[fingerprint] = kept
                values.append(value)
                own.append(kept)
            masked_name, is_a_list = redactor.text(name), isinstance(self._body[name], list)
            whole[masked_name], facts[masked_name] = values if is_a_list else values[0], own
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
        self, part: Json, fingerprint: bytes, redactor: Redactor, limit: int
    ) -> tuple[Json, Kept]:
        """Return a part as the record keeps it, which is the part itself if nothing changes."""
        value = masked = redactor.json_or_same(part)
        measure = Measure.of(masked)
        if measure.size > limit and len(json_bytes(part)) > limit:
            value = with_clipped_texts(masked, limit)
            measure = Measure.of(value)
        if value == part:
            return part, Kept(measure, self._meaning_of(part, fingerprint), is_clipped=False)
        return value, Kept(measure, meaning_of(value), is_clipped=value is not masked)
