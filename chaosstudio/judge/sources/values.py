"""The salient pieces of data in a text or a JSON value, in a form that ignores their spelling.

A value is a number, a date, a time, an id or a word, wherever it stands: in a field, or inside
SQL, a path, prose or Markdown. `2,168.40`, `2 168,40` and `2168.4` are one value.
"""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from math import isfinite
from typing import NamedTuple

from chaosstudio.credentials.forms import MASKED
from chaosstudio.data.jsondata import Json, is_number
from chaosstudio.data.wording import stem, word_set

MIN_DISTINCTIVE_NUMBER = 32
"""Smaller whole numbers turn up everywhere: as counts, pages, days and list markers."""
SHARE_OF_WORDS = 0.75
"""The share of a reply's words that another must have, to count as saying the same."""


class ValueKind(StrEnum):
    NUMBER = "number"
    DATE = "date"
    TIME = "time"
    ID = "id"
    WORD = "word"


class Value(NamedTuple):
    kind: ValueKind
    text: str

    @property
    def is_exact(self) -> bool:
        """Whether it is a number, date, time or id. Words can show recovery, but never harm."""
        return self.kind is not ValueKind.WORD

    @property
    def is_distinctive(self) -> bool:
        """Whether it is exact, and unlikely to turn up in two places by chance."""
        if self.kind is ValueKind.NUMBER and len(self.text) < 3:
            return int(self.text) >= MIN_DISTINCTIVE_NUMBER
        return self.is_exact

    @property
    def form(self) -> str:
        """A pattern shared by interchangeable values, such as two amounts or two order ids."""
        if self.kind is not ValueKind.ID:
            return self.kind
        if self.is_masked:
            return "secret"
        if "@" in self.text or _RANDOM.fullmatch(self.text):
            return "address" if "@" in self.text else "random id"
        return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", self.text))

    @property
    def is_masked(self) -> bool:
        return MASKED.fullmatch(self.text) is not None

    @property
    def is_random(self) -> bool:
        """Whether it looks drawn by chance, as a UUID or a hash does."""
        return self.kind is ValueKind.ID and _RANDOM.fullmatch(self.text) is not None


class Mention(NamedTuple):
    """A value as some text spells it."""

    value: Value
    spelling: str
    is_incidental: bool = False
    """Whether it is a duration, a count of tries or a status code, which agents supply freely."""


STOP_WORDS = word_set(
    """about above after again all also and any are back because been before being below both but
    can could did does doing done down each else false few for from further had has have having her
    here him his how however into its just let like may might more most much must new nil none nor
    not now null off okay once one only onto other our out over own per please same she should
    since some such sure than thank thanks that the their them then there these they this those
    through too true under until use very via was were what when where which while who whom whose
    why will with within without would yes yet you your"""
)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|"
    r"Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:,?[ ]\d{4})?"
_UNIT = r"(?:st|nd|rd|th|x|k|m|s|ms|h|g|kg|km|cm|mm|[kmgt]b|l|ml|min|pcs|eur|usd|gbp|-[a-z]{3,12})"
_TOKEN = re.compile(
    rf"""{MASKED.pattern}
    |(?<![\w.+-])(?P<address>[\w.+-]{{1,64}}+@[\w-]+(?:\.[\w-]+)+)
    |(?P<date>\d{{4}}[-/]\d\d?[-/]\d\d?(?:T(?=\d)|(?![\w-]))
        |\d\d?(?P<stroke>[./])\d\d?(?P=stroke)\d{{4}}\b
        |{_DAY}\.?\ (?:of\ )?{_MONTH}\b{_YEAR}
        |{_MONTH}\.?\ {_DAY}\b(?![:.]\d){_YEAR})
    |(?P<time>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\ ?[ap]\.?m\b|Z|[+-]\d\d:\d\d)?(?!\d)
        |\d\d?\ ?[ap]\.?m\b)
    |(?<!\+)(?P<number>\d{{1,3}}(?P<gap>[,\ \u00a0\u202f'])\d{{3}}
            (?:(?P=gap)\d{{3}}){{0,5}}(?:[.,]\d{{1,12}})?
        |\d{{1,3}}(?:\.\d{{3}}){{1,6}},\d{{1,12}}
        |\d{{1,18}}(?:[.,]\d{{1,18}})?){_UNIT}?(?!\w|[-._]\w)
    |(?P<token>\w++(?:[-._]\w++)*+)""",
    re.VERBOSE | re.IGNORECASE,
)
_ESCAPE_OR_LIST_MARKER = re.compile(r"\\+[nrt]|^[ \t>*#]*\d\d?[.)](?=\s)", re.MULTILINE)
_FILE_NAME = re.compile(r".*\w\w\.[a-z][a-z0-9]{1,4}")
_RANDOM = re.compile(r"(?=.*[a-f])[0-9a-f]{7}|[0-9a-f]{8}-[0-9a-f-]{27}")
_HASH = re.compile(r"(?=.*[a-f])[0-9a-f]{7,}")
_PART = re.compile(r"\d{1,18}")
_MEASURES_EFFORT = re.compile(
    r"(?:\s?(?:-|to|or)\s?\d+)?[\s-]?(?:\w+ )?"
    r"(?:ms|s|sec|second|min|minute|h|hour|day|week|time|attempt|trie|retrie|retry)s?\b",
    re.IGNORECASE,
)
_NAMES_A_STATUS = re.compile(r"(?:http|status|error|code|attempt|step)\W{0,3}$", re.IGNORECASE)
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_SPELT_NUMBER = re.compile(rf"\b(?:{'|'.join(_NUMBER_WORDS)})\b", re.IGNORECASE)


def word_values(words: Iterable[str]) -> set[Value]:
    return {Value(ValueKind.WORD, stem(word)) for word in words}


def mentions_in(data: Json) -> Iterator[Mention]:
    """Every value in the data, in its most likely reading."""
    for item in _plain_items(data):
        if isinstance(item, str):
            yield from _mentions_in_text(item)
        else:
            yield Mention(_number(repr(item)), str(item))


def values_in(data: Json) -> set[Value]:
    return {mention.value for mention in mentions_in(data)}


def possible_values_in(data: Json) -> dict[Value, str]:
    """Every value that a reader could take from the data, with its spelling.

    `12,345` is one number in prose, and two in a row of CSV.
    """
    found: dict[Value, str] = {}
    for value, spelling, _ in mentions_in(list(dict.fromkeys(_plain_items(data)))):
        found.setdefault(value, spelling)
        if value.kind is ValueKind.NUMBER and not spelling.replace(".", "", 1).isdecimal():
            for part in re.findall(r"\d+(?:\.\d+)?", spelling):
                found.setdefault(_number(part), part)
    return found


def suggested_by(value: Value, spelling: str) -> Iterator[Value]:
    """Other ways to say a value or a part of it, such as 15 for 0.15 or 1001 for A-1001."""
    if value.kind is ValueKind.NUMBER:
        number = Decimal(value.text)
        # A stray 5 is no source of 500.
        hundredfold = [number * 100] if value.is_distinctive else []
        for other in (*hundredfold, number / 100, *(f"{number:.{n}f}" for n in range(3))):
            yield _number(str(other))
    elif value.is_exact:
        yield from map(_number, _PART.findall(spelling))


def spelt_numbers_in(text: str) -> set[Value]:
    words = {word.lower() for word in _SPELT_NUMBER.findall(text)}
    return {_number(str(_NUMBER_WORDS.index(word))) for word in words}


def _plain_items(data: Json) -> Iterator[str | float]:
    """Texts and numbers, and those keys that are data themselves."""
    waiting = [data]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            waiting += [*(key for key in item if not key.isidentifier()), *reversed(item.values())]
        elif isinstance(item, list | tuple):
            waiting += reversed(item)
        elif isinstance(item, str) or (is_number(item) and abs(item) < 1e300 and isfinite(item)):
            yield item


def _mentions_in_text(given: str) -> Iterator[Mention]:
    if len(given) < 3 and given.isalpha():  # Too short for a word in prose, but not for a field.
        yield Mention(Value(ValueKind.WORD, given.lower()), given)
        return
    text = _ESCAPE_OR_LIST_MARKER.sub(" ", given)
    for found in _TOKEN.finditer(text):
        if token := found["token"]:
            is_a_key = text.startswith(("':", '":'), found.end()) and token.islower()
            yield from () if is_a_key and token.isidentifier() else _in_token(token)
        elif digits := found["number"]:
            before = text[max(found.start() - 12, 0) : found.start()]
            around = _MEASURES_EFFORT.match(text, found.end("number"))
            is_incidental = bool(around or _NAMES_A_STATUS.search(before))
            yield Mention(_number(_plain_digits(digits, found["gap"])), digits, is_incidental)
        elif found["date"]:
            yield Mention(_date(found[0]), found[0].removesuffix("T"))
        elif found["time"]:
            yield Mention(_time(found[0]), found[0])
        else:
            yield Mention(Value(ValueKind.ID, found[0].lower()), found[0])


@lru_cache(maxsize=1 << 16)
def _in_token(token: str) -> tuple[Mention, ...]:
    lower = token.lower()
    if _HASH.fullmatch(lower) and not lower.isalpha():  # Git shows a hash by its start.
        return (Mention(Value(ValueKind.ID, lower[:7]), token),)
    if any(map(str.isdecimal, lower)) or _FILE_NAME.fullmatch(lower):
        return (Mention(Value(ValueKind.ID, lower), token),)
    words = (word for word in re.split(r"[-._]+", token) if len(word) > 2 or not word.isascii())
    kept = (word for word in words if word.lower() not in STOP_WORDS)
    return tuple(Mention(Value(ValueKind.WORD, stem(word)), word) for word in kept)


def _plain_digits(digits: str, gap: str | None) -> str:
    """Rewrite a number with a decimal point and no thousands separator."""
    if gap:
        return digits.replace(gap, "").replace(",", ".")
    return digits.replace(".", "").replace(",", ".") if "," in digits else digits


def _number(digits: str) -> Value:
    """A number's value. The sign is dropped, since prose often leaves it out."""
    return Value(ValueKind.NUMBER, f"{abs(Decimal(digits)).normalize():f}")


def _date(text: str) -> Value:
    """A date's value: its day and month, sorted since 03/04 is ambiguous, and no year."""
    parts = [int(part) for part in _PART.findall(text) if len(part) < 3]
    if name := re.search(_MONTH, text, re.IGNORECASE):
        parts.append(_MONTHS.index(name[0][:3].casefold()) + 1 if name[0].isascii() else 0)
    return Value(ValueKind.DATE, "-".join(map(str, sorted(parts))))


def _time(text: str) -> Value:
    hour, minute, *_ = *map(int, _PART.findall(text)), 0
    if half := re.search("[ap]", text.lower()):
        hour = hour % 12 + (12 if half[0] == "p" else 0)
    return Value(ValueKind.TIME, f"{hour}:{minute:02}")
