"""Keeping a reply small enough for a model's context."""

from collections.abc import Sequence
from itertools import islice

from chaosstudio.data.jsondata import Json, dump_json, is_container
from chaosstudio.data.wording import both_ends, storable

MAX_CHARACTERS = 40_000
_TRUNCATION_STEPS = (
    (4000, 1000, 20),
    (1000, 200, 12),
    (300, 50, 9),
    (200, 20, 6),
    (200, 5, 4),
    (200, 5, 2),
    (100, 5, 0),
)
"""Characters of a text, items of a container and levels to keep, mildest first."""
_MIN_FIELDS_KEPT = 50


def truncated_json(reply: dict[str, Json]) -> str:
    """The reply as JSON, which says so if anything in it was cut."""
    text = _text_of(reply)
    for length, items, depth in _TRUNCATION_STEPS:
        if len(text) <= MAX_CHARACTERS:
            break
        kept = {key: _cut(value, length, items, depth) for key, value in reply.items()}
        text = _text_of({**kept, "cut": "This was too long. … marks what is left out."})
    return text


def fitted_page(rows: Sequence[Json], cursors: Sequence[Json], has_more: bool) -> dict[str, Json]:
    """As many whole rows as fit, and the cursor of the last if others follow it."""
    room, count = MAX_CHARACTERS - 100, 0
    for row in rows:
        room -= len(_text_of(row)) + 1
        if room < 0 and count:
            break
        count += 1
    continues = count and (has_more or count < len(rows))
    return {"results": list(rows[:count]), "after": cursors[count - 1] if continues else None}


def _text_of(value: Json) -> str:
    # Only JSON's own escape can carry a lone surrogate.
    return storable(dump_json(value))


def _cut(value: Json, length: int, items: int, depth: int) -> Json:
    if not is_container(value):
        return both_ends(value, length) if isinstance(value, str) else value
    if not depth:
        return "…"
    if isinstance(value, list):
        kept = [_cut(item, length, items, depth - 1) for item in value[:items]]
        return [*kept, f"… {len(value) - items} more"] if len(value) > items else kept
    max_fields = max(items, _MIN_FIELDS_KEPT)
    fields = {
        both_ends(key, length): _cut(item, length, items, depth - 1)
        for key, item in islice(value.items(), max_fields)
    }
    return {**fields, "…": f"{len(value) - max_fields} more"} if len(value) > max_fields else fields
