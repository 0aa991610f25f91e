"""Reading, writing and walking JSON that came from outside."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, Final, TypeAlias

from pydantic_core import from_json

Json: TypeAlias = Any
Location: TypeAlias = tuple[str | int, ...]

ABSENT: Final[Json] = type("Absent", (), {"__repr__": lambda _: "ABSENT"})()
"""Marks a missing value, as distinct from JSON's null."""

MAX_DEPTH: Final = 200
_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NOT_BLANK, _DECODER = re.compile(r"\S"), json.JSONDecoder()
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_SORTED = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


class TooDeep(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it is nested more than {limit} levels deep")


def load_json(source: str | bytes, max_depth: int = MAX_DEPTH) -> Json:
    """Parse JSON, raising ValueError for what is malformed or too deep to walk safely."""
    if max_depth >= MAX_DEPTH:
        try:  # It is several times as fast, and refuses whatever the rest of this has to explain.
            return from_json(source, cache_strings="keys")
        except (ValueError, TypeError):
            pass
    try:
        value = json.loads(source)
    except RecursionError:
        raise TooDeep(max_depth) from None
    brackets = ("[", "{") if isinstance(source, str) else (b"[", b"{")
    if sum(map(source.count, brackets)) <= max_depth:  # type: ignore[arg-type]
        return value
    return _within_depth(value, max_depth)


def _within_depth(value: Json, max_depth: int) -> Json:
    level = [value]
    for _ in range(max_depth + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return value
        level = [
            child for item in level for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise TooDeep(max_depth)


def load_json_lines(source: str | bytes, max_depth: int = MAX_DEPTH) -> Json:
    """Like `load_json`, but several values, one after another, give a list of them."""
    text = source if isinstance(source, str) else source.decode(json.detect_encoding(source))
    values, end = [], 0
    try:
        while start := _NOT_BLANK.search(text, end):
            value, end = _DECODER.raw_decode(text, start.start())
            values.append(value)
    except RecursionError:
        raise TooDeep(max_depth) from None
    return _within_depth(values[0] if len(values) == 1 else values, max_depth)


def json_or_absent(source: str | bytes) -> Json:
    try:
        return load_json(source)
    except ValueError:
        return ABSENT


def decoded(value: Json) -> Json:
    """The value inside a JSON string, or the value itself."""
    inner = json_or_absent(value) if isinstance(value, str) else ABSENT
    return value if inner is ABSENT else inner


def dump_json(value: Json, indent: int | None = None) -> str:
    if indent:
        return json.dumps(value, ensure_ascii=False, indent=indent)
    return _COMPACT.encode(value)


def json_bytes(value: Json) -> bytes:
    # A lone surrogate has no UTF-8 form, but its backslash escape is valid JSON.
    return dump_json(value).encode(errors="backslashreplace")


def canonical(value: Json) -> str:
    """Text that is equal for equal values, ignoring key order and 1 versus 1.0."""
    return _SORTED.encode(_whole_floats_as_ints(value))


def _whole_floats_as_ints(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _whole_floats_as_ints(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_floats_as_ints(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_container(value: Json) -> bool:
    return isinstance(value, dict | list)


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else dump_json(value)


def nodes(value: Json, at: Location = ()) -> Iterator[tuple[Location, Json]]:
    """Every value with its location, parents first."""
    yield at, value
    if is_container(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from nodes(item, (*at, key))


def leaves(value: Json) -> Iterator[tuple[Location, Json]]:
    return ((at, item) for at, item in nodes(value) if not is_container(item))


def texts_in(value: Json) -> list[str]:
    """Every text and every key, in no particular order."""
    texts, values = [], [value]
    for item in values:
        if isinstance(item, str):
            texts.append(item)
        elif isinstance(item, dict):
            texts += item
            values += item.values()
        elif isinstance(item, list | tuple):
            values += item
    return texts


def with_texts(value: Json, change: Callable[[Location, str], str], at: Location = ()) -> Json:
    """A copy with each text changed. Keys stay as they are."""
    if isinstance(value, dict):
        return {key: with_texts(item, change, (*at, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_texts(item, change, (*at, index)) for index, item in enumerate(value)]
    return change(at, value) if isinstance(value, str) else value


def value_at(value: Json, location: Location) -> Json:
    for key in location:
        if isinstance(value, dict):
            value = value.get(key, ABSENT)
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        else:
            return ABSENT
    return value


def with_value(root: Json, location: Location, value: Json) -> Json:
    """A copy of `root` with `value` at `location`. ABSENT removes what is there."""
    if not location:
        return value
    key, rest = location[0], location[1:]
    copy = root.copy()
    if rest:
        copy[key] = with_value(root[key], rest, value)
    elif value is ABSENT:
        del copy[key]
    else:
        copy[key] = value
    return copy


def path_of(location: Location) -> str:
    """A location as a JSONPath."""
    return "$" + "".join(
        f".{key}" if isinstance(key, str) and _PLAIN_KEY.fullmatch(key) else f"[{dump_json(key)}]"
        for key in location
    )


def objects_at(value: Json, *location: str | int) -> list[tuple[int, dict[str, Json]]]:
    """The objects in a list, each with its index."""
    items = value_at(value, location)
    return [
        (index, item)
        for index, item in enumerate(items if isinstance(items, list) else ())
        if isinstance(item, dict)
    ]


def text_at(value: Json, *location: str | int) -> str:
    return text if isinstance(text := value_at(value, location), str) else ""
