"""Finding the keys that some servers take in their URL, in its path or its query."""

import re
from collections.abc import Iterator
from urllib.parse import unquote, unquote_plus

from chaosstudio.credentials.forms import MASKED, MIN_SECRET_LENGTH, is_words
from chaosstudio.credentials.names import holds_a_credential, names_a_credential
from chaosstudio.credentials.redaction import PLAIN_MASK

_PART = re.compile(r"/(?P<segment>[^/?&]*)|[?&](?:(?P<name>[^=&]*)=)?(?P<value>[^&]*)")
_ORIGIN = re.compile(r"\w+://[^/?]*")
_RANDOM = re.compile(
    r"""(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z\d]{16}
    |(?:[a-z]*[A-Z]+[a-z]+){6}
    |[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
    |^(?:sk|pk|rk|ak|key|tok|token|secret|pat|gh[a-z]|xox[a-z])[-_][\w-]{8}""",
    re.VERBOSE,
)
"""A long run of letters and digits, a UUID, or a usual prefix of keys."""
_MAY_HOLD_DATA = ("key", "code", "sig", "signature", "auth")
POSSIBLE_KEY = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).{8,}|\d{12,}|.{24,}")
MIN_NAMED_SEGMENT, MIN_SUSPECT_SEGMENT = 12, 16
KEY_NOT_KEPT = f"The URL has changed, so its key is gone. Put the key in place of {PLAIN_MASK}."


def secrets_in_url(url: str, *, suspected: bool = False) -> list[str]:
    """The keys in a URL, each as it is written and as the server reads it.

    `suspected` adds every part that only could be a key. That suits a check before publishing,
    where a false alarm is cheap, and not a mask, which would hide part of an ordinary address.
    """
    written = [url[start:end] for start, end in _places_of_secrets(url, suspected=suspected)]
    return [*dict.fromkeys(form for one in written for form in (one, unquote(one)))]


def masked_url(url: str) -> str:
    for start, end in reversed(list(_places_of_secrets(url))):
        url = url[:start] + PLAIN_MASK + url[end:]
    return url


def is_masked(url: str) -> bool:
    return MASKED.search(unquote(url)) is not None


def _places_of_secrets(url: str, *, suspected: bool = False) -> Iterator[tuple[int, int]]:
    origin, before = _ORIGIN.match(url), ""
    for part in _PART.finditer(url, origin.end()) if origin else ():
        group = "value" if part["segment"] is None else "segment"
        written, text = part[group], unquote(part[group])
        has_key_shape = suspected and POSSIBLE_KEY.fullmatch(written) is not None
        if group == "segment":  # As in /token/…, where /token/refresh is none.
            is_named = holds_a_credential(before) and len(text) >= MIN_NAMED_SEGMENT
            is_suspect = len(written) >= MIN_SUSPECT_SEGMENT and has_key_shape
        else:
            name = unquote_plus(part["name"] or "")
            may_be_a_key = len(text) >= MIN_SECRET_LENGTH and not is_words(text)
            is_named = may_be_a_key if name.lower() in _MAY_HOLD_DATA else holds_a_credential(name)
            is_suspect = names_a_credential(name) or has_key_shape
        is_key = is_named or (suspected and is_suspect) or _RANDOM.search(text[:500])
        is_placeholder = MASKED.fullmatch(text) or "${" in text
        if text and is_key and not is_placeholder:
            yield part.span(group)
        before = text
