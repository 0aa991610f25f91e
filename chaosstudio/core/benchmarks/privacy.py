"""Finding what must not be published: a credential, or an address that is not public."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from ipaddress import ip_address

from chaosstudio.core.jsondata import Json, nodes, path_of
from chaosstudio.core.redaction import Redactor, credential_fields

_CREDENTIAL = re.compile(
    r"\b(?:sk-|sk_live_|rk_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|whsec_|hf_|cs_|AIza)"
    r"(?=[\w-]{0,80}\d)[\w-]{16}|\bAKIA[A-Z0-9]{16}|\beyJ[\w-]{10,2000}\.[\w-]{10}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY"
    r"|(?i:\b(?:bearer|basic) (?=[\w.~+/=-]{0,80}\d)[\w.~+/=-]{16})"
    r"|://[^/:@\s]{0,200}:[^/@\s]{1,200}@|/r/[\w-]{30}|hooks\.slack\.com/\w"
    r"|(?i:(?:api[-_]?key|token|secret|password)\s?[=:]\s?(?=[^\s&]{0,80}\d)[^\s&]{8})"
)
_PRIVATE_NAME = re.compile(
    r"\blocalhost\b|\w\.(?:local|localdomain|internal|intranet|lan|corp|home\.arpa|svc|ts\.net)\b"
    r"(?![.-]?\w)|://[\w-]{1,63}(?![\w.-])",
    re.IGNORECASE,
)
_LITERAL = re.compile(
    r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\w)|(?<![\w:])[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7}"
)


def leaks_in(data: Json, secrets: Collection[str], hosts: Collection[str]) -> dict[str, str]:
    """By field, without repeating what was found. `hosts` are those of the publisher's targets."""
    redactor = Redactor([*secrets, *(value for _, value in credential_fields(data))])
    return {
        path_of(location).removeprefix("$."): f"This holds {what}. Remove it first."
        for location, value in nodes(data)
        for text in _texts_of(value)
        if (what := _leak_in(text, redactor, hosts))
    }


def _texts_of(value: Json) -> Iterator[str]:
    yield from [value] if isinstance(value, str) else value if isinstance(value, dict) else ()


def _leak_in(text: str, redactor: Redactor, hosts: Collection[str]) -> str | None:
    if redactor.text(text) != text or _CREDENTIAL.search(text):
        return "what looks like a credential"
    if any(host in text.lower() for host in hosts):
        return "the address of one of the scenario's targets"
    if _PRIVATE_NAME.search(text) or any(map(_is_private, _LITERAL.findall(text))):
        return "a private address"
    return None


def _is_private(literal: str) -> bool:
    with suppress(ValueError):
        return literal != "::" and not ip_address(literal).is_global
    return False
