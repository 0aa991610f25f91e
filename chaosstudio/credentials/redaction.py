"""Keeping credentials out of everything that is stored, without changing what it shows.

A secret's mask is a keyed digest of it. Under one key, two secrets stay different and one stays
equal to itself, so the judge can compare masks as it would have compared the values. Runs that are
compared must therefore share a key. It is never stored with them, so a guess cannot be checked.
"""

import hmac
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from urllib.parse import quote, quote_plus

from chaosstudio.credentials.forms import (
    MASKED,
    MIN_SECRET_LENGTH,
    may_have_an_obvious_secret,
    replace_obvious_secrets,
)
from chaosstudio.credentials.search import credentials_in_text
from chaosstudio.data.jsondata import (
    Json,
    dump_json,
    is_container,
    is_number,
    json_or_absent,
    texts_in,
)
from chaosstudio.data.text_search import TextSearch

PLAIN_MASK = "[redacted]"
MASK_DIGITS = 12
MAX_PIECE_LENGTH = 4096
"""A longer secret is masked piece by piece, which bounds the cost of looking for it."""
MIN_FRAGMENT_LENGTH, MAX_FRAGMENT_LENGTH, MAX_FRAGMENTED_SECRETS = 8, 128, 200
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9_.~-]*")
_GO_ESCAPES = {ord(sign): f"\\u{ord(sign):04x}" for sign in "&<>"}
_DOTNET_ESCAPES = {ord(sign): f"\\u{ord(sign):04X}" for sign in "&<>+'`"}


def mask_key(root: str, *scope: str) -> str:
    """The key for the masks of one scope, such as a scenario, derived from a lasting secret."""
    return hmac.digest(b"chaosstudio masks", json.dumps([root, *scope]).encode(), "sha256").hex()


@dataclass(frozen=True, eq=False)
class Redactor:
    """Replaces secrets by masks, in any of their spellings. A mask is never masked again.

    It masks the secrets that it was told, and whatever has the form of one, such as `ghp_…`.

    With a `key`, each secret gets its own mask, which is what a record needs. With none, they all
    get the plain one, which is enough for a message.
    """

    secrets: Collection[str] = field(default=(), repr=False)
    key: str = field(default="", repr=False)
    run_token: str = field(default="", repr=False)
    """The run's token. It has one mask in all runs, so that their URLs compare as equal."""
    public: str = field(default="", repr=False)
    """Text that is stored unmasked. A value in it is never masked, so that it stays equal."""
    aliases: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What stands for each text that is no secret, but differs in every run, such as a path."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "secrets", dict.fromkeys(filter(can_be_masked, self.secrets)))

    def lacks(self, secret: str) -> bool:
        is_known = secret in self.secrets or secret == self.run_token
        return not is_known and can_be_masked(secret) and secret not in self.public

    def knowing(self, secrets: Iterable[str]) -> "Redactor":
        """A redactor that masks these secrets too, or this one if none of them is new."""
        unknown = [one for one in secrets if one not in self.secrets and one != self.run_token]
        new = not_shown_in(self.public, unknown)
        return replace(self, secrets=[*self.secrets, *new]) if new else self

    @cached_property
    def for_damage(self) -> "Redactor":
        """A redactor that also masks the two ends of each secret, in case a fault cut it."""
        ends = {
            part
            for secret in (*islice(self.secrets, MAX_FRAGMENTED_SECRETS), self.run_token)
            if " " not in secret
            for length in range(MIN_FRAGMENT_LENGTH, min(len(secret), MAX_FRAGMENT_LENGTH))
            for part in (secret[:length], secret[-length:])
        }
        return replace(self, secrets=[*self.secrets, *ends])

    @property
    def longest_secret(self) -> int:
        return min(max(map(len, (*self.secrets, *self.aliases, self.run_token))), MAX_PIECE_LENGTH)

    def text(self, text: str) -> str:
        if len(text) < MIN_SECRET_LENGTH or not self._may_mask(text):
            return text
        redacted = self._replaced(text)
        if redacted != text and self._has_a_number and is_container(data := json_or_absent(text)):
            return dump_json(self.json(data))  # A mask in a number's place needs quotes.
        return replace_obvious_secrets(redacted, self._mask_of)

    def log(self, text: str) -> str:
        """Redact what a process printed, with the credentials that it names, as in `DB_PASS=…`."""
        return self.knowing(credentials_in_text(text)).text(text)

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

    def json_or_same(self, value: Json) -> Json:
        """Like `json`, but several times as fast if nothing is masked. Then it makes no copy."""
        may_change = self._has_a_number or self._may_mask("\n".join(texts_in(value)))
        return self.json(value) if may_change else value

    def _may_mask(self, text: str) -> bool:
        return self._search.is_in(text) or may_have_an_obvious_secret(text)

    def _replaced(self, text: str) -> str:
        """Mask the known secrets in one pass, taking the longest spelling at each position."""
        pieces, done, last = [], 0, ""
        for start, spelling in self._outside_masks(text):
            end = start + len(spelling)
            if end <= done:
                continue
            hidden = self._mask_of(self._secret_by_spelling[spelling])
            # A secret that starts inside another and goes beyond it is masked as well.
            if start >= done or hidden != last:
                pieces += [text[done:start], hidden]
            done, last = end, hidden
        return "".join([*pieces, text[done:]]) if pieces else text

    def _outside_masks(self, text: str) -> Iterator[tuple[int, str]]:
        longest_mask = len(PLAIN_MASK) + 1 + MASK_DIGITS
        for start, spelling in self._search.matches(text):
            opening = text.rfind("[", max(start - longest_mask, 0), start + 1)
            mask = MASKED.match(text, opening) if opening >= 0 else None
            is_outside = not mask or mask.end() <= start
            if is_outside or (mask and opening == start and len(spelling) > len(mask[0])):
                yield start, spelling

    @cached_property
    def _secret_by_spelling(self) -> dict[str, str]:
        """The secret for each spelling. One that is also a spelling of another stays itself."""
        own = {self.run_token: ""} if len(self.run_token) >= MIN_SECRET_LENGTH else {}
        own |= {piece: piece for secret in sorted(self.secrets) for piece in _pieces(secret)}
        own |= {text: text for text in self.aliases}
        escaped = (one for one in own if not _NEVER_ESCAPED.fullmatch(one))
        return {form: own[one] for one in escaped for form in _spellings(one)} | own

    @cached_property
    def _search(self) -> TextSearch:
        return TextSearch(self._secret_by_spelling, MIN_SECRET_LENGTH)

    def _mask_of(self, secret: str) -> str:
        if secret in self.aliases:
            return self.aliases[secret]
        if not self.key:
            return PLAIN_MASK
        digest = hmac.digest(self.key.encode(), secret.encode(errors="surrogatepass"), "sha256")
        return f"[redacted:{digest.hex()[:MASK_DIGITS]}]"

    @cached_property
    def _has_a_number(self) -> bool:
        return any(map(_NUMBER.fullmatch, self.secrets))


def can_be_masked(secret: str) -> bool:
    return len(secret) >= MIN_SECRET_LENGTH and not (secret[0] == "[" and MASKED.fullmatch(secret))


def not_shown_in(text: str, secrets: Iterable[str]) -> list[str]:
    """The secrets that can be masked and do not appear in the text, in order."""
    wanted = dict.fromkeys(filter(can_be_masked, secrets))
    if not (wanted and text):
        return [*wanted]
    search = TextSearch({secret[:MAX_PIECE_LENGTH] for secret in wanted}, MIN_SECRET_LENGTH)
    shown = {needle for _, needle in search.matches(text)}
    return [secret for secret in wanted if secret[:MAX_PIECE_LENGTH] not in shown]


def _pieces(secret: str) -> list[str]:
    if len(secret) <= MAX_PIECE_LENGTH:
        return [secret]
    starts = range(0, len(secret) - MAX_PIECE_LENGTH, MAX_PIECE_LENGTH)
    return [*(secret[at : at + MAX_PIECE_LENGTH] for at in starts), secret[-MAX_PIECE_LENGTH:]]


def _spellings(secret: str) -> set[str]:
    """The secret as it reads in plain text, in a URL or form, in JSON, and in JSON inside JSON."""
    once = {json.dumps(secret)[1:-1], dump_json(secret)[1:-1]}
    escaped = {*once, *(spelling.replace("/", "\\/") for spelling in once)}
    escaped |= {one.translate(table) for one in once for table in (_GO_ESCAPES, _DOTNET_ESCAPES)}
    twice = {json.dumps(spelling)[1:-1] for spelling in escaped}
    in_urls = {quote(secret, safe=safe, errors="replace") for safe in ("", "/")}
    return {secret, *in_urls, quote_plus(secret, errors="replace"), *escaped, *twice}
