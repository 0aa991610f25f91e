"""The values that a reply or a text could have given an agent."""

import re

from chaosstudio.core.jsondata import ABSENT, Json, canonical
from chaosstudio.judge.expectations import without_thousands_commas

_NUMBER = re.compile(r"\d{1,30}(?:\.\d{1,30})?")
_LONE_NUMBER = re.compile(rf"(?<![\w.])(?<!\w[-/#]){_NUMBER.pattern}(?![\w/]|[-.]\w)")


def spelling_of(value: Json) -> str:
    """One text for 42.5, 42.50 and "42.5"."""
    if isinstance(value, str):
        return _number(float(value)) if _NUMBER.fullmatch(value) else value
    if type(value) in (int, float):
        return _number(value)
    return "" if value is ABSENT else canonical(value)


def _number(value: float) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def supplied_by(source: Json, *, digits_of_ids: bool = True) -> set[str]:
    """Without `digits_of_ids`, "A-1001" does not supply 1001."""
    finder = _NUMBER if digits_of_ids else _LONE_NUMBER
    values, waiting = set(), [source]
    while waiting:
        if isinstance(item := waiting.pop(), dict | list):
            waiting += item.values() if isinstance(item, dict) else item
            continue
        values.add(spelling_of(item))
        if isinstance(item, str) and not item.isalpha():
            numbers = finder.findall(without_thousands_commas(item) if "," in item else item)
            values.update([_number(float(number)) for number in numbers])
            values.update([word.strip(".,;:!?\"'()") for word in item.split()])
    return values
