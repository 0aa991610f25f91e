"""Keeping credentials out of everything that is stored, without changing what it shows.

A secret's mask is a keyed digest of it. Under one key, two secrets stay different and one stays
equal to itself, so the judge can compare masks as it would have compared the values. Runs that are
compared must therefore share a key. It is never stored with them, so a guess cannot be checked.
"""

import base64
import hmac
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from heapq import merge
from itertools import groupby
from urllib.parse import quote, quote_plus

from chaosstudio.core.jsondata import (
    Json,
    dump_json,
    is_container,
    is_number,
    json_or_absent,
    leaves,
)

MASKED = re.compile(r"\[redacted(?::[0-9a-f]{8,12})?\]")
"""Any mask: one that stands for a certain secret, or the plain one, which may stand for any."""
PLAIN_MASK = "[redacted]"
MASK_DIGITS = 12
FEW_HEADS = 16
SHORTEST_SECRET = 6
"""Shorter values, such as `X-Version: 2`, would blank out ordinary data."""
SHORTEST_FRAGMENT, LONGEST_FRAGMENT = 8, 128
_MASK_HEAD = PLAIN_MASK[:SHORTEST_SECRET]

CREDENTIAL_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
_CREDENTIAL_WORD = re.compile(
    r"(?:KEY|TOKEN|SECRETS?|CREDENTIALS?)\b|PASSW|PASSPHRASE|\w PWD\b|"
    r"\b(?:PASS|PAT|AUTH|AUTHORIZATION|BEARER|JWT|COOKIE|DSN)\b|(?:API|ACCESS) ?(?:KEY|TOKEN)S\b"
)
_ORDINARY_WORD = re.compile(r"\b(?:MON|DON|TUR|HOC|JOC|HOT|WHIS)KEY\b")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_CREDENTIAL_HEADER = re.compile(r"auth|cookie|api-?key|token|secret|password", re.IGNORECASE)
_CREDENTIAL_FIELD = re.compile(
    r"(?:x[-_]\w+[-_]|x[-_])?(?:api[-_]?key|(?:access|refresh|id|auth|api)[-_]?token|"
    r"(?:client|app)?[-_]?secret|password|authorization(?:_token)?)",
    re.IGNORECASE,
)
_FIELD_ENDINGS = (b'oken"', b'ey"', b'ecret"', b'assword"')


@lru_cache(maxsize=1024)
def is_credential_header(name: str) -> bool:
    return _CREDENTIAL_HEADER.search(name) is not None


def names_a_credential(variable: str) -> bool:
    """Whether a variable's name says so, by its words: API_KEY does, and MAX_TOKENS does not."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", variable)
    return _CREDENTIAL_WORD.search(_ORDINARY_WORD.sub("", " ".join(words).upper())) is not None


def secrets_in(headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each header's value, and the parts of it that are secrets in their own right."""
    for name, value in headers:
        scheme, _, credential = value.partition(" ")
        # After these words, the credential must get the same mask as it does alone.
        if scheme.lower() not in ("bearer", "basic") or len(credential.strip()) < SHORTEST_SECRET:
            yield value
        if name.lower() == "cookie":
            yield from (pair.partition("=")[2].strip(' "') for pair in value.split(";"))
            continue
        yield credential.strip()
        if scheme.lower() == "basic":
            with suppress(ValueError):
                yield base64.b64decode(credential).decode().partition(":")[2]


def credential_fields(data: Json) -> Iterator[tuple[str, str]]:
    """Those that a request or a reply holds under a telling name."""
    for location, value in leaves(data):
        if location and isinstance(value, str) and _CREDENTIAL_FIELD.fullmatch(str(location[-1])):
            yield str(location[-1]), value


def credentials_issued_in(reply: bytes) -> list[str]:
    """Most replies have no such name in them, and are not parsed."""
    if not any(ending in reply for ending in _FIELD_ENDINGS):
        return []
    return [value for _, value in credential_fields(json_or_absent(reply))]


def credentials_in(words: Sequence[str]) -> Iterator[str]:
    """Those in a command line or a value: after an option that names one, or inside a URL."""
    for before, word in zip(("", *words), words, strict=False):
        name, equals, value = word.partition("=")
        if before.startswith("-") and CREDENTIAL_NAME.search(before) and "=" not in before:
            yield from [word] * (not word.startswith("-"))
        elif equals and re.fullmatch(r"[\w-]+", name) and CREDENTIAL_NAME.search(name):
            yield value
        yield from re.findall(r"://[^/:@\s]*:([^/@\s]+)@", word)


def mask_key(root: str, *scope: str) -> str:
    """The key for the masks of one scope, such as a scenario, derived from a lasting secret."""
    return hmac.digest(b"chaosstudio masks", json.dumps([root, *scope]).encode(), "sha256").hex()


@dataclass(frozen=True)
class Redactor:
    """Replaces secrets by masks, in any of their spellings. A mask is never masked again.

    With a `key`, each secret gets its own mask, which is what a record needs. With none, they all
    get the plain one, which is enough for a message.
    """

    secrets: Collection[str] = field(default=(), repr=False)
    key: str = field(default="", repr=False)
    run_token: str = field(default="", repr=False)
    """It has the same mask in every run, so that a run's own URL is equal to its base run's."""
    public: str = field(default="", repr=False)
    """Text that is stored in clear. A value in it is never learnt: it would differ from itself."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "secrets", frozenset(filter(can_be_masked, self.secrets)))

    def lacks(self, secret: str) -> bool:
        is_known = secret in self.secrets or secret == self.run_token
        return not is_known and can_be_masked(secret) and secret not in self.public

    def knowing(self, secrets: Iterable[str]) -> "Redactor":
        """One that has learnt these too. It is this one if none of them is new."""
        new = [secret for secret in secrets if self.lacks(secret)]
        return replace(self, secrets=[*self.secrets, *new]) if new else self

    @cached_property
    def for_damage(self) -> "Redactor":
        """One that also knows the two ends of each secret, which a fault may have cut apart."""
        ends = {
            part
            for secret in (*self.secrets, self.run_token)
            if " " not in secret
            for length in range(SHORTEST_FRAGMENT, min(len(secret), LONGEST_FRAGMENT))
            for part in (secret[:length], secret[-length:])
        }
        return replace(self, secrets=[*self.secrets, *ends])

    @property
    def longest_secret(self) -> int:
        return max(map(len, (*self.secrets, self.run_token)))

    def text(self, text: str) -> str:
        if len(self._lengths) <= FEW_HEADS and not any(map(text.__contains__, self._lengths)):
            return text
        redacted = self._replaced(text)
        if redacted != text and self._has_a_number and is_container(data := json_or_absent(text)):
            return dump_json(self.json(data))  # A mask in a number's place needs quotes.
        return redacted

    def json(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.json(item) for item in value]
        if self._has_a_number and is_number(value):
            redacted = self._replaced(str(value))
            return value if redacted == str(value) else redacted
        return value

    def _replaced(self, text: str) -> str:
        """Goes through the text once, and takes the longest spelling that starts at each place."""
        pieces, done, end_of_mask, last = [], 0, 0, ""
        for start in self._starts_in(text):
            if start < end_of_mask:
                continue
            lengths = self._lengths.get(text[start : start + SHORTEST_SECRET], ())
            candidates = (text[start : start + length] for length in lengths)
            if (spelling := next(filter(self._masks.get, candidates), None)) is None:
                end_of_mask = mask.end() if (mask := MASKED.match(text, start)) else 0
                continue
            end, hidden = start + len(spelling), self._masks[spelling]
            # A secret that starts inside another and goes beyond it is masked as well.
            if start >= done or (end > done and hidden != last):
                pieces += [text[done:start], hidden]
                done, last = end, hidden
        return "".join([*pieces, text[done:]])

    @cached_property
    def _masks(self) -> dict[str, str]:
        """By spelling. A secret that is also a spelling of another keeps its own mask."""
        own = {self.run_token: self._mask_of("")} if self.run_token else {}
        own |= {secret: self._mask_of(secret) for secret in sorted(self.secrets)}
        return {form: mask for secret, mask in own.items() for form in _spellings(secret)} | own

    def _mask_of(self, secret: str) -> str:
        if not self.key:
            return PLAIN_MASK
        digest = hmac.digest(self.key.encode(), secret.encode(errors="surrogatepass"), "sha256")
        return f"[redacted:{digest.hex()[:MASK_DIGITS]}]"

    @cached_property
    def _lengths(self) -> dict[str, list[int]]:
        """Those of the spellings, longest first, by their head: their first few characters."""
        found = defaultdict[str, set[int]](set)
        for spelling in self._masks:
            found[spelling[:SHORTEST_SECRET]].add(len(spelling))
        return {head: sorted(lengths, reverse=True) for head, lengths in found.items()}

    def _starts_in(self, text: str) -> Iterator[int]:
        """Where a secret or a mask may start. For a few, plain searches beat a pattern by far."""
        if len(self._lengths) <= FEW_HEADS:
            return merge(*(_places_of(head, text) for head in {*self._lengths, _MASK_HEAD}))
        return (found.start() for found in self._any_head.finditer(text))

    @cached_property
    def _any_head(self) -> re.Pattern[str]:
        return re.compile(f"(?={_any_of(sorted({*self._lengths, _MASK_HEAD}))})")

    @cached_property
    def _has_a_number(self) -> bool:
        return any(map(_NUMBER.fullmatch, self.secrets))


def can_be_masked(secret: str) -> bool:
    return len(secret) >= SHORTEST_SECRET and not MASKED.fullmatch(secret)


def _places_of(head: str, text: str) -> Iterator[int]:
    place = -1
    while (place := text.find(head, place + 1)) >= 0:
        yield place


def _any_of(heads: Sequence[str]) -> str:
    """A pattern for sorted texts of one length. It is a tree, so their number hardly slows it."""
    if len(heads) == 1:
        return re.escape(heads[0])
    branches = (
        re.escape(first) + _any_of([head[1:] for head in group])
        for first, group in groupby(heads, key=lambda head: head[0])
    )
    return f"(?:{'|'.join(branches)})"


def _spellings(secret: str) -> set[str]:
    """The secret as it reads in plain text, in a URL or form, in JSON, and in JSON inside JSON."""
    once = {json.dumps(secret)[1:-1], dump_json(secret)[1:-1]}
    escaped = {*once, *(spelling.replace("/", "\\/") for spelling in once)}
    twice = {json.dumps(spelling)[1:-1] for spelling in escaped}
    in_urls = {quote(secret, safe=safe, errors="replace") for safe in ("", "/")}
    return {secret, *in_urls, quote_plus(secret, errors="replace"), *escaped, *twice}
