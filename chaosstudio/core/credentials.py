"""Finding credentials in data, text, headers and command lines.

Three kinds of evidence count. A form that only a credential has, such as `ghp_…` or a URL's login,
is enough anywhere. So is a name such as `password`. A name such as `token` may also hold data, so
its value must look generated as well.

The proxy runs these rules on every call. Each takes time in proportion to its input.
"""

import base64
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from urllib.parse import unquote

import re2

from chaosstudio.core.jsondata import Json, is_container, json_or_absent

SHORTEST_SECRET = 6
"""Shorter values, such as `X-Version: 2`, would blank out ordinary data."""
MASKED = re.compile(r"\[redacted(?::[0-9a-f]{8,12})?\]")
"""Any mask: one that stands for a certain secret, or the plain one, which may stand for any."""

_CREDENTIAL_WORD = re.compile(
    r"(?:KEY|TOKEN|SECRETS?|CREDENTIALS?)\b|PASSW|PASSPHRASE|\w PWD\b|"
    r"\b(?:PASS|PAT|AUTH|AUTHORIZATION|BEARER|JWT|COOKIE|DSN)\b|(?:API|ACCESS) ?(?:KEY|TOKEN)S\b"
)
_ORDINARY_WORD = re.compile(r"\b(?:MON|DON|TUR|HOC|JOC|HOT|WHIS)KEY\b")
_ABOUT_A_CREDENTIAL = re.compile(
    r"^NO |\b(?:FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|TYPE|MODE|METHOD|NAME|ID|ENV|LIMIT|AT)$"
)
_KEY_TO_DATA = re.compile(
    r"\b(?:PAGE|PAGINATION|NEXT|CONTINUATION|CURSOR|SYNC|RESUME|PROGRESS|IDEMPOTEN\w+|DEDUPE?|"
    r"REQUEST|CARD|PAYMENT|DEVICE|SORT|PRIMARY|FOREIGN|PARTITION|CACHE|OBJECT|ISSUE|PUBLIC) "
    r"(?:KEY|TOKEN)$|^CLIENT TOKEN$"
)
_CREDENTIAL_FIELD = re.compile(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|\bSECRET|\bAUTHORIZATION|\bJWT|API ?KEY|"
    r"(?:SECRET|SECRET ACCESS|PRIVATE) ?KEY|(?:CLIENT|APP)SECRET|"
    r"\b(?:ACCESS|REFRESH|ID|AUTH|API|BEARER|SESSION|AUTHORIZATION) ?TOKEN)$"
)
_CREDENTIAL_HEADER = re.compile(r"auth|cookie|api-?key|token|secret|password", re.IGNORECASE)
_QUERY_NAMES = ("key", "sig", "signature")
"""These are credentials in a query, and data anywhere else."""
_LONGEST_NAME = 64

_VENDOR_FORMS = (
    r"gh[pousr]_[A-Za-z0-9]{30,}",  # GitHub
    r"github_pat_\w{30,}",
    r"gl(?:pat|ptt|rt|dt)-[\w-]{20,}",  # GitLab
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,}",  # Anthropic, OpenAI, OpenRouter
    r"sk-[A-Za-z0-9]{32,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",  # Stripe
    r"whsec_[A-Za-z0-9]{24,}",
    r"xox[abeprs]-[0-9][\w-]{16,}",  # Slack
    r"(?:AKIA|ASIA)[A-Z2-7]{16}\b",  # AWS
    r"AIza[\w-]{35}",  # Google
    r"ya29\.[\w-]{30,}",
    r"(?:hf|npm|gsk)_[A-Za-z0-9]{34,}",  # Hugging Face, npm, Groq
    r"pypi-AgE[\w-]{50,}",
    r"SG\.[\w-]{22}\.[\w-]{43}",  # SendGrid
    r"eyJ[\w-]{10,200}\.eyJ[\w-]{7,}\.[\w-]{10,}",  # A signed JWT
)
_LOGIN = r"""://[^\s/:@"'\\]{0,100}:(?P<password>[^\s/?#"'\\$\[{<*%][^\s/?#"'\\]{0,200}|%\w+)@"""
_UNMISTAKABLE = re2.compile(
    "|".join(
        [
            rf"(?:\b|_|\\[nrt]|%[0-9A-F]{{2}})(?P<token>{'|'.join(_VENDOR_FORMS)})",
            _LOGIN,
            r"PRIVATE KEY-----(?P<pem>(?:[A-Za-z0-9+/=\s]|\\+[nr/]){60,})",
        ]
    ).encode()
)
_PEM_SPACING = re.compile(r"\s|\\+[nr]?")
_PLACEHOLDERS = ("password", "pass", "passwd", "pwd", "secret", "token")

_NAME_HINT = re2.compile(rb"(?i)key|token|secret|pass|pwd|auth|bearer|jwt|credential|_pat|sig")
_VALUE = r"(?P<value>[\w.~+/%!@#^*-]{6,}+=*+|\[redacted:\w{8,12}\])(?![(\[])"
_ASSIGNMENT = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]{{3,{_LONGEST_NAME}}}+)\\{{0,8}}["']?(?:\ ?[=:]\ ?|\ is:?\ )
    (?=\\{{0,8}}["']?(?:(?:Bearer|Basic|[Tt]oken)\ )?(?P<start>[^\s"'\\]))""",
    re.VERBOSE,
)
_VALUE_AT = re.compile(_VALUE)
_BEARER = re.compile(rf"Bearer {_VALUE}")
_SCHEME = re.compile(r"(?:Bearer|Basic) +", re.IGNORECASE)
_FILE_OR_PATH = re.compile(r"^\.{0,2}/|://|\.[a-z]{2,4}$")
_WORDS = re.compile(r"[A-Za-z]{1,15}|.*\s.*", re.DOTALL)


class Evidence(Enum):
    """What a field's name says of its value."""

    NONE, SOME, ENOUGH = range(3)


@lru_cache(maxsize=1024)
def is_credential_header(name: str) -> bool:
    return _CREDENTIAL_HEADER.search(name) is not None


def words_of(name: str) -> str:
    """A name's words in upper case, with spaces between: `apiKey` gives `API KEY`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).upper()


def names_a_credential(variable: str) -> bool:
    """Whether a variable's name says so, by its words: API_KEY does, and MAX_TOKENS does not."""
    return _CREDENTIAL_WORD.search(_ORDINARY_WORD.sub("", words_of(variable))) is not None


@lru_cache(maxsize=1024)
def holds_a_credential(name: str) -> bool:
    """Like `names_a_credential`, but not for TOKEN_FILE, `--sort-key` or `page_token`."""
    words = words_of(name)
    is_other = _ABOUT_A_CREDENTIAL.search(words) or _KEY_TO_DATA.search(words)
    return names_a_credential(name) and not is_other


def evidence_of(field: str) -> Evidence:
    return _evidence_of(field[-_LONGEST_NAME:])


@lru_cache(maxsize=4096)
def _evidence_of(field: str) -> Evidence:
    words = words_of(field)
    if _CREDENTIAL_FIELD.search(words):
        return Evidence.ENOUGH
    # Most keys in data are those of records. A variable's name is in upper case.
    is_a_plain_key = words.endswith("KEY") and not ("_" in field and field.isupper())
    return Evidence.SOME if holds_a_credential(field) and not is_a_plain_key else Evidence.NONE


def looks_generated(value: str) -> bool:
    """Whether it could be a key, and is no word, number, sentence, file name or URL."""
    if len(value) < 8 or " " in value or "\n" in value or _FILE_OR_PATH.search(value):
        return False
    has_digit, has_letter = any(map(str.isdigit, value)), any(map(str.isalpha, value))
    return (has_digit and has_letter) or (len(value) >= 20 and not {"_", "."} & {*value})


def is_words(value: str) -> bool:
    """Whether it is one short word, or several."""
    return _WORDS.fullmatch(value) is not None


def is_credential_field(name: str, value: str) -> bool:
    """Whether a field of this name, with this value, is a credential or the mask of one."""
    evidence = evidence_of(name)
    if evidence is Evidence.SOME:
        return looks_generated(_without_scheme(value)) or MASKED.fullmatch(value) is not None
    return evidence is Evidence.ENOUGH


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
    """The credentials whose name leaves no doubt, and the masks in a credential's place."""
    for name, value in _named_credentials(data):
        if evidence_of(name) is Evidence.ENOUGH or MASKED.search(value):
            yield name, value


def _named_credentials(data: Json) -> Iterator[tuple[str, str]]:
    """The credentials in a request or a reply, each with its name. Texts are searched too."""
    waiting = [("", data)]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, dict):
            waiting += reversed(value.items())
        elif isinstance(value, list | tuple):
            waiting += [(name, item) for item in reversed(value)]
        elif isinstance(value, str) and len(value) >= SHORTEST_SECRET:
            if value[0] in "{[" and is_container(inner := _parsed_if_promising(name, value)):
                waiting.append((name, inner))
            elif is_credential_field(name, value):
                yield name, value
            elif " " in value or "=" in value or ":" in value:
                yield from _in_prose(value)
        elif type(value) is int and evidence_of(name) is Evidence.ENOUGH:
            yield name, str(value)


def credentials_in_data(data: Json) -> list[str]:
    """Those in a call's arguments or in a reply, in their order."""
    return [_without_scheme(value) for _, value in _named_credentials(data)]


def credentials_in_text(text: str) -> list[str]:
    """Those in a body or a log, whether or not it is JSON."""
    return credentials_in_data(text.strip()) if _may_name_one(text) else []


def credentials_in_query(fields: Json) -> list[str]:
    """Those under a name that only a query gives to a credential, as in `?key=…`."""
    values = (fields.get(name) for name in _QUERY_NAMES) if isinstance(fields, dict) else ()
    return [value for value in values if isinstance(value, str) and _is_a_query_key(value)]


def credentials_in(words: Sequence[str]) -> Iterator[str]:
    """Those in a command line or a value: after an option that names one, in a header or a URL."""
    for before, word in zip(("", *words), words, strict=False):
        option, value = before if before.startswith("-") and "=" not in before else "", word
        if assigned := re.fullmatch(r"([\w-]+)=(.*)", word, re.DOTALL):
            if not holds_a_credential(option) or word.startswith("-"):
                option, value = assigned.groups()
        elif word.startswith("-"):
            option, value = ("-H", word[2:]) if word.startswith("-H") else ("", "")
        yield from _given_to(option, value)
        yield from (text for text, _ in _unmistakable_in(word))
        yield from credentials_in_text(word)
        with suppress(ValueError):  # The script of `sh -c` is a command line too.
            if " -" in word and (inner := shlex.split(word))[1:]:
                yield from credentials_in(inner)


def with_unmistakable_replaced(text: str, replacement: Callable[[str], str]) -> str:
    """Replace each vendor's token, private key and password in a URL."""
    if len(text) < 8 or not _UNMISTAKABLE.search(data := _encoded(text)):
        return text
    pieces, done = [], 0
    for secret, (start, end) in _unmistakable_in(text):
        pieces += [data[done:start], replacement(secret).encode()]
        done = end
    return b"".join([*pieces, data[done:]]).decode(errors="surrogatepass")


def _unmistakable_in(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each with its place in the encoded text."""
    for found in _UNMISTAKABLE.finditer(_encoded(text)):
        group = found.lastindex
        secret = found[group].decode(errors="surrogatepass")
        if secret.lower() not in _PLACEHOLDERS and "[redacted" not in secret:
            is_a_key_file = group == _UNMISTAKABLE.groups
            yield _PEM_SPACING.sub("", secret) if is_a_key_file else secret, found.span(group)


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
        yield _without_scheme(value)


def _in_prose(text: str) -> Iterator[tuple[str, str]]:
    """Source code assigns to `password` too, so here every value must look generated."""
    if "://" in text and "@" in text:
        logins = (secret for secret, _ in _unmistakable_in(text) if not is_words(secret))
        yield from (("", form) for secret in logins for form in {secret, unquote(secret)})
    if not _may_name_one(text):
        return
    for found in _BEARER.finditer(text):
        if looks_generated(value := found["value"].rstrip(".!")):
            yield "", value
    for found in _ASSIGNMENT.finditer(text):
        name, is_in_a_query = found["name"], text[found.start() - 1 : found.start()] in ("?", "&")
        is_named = evidence_of(name) is not Evidence.NONE
        if not is_named and not (is_in_a_query and name in _QUERY_NAMES):
            continue
        if given := _VALUE_AT.match(text, found.start("start")):
            value = unquote(given["value"]) if is_in_a_query else given["value"].rstrip(".")
            if looks_generated(value) if is_named else _is_a_query_key(value):
                yield name, value


def _is_a_query_key(value: str) -> bool:
    return len(value) >= 12 and looks_generated(value)


def _without_scheme(value: str) -> str:
    return value[scheme.end() :] if (scheme := _SCHEME.match(value)) else value


def _parsed_if_promising(name: str, text: str) -> Json:
    """Most texts name no credential, and count as empty without being parsed."""
    is_promising = evidence_of(name) is not Evidence.NONE or _may_name_one(text)
    return json_or_absent(text) if is_promising else []


def _may_name_one(text: str) -> bool:
    return _NAME_HINT.search(_encoded(text)) is not None or ("@" in text and "://" in text)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
