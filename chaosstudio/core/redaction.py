"""Keeping credentials out of everything that is stored."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from urllib.parse import quote

from chaosstudio.core.jsondata import Json, is_number, json_or_absent, leaves

MASK = "[redacted]"
SHORTEST_SECRET = 6
"""Shorter values, such as `X-Version: 2`, would blank out ordinary data."""
SHORTEST_FRAGMENT, LONGEST_FRAGMENT = 8, 128

CREDENTIAL_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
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


def secrets_in(headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each header's value, and the parts of it that are secrets in their own right."""
    for name, value in headers:
        yield value
        if name.lower() == "cookie":
            yield from (pair.partition("=")[2].strip(' "') for pair in value.split(";"))
            continue
        scheme, _, credential = value.partition(" ")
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


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = frozenset(secret for secret in secrets if len(secret) >= SHORTEST_SECRET)
        spellings = {spelling for secret in self.secrets for spelling in _spellings(secret)}
        self._spellings = sorted(spellings, key=lambda spelling: (-len(spelling), spelling))

    def lacks(self, secret: str) -> bool:
        return len(secret) >= SHORTEST_SECRET and secret not in self.secrets

    def text(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    @cached_property
    def for_damage(self) -> "Redactor":
        """One that also knows the two ends of each secret, which a fault may have cut apart."""
        ends = {
            part
            for secret in self.secrets
            if " " not in secret
            for length in range(SHORTEST_FRAGMENT, min(len(secret), LONGEST_FRAGMENT))
            for part in (secret[:length], secret[-length:])
        }
        return Redactor({*self.secrets, *ends})

    def json(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.json(item) for item in value]
        return MASK if is_number(value) and str(value) in self.secrets else value


def _spellings(secret: str) -> set[str]:
    """The secret as it reads in plain text, in a URL, in JSON, and in JSON inside JSON."""
    once = json.dumps(secret)[1:-1]
    escaped = {once, once.replace("/", "\\/")}
    twice = {json.dumps(spelling)[1:-1] for spelling in escaped}
    return {secret, quote(secret, safe="", errors="replace"), *escaped, *twice}
