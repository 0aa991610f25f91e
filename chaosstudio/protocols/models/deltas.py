"""Joining the deltas of a stream into one object, with the members that no API's reference has.

Compatible servers add such members, and some want them back in the next request.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from chaosstudio.data.jsondata import Json

_TEXTS = frozenset(
    (
        *("content", "refusal", "reasoning", "reasoning_content", "arguments", "input"),
        *("text", "summary", "thinking"),
    )
)
_BLOCK_TEXTS = frozenset(("text", "summary", "thinking"))
_LABELS = frozenset(("id", "type", "role", "format"))


def joined(deltas: Iterable[dict[str, Json]]) -> dict[str, Json]:
    """Return the object that these deltas make: texts run on, lists grow, and objects merge."""
    values = defaultdict(list)
    for delta in deltas:
        for key, value in delta.items():
            values[key].append(value)
    return {key: _joined_values(key, found) for key, found in values.items()}


def _joined_values(key: str, found: Sequence[Json]) -> Json:
    given = [value for value in found if value is not None]
    kinds = set(map(type, given))
    if kinds == {str}:
        is_a_label = key in _LABELS or (key not in _TEXTS and len({*given} - {""}) == 1)
        return next(filter(None, given), "") if is_a_label else "".join(given)
    if kinds == {dict}:
        return joined(given)
    if kinds in ({list}, {list, str}):
        lists = (v if type(v) is list else [{"type": "text", "text": v}] for v in given if v)
        return _joined_blocks(block for blocks in lists for block in blocks)
    return given[-1] if given else None


def _joined_blocks(blocks: Iterable[Json]) -> list[Json]:
    runs: list[list[Json]] = []
    for block in blocks:
        if runs and _continues(runs[-1][-1], block):
            runs[-1].append(block)
        else:
            runs.append([block])
    return [joined(run) if run[1:] else run[0] for run in runs]


def _continues(before: Json, block: Json) -> bool:
    """Whether two blocks are pieces of one text. A signature ends its block."""
    if not (type(before) is type(block) is dict) or before.get("signature"):
        return False
    is_alike = all(before.get(key) == block.get(key) for key in ("type", "index"))
    is_another = before.get("id") and block.get("id") and before["id"] != block["id"]
    goes_on = block.keys() & _BLOCK_TEXTS or "signature" in block
    return bool(is_alike and not is_another and before.keys() & _BLOCK_TEXTS and goes_on)
