"""What a value's own form says: that it is a vendor's token, looks generated, or is words."""

import re
from collections.abc import Callable, Iterator

import re2

MIN_SECRET_LENGTH = 6
"""Masking shorter values, such as the 2 of `X-Version: 2`, would blank out ordinary data."""
MASKED = re.compile(r"\[redacted(?::[0-9a-f]{8,12})?\]")
"""Matches any mask, with or without the digest of its secret."""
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
    r"T[A-Z0-9]{8,12}/B[A-Z0-9]{8,12}/[A-Za-z0-9]{24}",  # The path of a Slack webhook
    r"(?:bot)?\d{8,10}:AA[\w-]{33}",  # Telegram
    r"eyJ[\w-]{10,200}\.eyJ[\w-]{7,}\.[\w-]{10,}",  # A signed JWT
)
SHORTEST_TOKEN = 20
"""The length of the shortest of those forms. Only a login in a URL can be shorter."""
_LOGIN = r"""://[^\s/:@"'\\]{0,100}:(?P<password>[^\s/?#"'\\$\[{<*%][^\s/?"'\\]{0,200}|%\w+)@"""
_OBVIOUS_SECRET = re2.compile(
    "|".join(
        [
            rf"(?:\b|_|\\[nrt]|%[0-9A-F]{{2}})(?P<token>{'|'.join(_VENDOR_FORMS)})",
            _LOGIN,
            r"://(?P<user>[0-9a-f]{32,64})@",  # A key in the user's place, as in a Sentry DSN
            r"/webhooks/\d{17,20}/(?P<hook>[\w-]{60,})",  # Discord
            r"AccountKey=(?P<azure>[A-Za-z0-9+/]{86}==)",
            r"PRIVATE KEY-----(?P<pem>(?:[A-Za-z0-9+/=\s]|\\+[nr/]){60,})",
        ]
    ).encode()
)
_PEM_SPACING = re.compile(r"\s|\\+[nr]?")
PLACEHOLDERS = ("password", "pass", "passwd", "pwd", "secret", "token")
_SCHEME = re.compile(r"(?:Bearer|Basic) +", re.IGNORECASE)
_DATA = re.compile(r"^\.{0,2}/|://|\.[a-z]{2,4}$|^0x[0-9a-fA-F]{40}$|^\d{4}-\d\d-\d\d(?:T|$)")
"""A path, a URL, a file's name, an address on a blockchain, or a date."""
_WORDS = re.compile(r"[A-Za-z]{1,15}|.*\s.*", re.DOTALL)


def looks_generated(value: str) -> bool:
    """Whether it could be a key, and is no word, number, sentence, file name or URL."""
    if len(value) < 8 or " " in value or "\n" in value or _DATA.search(value):
        return False
    has_digit, has_letter = any(map(str.isdigit, value)), any(map(str.isalpha, value))
    return (has_digit and has_letter) or (len(value) >= 20 and not {"_", "."} & {*value})


def is_words(value: str) -> bool:
    """Whether it is one short word, or several."""
    return _WORDS.fullmatch(value) is not None


def may_have_an_obvious_secret(text: str) -> bool:
    has_room = len(text) >= SHORTEST_TOKEN or (len(text) >= 8 and "://" in text)
    return has_room and _OBVIOUS_SECRET.search(encoded(text)) is not None


def replace_obvious_secrets(text: str, replacement: Callable[[str], str]) -> str:
    """Replace each vendor's token, private key and password in a URL."""
    if not may_have_an_obvious_secret(text):
        return text
    data, pieces, done = encoded(text), [], 0
    for secret, (start, end) in obvious_secrets_in(text):
        pieces += [data[done:start], replacement(secret).encode()]
        done = end
    return b"".join([*pieces, data[done:]]).decode(errors="surrogatepass")


def obvious_secrets_in(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each vendor token, private key or URL password, with its span in the encoded text."""
    for found in _OBVIOUS_SECRET.finditer(encoded(text)):
        group = found.lastindex
        secret = found[group].decode(errors="surrogatepass")
        if secret.lower() not in PLACEHOLDERS and "[redacted" not in secret:
            is_a_key_file = group == _OBVIOUS_SECRET.groups
            yield _PEM_SPACING.sub("", secret) if is_a_key_file else secret, found.span(group)


def without_scheme(value: str) -> str:
    return value[scheme.end() :] if (scheme := _SCHEME.match(value)) else value


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
