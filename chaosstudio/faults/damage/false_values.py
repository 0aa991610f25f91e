"""Values that are false, yet would pass any check of their type."""

import math
import re
from random import Random

from chaosstudio.data.jsondata import Json, canonical, is_number
from chaosstudio.faults.damage.fields import DataField

MAX_NUMBER = 10**15
_SWAPPABLE = re.compile(r"(?<=\w)([^\W\d_])(?!\1)([^\W\d_])")
_DATE = re.compile(r"\d{4}(?=-\d\d-\d\d)")


def can_be_falsified(field: DataField) -> bool:
    return canonical(falsified(field, Random(0))) != canonical(field.value)


def falsified(field: DataField, rng: Random) -> Json:
    """A false but valid value for the field, or its own value if there is no other."""
    value = field.value
    if listed := field.schema.listed_values:
        return rng.choice([one for one in listed if canonical(one) != canonical(value)] or [value])
    if isinstance(value, bool):
        return not value
    if is_number(value) and abs(value) < MAX_NUMBER:
        return next((n for n in _near(value, rng) if _is_within_bounds(n, field)), value)
    if not isinstance(value, str):
        return value
    if year := _DATE.match(value):  # Four years back, a leap day is still a day.
        return f"{abs(int(year[0]) - 4):04}{value[4:]}"
    other = with_another_digit(value, rng)
    return other if other != value else with_a_typo(value, rng)


def with_another_digit(text: str, rng: Random) -> str:
    if not (digits := [found.start() for found in re.finditer(r"[0-9](?![0-9])", text)]):
        return text
    at = rng.choice(digits)
    return f"{text[:at]}{rng.choice('123456789'.replace(text[at], ''))}{text[at + 1 :]}"


def with_a_typo(text: str, rng: Random) -> str:
    """Swap two neighbouring letters."""
    if not (pairs := list(_SWAPPABLE.finditer(text))):
        return text
    pair = rng.choice(pairs)
    return f"{text[: pair.start()]}{pair[2]}{pair[1]}{text[pair.end() :]}"


def _near(number: float, rng: Random) -> list[float]:
    share = rng.uniform(0.1, 0.6)
    if isinstance(number, int):
        whole = math.ceil(abs(number) * share) or 1
        return [number + whole, number - whole, number + 1, number - 1]
    step = max(round(abs(number) * share, 2), 0.01)
    return [round(number + step, 6), round(number - step, 6)]


def _is_within_bounds(number: float, field: DataField) -> bool:
    def bound(name: str, otherwise: float) -> float:
        return float(given) if is_number(given := field.schema.keyword(name)) else otherwise

    is_within = bound("minimum", -math.inf) <= number <= bound("maximum", math.inf)
    above, below = bound("exclusiveMinimum", -math.inf), bound("exclusiveMaximum", math.inf)
    return is_within and above < number < below
