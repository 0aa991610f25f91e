"""What the name of a field, a variable, an option or a header says of its value."""

import re
from enum import Enum
from functools import lru_cache

_CREDENTIAL_WORD = re.compile(
    r"(?:KEY|TOKEN|SECRETS?|CREDENTIALS?)\b|PASSW|PASSPHRASE|\w PWD\b|"
    r"\b(?:PASS|PAT|AUTH|AUTHORIZATION|BEARER|JWT|COOKIE|DSN)\b|(?:API|ACCESS) ?(?:KEY|TOKEN)S\b"
)
_ORDINARY_WORD = re.compile(r"\b(?:MON|DON|TUR|HOC|JOC|HOT|WHIS)KEY\b")
_ABOUT_A_CREDENTIAL = re.compile(
    r"^NO |\b(?:FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|TYPE|MODE|METHOD|NAME|ID|ENV|LIMIT|AT|"
    r"POLICY|RULES|STRENGTH|STATUS|EXPIRY|EXPIRES)$"
)
_KEY_TO_DATA = re.compile(
    r"\b(?:PAGE|PAGINATION|NEXT|CONTINUATION|CURSOR|SYNC|RESUME|PROGRESS|IDEMPOTEN\w+|DEDUPE?|"
    r"REQUEST|CARD|PAYMENT|DEVICE|SORT|PRIMARY|FOREIGN|PARTITION|CACHE|OBJECT|ISSUE|PUBLIC) "
    r"(?:KEY|TOKEN)$|^CLIENT TOKEN$"
)
_CREDENTIAL_FIELD = re.compile(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|\bSECRET|\bAUTHORIZATION|\bJWT|API ?KEY|"
    r"(?:SECRET|SECRET ACCESS|SHARED ACCESS|PRIVATE) ?KEY|(?:CLIENT|APP)SECRET|"
    r"\b(?:DB|DATABASE|PG|MYSQL|MONGO|REDIS|SMTP|E?MAIL|FTP|USER|ADMIN|ROOT) (?:PASS|PWD)|"
    r"\b(?:ACCESS|REFRESH|ID|AUTH|API|BEARER|SESSION|AUTHORIZATION) ?TOKEN)$"
)
_CREDENTIAL_HEADER = re.compile(r"auth|cookie|api-?key|token|secret|password", re.IGNORECASE)
MAX_NAME_LENGTH = 64


class NameEvidence(Enum):
    """How strongly a field's name suggests a credential."""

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


def evidence_of(field: str) -> NameEvidence:
    return _evidence_of(field[-MAX_NAME_LENGTH:])


@lru_cache(maxsize=4096)
def _evidence_of(field: str) -> NameEvidence:
    words = words_of(field)
    if _CREDENTIAL_FIELD.search(words):
        return NameEvidence.ENOUGH
    # Most keys in data are those of records. A variable's name is in upper case.
    is_a_plain_key = words.endswith("KEY") and not ("_" in field and field.isupper())
    return (
        NameEvidence.SOME if holds_a_credential(field) and not is_a_plain_key else NameEvidence.NONE
    )
