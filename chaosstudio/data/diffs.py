"""A line-by-line diff of a true payload and the delivered one."""

from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from chaosstudio.data.jsondata import ABSENT, Json, dump_json
from chaosstudio.data.wording import shortened

CONTEXT, MAX_LINES, MAX_LINE_LENGTH = 4, 40, 400
MAX_COMPARED = 300
"""Matching is quadratic, so more differing lines than this are all shown as changed."""


class Line(NamedTuple):
    kind: Literal["same", "true", "delivered", "gap"]
    text: str


def lines_of(value: Json) -> list[str]:
    if value is ABSENT:
        return []
    return (value if isinstance(value, str) else dump_json(value, indent=2)).splitlines()


def diff(true: Json, delivered: Json) -> list[Line]:
    """The differing lines with a few around them. ABSENT stands for no payload."""
    before, after = lines_of(true), lines_of(delivered)
    if before == after:
        return _limited([Line("same", text) for text in before])
    head = _common_length(before, after)
    tail = _common_length(before[head:][::-1], after[head:][::-1])
    lines = [Line("gap", "")] if head > CONTEXT else []
    lines += _limited([Line("same", text) for text in before[max(head - CONTEXT, 0) : head]])
    lines += _changes(before[head : len(before) - tail], after[head : len(after) - tail])
    lines += _limited([Line("same", text) for text in before[len(before) - tail :][:CONTEXT]])
    return [*lines, Line("gap", "")] if tail > CONTEXT else lines


def _common_length(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _changes(before: list[str], after: list[str]) -> list[Line]:
    spans = [("replace", 0, len(before), 0, len(after))]
    if max(len(before), len(after)) <= MAX_COMPARED:
        spans = list(SequenceMatcher(None, before, after).get_opcodes())
    lines = []
    for tag, start, end, other_start, other_end in spans[:MAX_LINES]:
        if tag == "equal":
            lines += _limited([Line("same", text) for text in before[start:end]], 2 * CONTEXT)
        else:
            lines += _limited([Line("true", text) for text in before[start:end]], MAX_LINES // 2)
            lines += _limited(
                [Line("delivered", text) for text in after[other_start:other_end]], MAX_LINES // 2
            )
    return _limited(lines, 2 * MAX_LINES)


def _limited(lines: list[Line], limit: int = MAX_LINES) -> list[Line]:
    kept = [Line(line.kind, shortened(line.text, MAX_LINE_LENGTH)) for line in lines[:limit]]
    return [*kept, Line("gap", "")] if lines[limit:] else kept
