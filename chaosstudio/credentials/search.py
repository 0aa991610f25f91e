"""Finding the credentials in data, text, headers and command lines."""

import base64
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import unquote

import re2

from chaosstudio.credentials.forms import (
    MASKED,
    MIN_SECRET_LENGTH,
    PLACEHOLDERS,
    encoded,
    is_words,
    looks_generated,
    obvious_secrets_in,
    without_scheme,
)
from chaosstudio.credentials.names import (
    MAX_NAME_LENGTH,
    NameEvidence,
    evidence_of,
    holds_a_credential,
    is_credential_header,
    words_of,
)
from chaosstudio.data.jsondata import Json, is_container, json_or_absent

_QUERY_NAME = re.compile(r"key|appid|sig|(?:[\w-]+-)?signature", re.IGNORECASE)
"""Names that mean a credential in a query, and data anywhere else."""
_NAME_HINT = re2.compile(
    rb"(?i)key|token|secret|pass|pwd|auth|bearer|jwt|credential|_pat|sig|cookie|identified|mysql|mariadb|appid"
)
_VALUE = r"(?P<value>[\w.~+/%!@#^*-]{6,}+=*+|\[redacted:\w{8,12}\])(?![(\[])"
_ASSIGNMENT = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]{{3,{MAX_NAME_LENGTH}}}+)\\{{0,8}}["']?(?:\ ?[=:]\ ?|\ is:?\ )
    (?=\\{{0,8}}["']?(?:(?:Bearer|Basic|[Tt]oken)\ )?(?P<start>[^\s"'\\]))""",
    re.VERBOSE,
)
_VALUE_AT = re.compile(_VALUE)
_WHOLE_VALUE = re.compile(
    r"""(?P<quote>["'])(?P<quoted>[^"'\\\n]{6,200})\\*(?P=quote)
    |(?P<bare>[^\s"'\\()]{6,200}+)(?![(])""",
    re.VERBOSE,
)
_VARIABLE_REFERENCE = re.compile(r"[$%<{\[]|(.)\1+$|os\.|process\.env")
_LABELLED = re.compile(
    r"""<(?P<name>[\w:-]{3,64})>(?P<element>[^<>\s]{6,200})</
    |\b(?:password|identified\ by)\ '(?P<sql>[^'\s]{6,200})'
    |\bname:\ (?P<variable>\w{3,64})(?:\s|\\+n){1,40}value:\ \\*["']?(?P<yaml>[^\s"'\\]{6,200})
    |\b(?:mysql|mariadb)[^\n]{0,100}?\ -p(?P<option>[^\s"'\\]{6,200})
    |\b(?:password|(?:api|secret|access)\ key(?:\ is:?|:)?)
        \ (?P<spoken>[^\s"'\\()]{7,200}[^\s"'\\().,;:])
    |;\ ?(?:pwd|password)=(?P<setting>[^;\s"'\\]{6,200})
    |cookie\\*["']?:\ ?\\*["']?(?P<cookies>[^\r\n"'\\]{6,4000})""",
    re.VERBOSE | re.IGNORECASE,
)
"""A value that XML, SQL, YAML, a command, a sentence, a connection string or a header names."""
_BEARER = re.compile(rf"Bearer {_VALUE}")
# Ordinary prose and code are full of hints. These two rule most of it out, a hundred times as fast
# as the patterns that they stand for, and must match wherever those find a credential.
_MAY_BE_LABELLED = re2.compile(
    rb"(?i)[^<> ]{6}</|value: |identified by |mysql|mariadb|password[ =]|pwd=|cookie"
    rb"|(?:api|secret|access) key"
)
_MAY_BE_ASSIGNED = re2.compile(
    rb"(?i)(?:key|token|secret|credential|pass|pwd|pat|auth|bearer|jwt|cookie|dsn|sig|appid)"
    rb"[^ =:]*(?: ?[=:]| is)"
)


def is_credential_field(name: str, value: str) -> bool:
    """Whether a field of this name, with this value, is a credential or the mask of one."""
    evidence = evidence_of(name)
    if evidence is NameEvidence.SOME:
        return looks_generated(without_scheme(value)) or MASKED.fullmatch(value) is not None
    return evidence is NameEvidence.ENOUGH


def secrets_in(headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each header's value, and the parts of it that are secrets in their own right."""
    for name, value in headers:
        scheme, _, credential = value.partition(" ")
        # After these words, the credential must get the same mask as it does alone.
        if scheme.lower() not in ("bearer", "basic") or len(credential.strip()) < MIN_SECRET_LENGTH:
            yield value
        if name.lower() == "cookie":
            yield from (pair.partition("=")[2].strip(' "') for pair in value.split(";"))
            continue
        yield credential.strip()
        if scheme.lower() == "basic":
            with suppress(ValueError):
                yield base64.b64decode(credential).decode().partition(":")[2]


def credential_fields(data: Json) -> Iterator[tuple[str, str]]:
    """The credentials whose name leaves no doubt, and the masks in a credential's place."""
    for name, value in _named_credentials(data):
        if evidence_of(name) is NameEvidence.ENOUGH or MASKED.search(value):
            yield name, value


def _named_credentials(data: Json, name: str = "") -> Iterator[tuple[str, str]]:
    """The credentials in a request or a reply, each with its name. Texts are searched too."""
    waiting = [(name, data)]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, str) and len(value) >= MIN_SECRET_LENGTH:
            if value[0] in "{[" and is_container(inner := _parsed_if_promising(name, value)):
                waiting.append((name, inner))
            elif is_credential_field(name, value):
                yield name, value
            elif name[-6:].lower() == "cookie":
                yield from _in_cookies(value)
            elif " " in value or "=" in value or ":" in value or "<" in value:
                yield from _in_prose(value)
        elif isinstance(value, dict):
            waiting += reversed(fields_of(value))
        elif isinstance(value, list | tuple):
            waiting += [(name, item) for item in reversed(value)]
        elif type(value) is int and evidence_of(name) is NameEvidence.ENOUGH:
            yield name, str(value)


def fields_of(data: dict[str, Json]) -> list[tuple[str, Json]]:
    """An object's fields, with a value under the name that describes it.

    That covers `{"name": "API_KEY", "value": …}`, and text typed into a password field.
    """
    if "value" in data or "Value" in data:
        label = next(filter(None, map(data.get, ("name", "Name", "key", "Key"))), None)
        if isinstance(label, str):
            return [(label if k in ("value", "Value") else k, v) for k, v in data.items()]
    if "text" in data and "password" in str(data.get("element") or data.get("selector")).lower():
        return [("password" if k == "text" else k, v) for k, v in data.items()]
    return [*data.items()]


def credentials_said_in(data: Json) -> list[str]:
    """The credentials in what an agent says or logs.

    This needs more evidence than data does, since the judge reads these texts: "Your token is
    AB12CD34" must not be masked on a guess.
    """
    return [
        without_scheme(value)
        for name, value in _named_credentials(data)
        if not name
        or name.isupper()
        or (evidence_of(name) is NameEvidence.ENOUGH and not is_words(without_scheme(value)))
    ]


def credentials_in_data(data: Json, name: str = "") -> list[str]:
    """The credentials in a call's arguments, in a reply, or in a field of this name, in order."""
    return [*dict.fromkeys(without_scheme(value) for _, value in _named_credentials(data, name))]


def credentials_in_text(text: str) -> list[str]:
    """The credentials in a body or a log, whether or not it is JSON."""
    return credentials_in_data(text.strip()) if _may_name_one(text) else []


def credentials_in_query(fields: Json) -> list[str]:
    """The credentials under a name that means one only in a query, as in `?key=…`."""
    pairs = fields.items() if isinstance(fields, dict) else ()
    values = (value for name, value in pairs if _QUERY_NAME.fullmatch(name))
    return [value for value in values if isinstance(value, str) and _is_a_long_key(value)]


def credentials_in(words: Sequence[str]) -> Iterator[str]:
    """The credentials in a command line: after an option that names one, in a header or a URL."""
    for before, word in zip(("", *words), words, strict=False):
        option, value = before if before.startswith("-") and "=" not in before else "", word
        if assigned := re.fullmatch(r"([\w-]+)=(.*)", word, re.DOTALL):
            if not holds_a_credential(option) or word.startswith("-"):
                option, value = assigned.groups()
        elif word.startswith("-"):
            option, value = ("-H", word[2:]) if word.startswith("-H") else ("", "")
        yield from _given_to(option, value)
        yield from (text for text, _ in obvious_secrets_in(word))
        yield from credentials_in_text(word)
        with suppress(ValueError):  # The script of `sh -c` is a command line too.
            if " -" in word and (inner := shlex.split(word))[1:]:
                yield from credentials_in(inner)


def _given_to(option: str, value: str) -> Iterator[str]:
    header = re.fullmatch(r"([\w-]+)[:=] *(.+)", value)
    if header and (option == "-H" or words_of(option).endswith(("HEADER", "HEADERS"))):
        name, text = header.groups()
        if is_credential_header(name) or holds_a_credential(name):
            yield from secrets_in([(name, text)])
            return
    if option in ("-u", "--user") and ":" in value and "://" not in value:
        yield value.partition(":")[2]
    elif holds_a_credential(option):
        yield without_scheme(value)


def _in_prose(text: str) -> Iterator[tuple[str, str]]:
    """The credentials in free text. A value must be quoted, tagged or look generated."""
    if "://" in text and "@" in text:
        logins = (secret for secret, _ in obvious_secrets_in(text) if not is_words(secret))
        yield from (("", form) for secret in logins for form in {secret, unquote(secret)})
    if not _may_name_one(text):
        return
    if _MAY_BE_LABELLED.search(data := encoded(text)):
        yield from _labelled_in(text)
    for found in _BEARER.finditer(text):
        if looks_generated(value := found["value"].rstrip(".!")):
            yield "", value
    if _MAY_BE_ASSIGNED.search(data):
        yield from _assigned_in(text)


def _assigned_in(text: str) -> Iterator[tuple[str, str]]:
    for found in _ASSIGNMENT.finditer(text):
        name, is_in_a_query = found["name"], text[found.start() - 1 : found.start()] in ("?", "&")
        is_named = evidence_of(name) is not NameEvidence.NONE
        if not is_named and not (is_in_a_query and _QUERY_NAME.fullmatch(name)):
            continue
        if is_named and not is_in_a_query and (whole := _whole_value(found)):
            yield name, whole
        if given := _VALUE_AT.match(text, found.start("start")):
            value = unquote(given["value"]) if is_in_a_query else given["value"].rstrip(".")
            if looks_generated(value) if is_named else _is_a_long_key(value):
                yield name, value


def _whole_value(assignment: re.Match[str]) -> str | None:
    """All of a credential in quotes, or after a variable's `NAME=`, whatever signs it holds."""
    name, text, start = assignment["name"], assignment.string, assignment.start("start")
    is_quoted = text[start - 1] in "\"'"
    is_a_variable = name.isupper() and assignment[0] == f"{name}="
    found = _WHOLE_VALUE.match(text, start - is_quoted) if is_quoted or is_a_variable else None
    if found is None:
        return None
    value = found["quoted"] or found["bare"].rstrip(",;.")
    is_real = not _VARIABLE_REFERENCE.match(value) and value.lower() not in PLACEHOLDERS
    return value if is_real and is_credential_field(name, value) else None


def _labelled_in(text: str) -> Iterator[tuple[str, str]]:
    for found in _LABELLED.finditer(text):
        name, value = found["name"] or found["variable"] or "password", found[found.lastgroup or ""]
        if found["cookies"]:
            yield from _in_cookies(value)
        elif found["spoken"] and not looks_generated(value):
            continue
        elif not _VARIABLE_REFERENCE.match(value) and is_credential_field(name, value):
            yield name, value


def _in_cookies(header: str) -> Iterator[tuple[str, str]]:
    values = (pair.partition("=")[2].strip() for pair in header.split(";"))
    return (("", value) for value in values if _is_a_long_key(value))


def _is_a_long_key(value: str) -> bool:
    return len(value) >= 12 and looks_generated(value)


def _parsed_if_promising(name: str, text: str) -> Json:
    """Parse a text as JSON if it may name a credential. Otherwise give an empty list."""
    is_promising = evidence_of(name) is not NameEvidence.NONE or _may_name_one(text)
    return json_or_absent(text) if is_promising else []


def _may_name_one(text: str) -> bool:
    return _NAME_HINT.search(encoded(text)) is not None or ("@" in text and "://" in text)
