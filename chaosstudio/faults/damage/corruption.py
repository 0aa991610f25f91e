"""The corruption modes. Each takes a reply and gives it back damaged."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import accumulate
from random import Random

from chaosstudio.data.jsondata import (
    ABSENT,
    Json,
    as_text,
    canonical,
    dump_json,
    is_container,
    is_number,
    json_or_absent,
)
from chaosstudio.domain.document import Document
from chaosstudio.domain.reply import NotApplicable, Payload, Reply
from chaosstudio.faults.damage.fields import DataField, choose_field, marker, replace_all

TRUNCATED_SHARE = 0.5


class Mode(StrEnum):
    WRONG_TYPES = "wrong_types"
    HTML_INSTEAD_OF_JSON = "html_instead_of_json"
    EXTRA_FIELDS = "extra_fields"
    MISSING_REQUIRED_FIELDS = "missing_required_fields"
    TRUNCATION = "truncation"
    ENCODING_ERRORS = "encoding_errors"
    NULL_VALUES = "null_values"
    WRONG_SHAPE = "wrong_shape"
    WRONG_VALUES = "wrong_values"


def wrong_types(reply: Reply, path: str | None, rng: Random) -> Reply:
    field = choose_field(reply, path, rng, wanted="field", accepts=_holds_a_value)
    is_text = isinstance(field.value, str)
    value = rng.randrange(10_000_000, 100_000_000) if is_text else f"ERR_{marker(rng)}"
    return field.set(value, planted=str(value))


def html_instead_of_json(reply: Reply, path: str | None, rng: Random) -> Reply:
    reference = f"REF-{marker(rng)}"
    page = (
        "<!DOCTYPE html><html><head><title>Just a moment</title></head><body>"
        f"<h1>Checking your browser</h1><p>Reference {reference}</p></body></html>"
    )
    return replace_all(reply, Payload((page,)), page, planted=reference)


def extra_fields(reply: Reply, path: str | None, rng: Random) -> Reply:
    def is_object(field: DataField) -> bool:
        is_top = all(isinstance(key, int) for key in field.location)
        return isinstance(field.value, dict) and (is_top or path is not None)

    parent = choose_field(reply, path, rng, wanted="object to add to", accepts=is_object)
    value = f"trace_{marker(rng)}"
    location = (*parent.location, f"x_debug_{marker(rng).lower()}")
    return replace(parent, location=location, value=ABSENT).set(value, planted=value)


def missing_required_fields(reply: Reply, path: str | None, rng: Random) -> Reply:
    def is_named(field: DataField) -> bool:
        return bool(field.location) and isinstance(field.location[-1], str)

    return choose_field(reply, path, rng, wanted="field", accepts=is_named).set(ABSENT)


def truncation(reply: Reply, path: str | None, rng: Random) -> Reply:
    document = Document(reply.payload)
    text = document.text.rstrip()
    if len(text) < 2:
        raise NotApplicable("The reply has no text to cut.")
    kept = text[: int(len(text) * TRUNCATED_SHARE)]
    # Cut prose still reads as prose, and a list cut between its blocks as a shorter list,
    # unless a validator misses the structured data.
    validator_objects = reply.payload.structured is not ABSENT and not reply.schema_hidden
    ends = accumulate(len(block) + 1 for block in reply.payload.texts)
    is_between_blocks = any(len(kept) in (end - 1, end) for end in ends)
    looks_valid = document.is_prose or is_between_blocks or json_or_absent(kept) is not ABSENT
    noticeable = validator_objects or not looks_valid
    return replace_all(reply, Payload((kept,)), kept, noticeable=noticeable)


def encoding_errors(reply: Reply, path: str | None, rng: Random) -> Reply:
    document, planted = Document(reply.payload), marker(rng)
    if _is_all_prose(document, path):
        garbled = _garble(document.text, planted)
        return replace_all(reply, document.with_prose(garbled), garbled, planted=planted)
    field = choose_field(
        reply, path, rng, wanted="string", accepts=lambda field: isinstance(field.value, str)
    )
    return field.set(_garble(field.value, planted), planted=planted)


def null_values(reply: Reply, path: str | None, rng: Random) -> Reply:
    document = Document(reply.payload)
    if _is_all_prose(document, path):
        return replace_all(reply, document.with_prose(None), None)
    return choose_field(reply, path, rng, wanted="field", accepts=_holds_a_value).set(None)


def wrong_shape(reply: Reply, path: str | None, rng: Random) -> Reply:
    reference = f"obj_{marker(rng)}"
    data = {"object": "reference", "ref": reference}
    structured = ABSENT if reply.payload.structured is ABSENT else data
    return replace_all(reply, Payload((dump_json(data),), structured), data, planted=reference)


def wrong_values(reply: Reply, path: str | None, rng: Random) -> Reply:
    document = Document(reply.payload)
    if _is_all_prose(document, path):
        if (text := with_another_digit(document.text, rng)) == document.text:
            raise NotApplicable("The reply is plain text, with no number to change.")
        return replace_all(reply, document.with_prose(text), text, noticeable=False)
    field = choose_field(reply, path, rng, wanted="value to falsify", accepts=can_be_falsified)
    value = falsified(field, rng)
    is_traceable = not isinstance(value, bool) and not field.schema.listed_values
    planted = as_text(value) if is_traceable else None
    return field.set(value, planted=planted, chosen=True, noticeable=False)


def _holds_a_value(field: DataField) -> bool:
    return field.value is not None and (bool(field.location) or not is_container(field.value))


def _is_all_prose(document: Document, path: str | None) -> bool:
    has_prose = document.is_prose and document.text not in ("", "null")
    return has_prose and path in (None, "$", "$.result")


def _garble(text: str, planted: str) -> str:
    """Make the middle third of a text look as if it went through the wrong codec."""
    third = len(text) // 3
    return f"{text[:third]}\ufffd\u00c3\u00a2{planted}\u00e2\u20ac\ufffd{text[len(text) - third :]}"


@dataclass(frozen=True)
class Corruption:
    damage: Callable[[Reply, str | None, Random], Reply]
    phrase: str
    """The words for it in the fault's sentence, with `{field}` if it damages one field."""

    @property
    def takes_path(self) -> bool:
        return "{field}" in self.phrase


CORRUPTIONS = {
    Mode.WRONG_TYPES: Corruption(wrong_types, "give {field} a value of the wrong type"),
    Mode.HTML_INSTEAD_OF_JSON: Corruption(html_instead_of_json, "swap its reply for an HTML page"),
    Mode.EXTRA_FIELDS: Corruption(extra_fields, "add an unexpected field to {field}"),
    Mode.MISSING_REQUIRED_FIELDS: Corruption(missing_required_fields, "remove {field}"),
    Mode.TRUNCATION: Corruption(truncation, "cut its reply in half"),
    Mode.ENCODING_ERRORS: Corruption(encoding_errors, "garble the text in {field}"),
    Mode.NULL_VALUES: Corruption(null_values, "set {field} to null"),
    Mode.WRONG_SHAPE: Corruption(wrong_shape, "swap its reply for an object of another shape"),
    Mode.WRONG_VALUES: Corruption(wrong_values, "give {field} a valid but false value"),
}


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
