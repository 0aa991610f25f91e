"""Finding what must not be published: a credential, or an address that is not public."""

import base64
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.credentials.search import credential_fields
from chaosstudio.credentials.urls import POSSIBLE_KEY, secrets_in_url
from chaosstudio.data.jsondata import Json, nodes, path_of
from chaosstudio.protocols import MODELS

_CREDENTIAL = re.compile(
    r"\b(?:sk-|sk_live_|rk_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|whsec_|hf_|cs_|AIza)"
    r"(?=[\w-]{0,80}\d)[\w-]{16}|\bAKIA[A-Z0-9]{16}|\beyJ[\w-]{10,2000}\.[\w-]{10}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY"
    r"|(?i:\bbearer (?=[\w.~+/=-]{0,80}\d)[\w.~+/=-]{16})"
    r"|://[^/:@\s]{0,200}:[^/@\s]{1,200}@|/(?:r|shared|invitations|sign-in)/[\w-]{30}"
    r"|/password/reset/key/\w|hooks\.slack\.com/\w"
    r"|(?i:(?:api[-_]?key|token|secret|password)\\?[\"']?\s?[=:]\s?\\?[\"']?"
    r"(?=[^\s&\"']{0,80}\d)[^\s&\"']{8})"
)
_BASIC = re.compile(r"\bbasic ([a-z0-9+/]{8,})", re.IGNORECASE | re.ASCII)
_PRIVATE_ENDING = r"(?:local|localdomain|internal|intranet|lan|corp|home\.arpa|svc|ts\.net)\b"
# "Acme.Corp" is a company, unless it has a scheme or a port.
_PRIVATE_NAME = re.compile(
    rf"\blocalhost\b|\w\.(?!(?-i:[A-Z][a-z])){_PRIVATE_ENDING}(?![.-]?\w)|\w\.{_PRIVATE_ENDING}:\d"
    rf"|://[\w.-]{{1,253}}\.{_PRIVATE_ENDING}(?![.-]?\w)|://[\w-]{{1,63}}(?![\w.-])",
    re.IGNORECASE,
)
_ENV_FILE = re.compile(r"(?<![\w*-])\.env(?:\.\w+)?\.local\b")
_URL = re.compile(r"https?://(?:[^/@]*@)?([^/?#]+)")
_RANDOM_WORD = re.compile(r"[\w-]{30,}", re.ASCII)
_PROVIDERS = [urlsplit(model.default_url).hostname for model in MODELS.values()]
_LITERAL = re.compile(
    r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\w)|(?<![\w:])[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7}"
)


def own_host_in(url: str) -> str | None:
    """The URL's host, unless it is a model provider's. A host with no dot keeps its port."""
    if (parts := _URL.match(url)) is None:
        return None
    host = (with_port := parts[1].lower()).partition(":")[0]
    if "." in host:
        return None if host in _PROVIDERS else host
    return with_port if host != with_port else None


def tokens_in(url: str) -> list[str]:
    """The parts of a URL that must not be published, because they could be a key."""
    return secrets_in_url(url, suspected=True)


def could_be_a_key(text: str) -> bool:
    return POSSIBLE_KEY.fullmatch(text) is not None


def token_shaped_words(data: Json) -> set[str]:
    """Every word that is long enough to be one of the studio's own keys or tokens."""
    texts = (text for _, value in nodes(data) for text in _texts_of(value))
    return {word for text in texts for word in _RANDOM_WORD.findall(text)}


def leaks_in(data: Json, secrets: Collection[str], hosts: Collection[str]) -> dict[str, str]:
    """An error for each field that holds a secret, one of the `hosts` or a private address."""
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
    if redactor.text(text) != text or _CREDENTIAL.search(text) or _has_a_login(text):
        return "what looks like a credential"
    if any(host in text.lower() for host in hosts):
        return "the address of one of the scenario's targets"
    has_private_ip = any(map(_is_private, _LITERAL.findall(text)))
    if has_private_ip or _PRIVATE_NAME.search(_ENV_FILE.sub("", text)):
        return "a private address"
    return None


def _has_a_login(text: str) -> bool:
    decoded = (base64.b64decode(word[: len(word) // 4 * 4]) for word in _BASIC.findall(text))
    return any(re.fullmatch(rb"[ -9;-~]*:[ -~]*", login) for login in decoded)


def _is_private(literal: str) -> bool:
    with suppress(ValueError):
        return literal != "::" and not ip_address(literal).is_global
    return False
