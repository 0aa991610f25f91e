"""The objects in which two JSON files differ, or the lines in which two other texts do."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from chaosstudio.data.jsondata import Json, is_container, load_json_lines
from chaosstudio.domain.state import LINE
from chaosstudio.engine.local.state.tables import MAX_ROWS, TableChanges

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_DEPTH = 100

_Row = tuple[tuple[str, object], ...]


def changed_lines(before: str, after: str) -> TableChanges:
    """Compare two texts, whatever the order of their lines. Blank ones do not count."""
    old, new = (
        Counter[_Row](((LINE, line),) for line in text.splitlines() if line.strip())
        for text in (before, after)
    )
    return _between(old, new, TableChanges("line"))


def changed_objects(before: str, after: str, suffix: str) -> list[TableChanges] | None:
    """Compare two JSON or JSON Lines texts. Returns None if one of them is neither.

    An object's plain values are a row, and its path without any index is its table.
    """
    try:
        old, new = _tables_of(before, suffix), _tables_of(after, suffix)
    except ValueError:
        return None
    found = []
    for path in sorted(old.keys() | new.keys()):
        has_ids = all("id" in dict(row) for row in (*old[path], *new[path]))
        key = None if "[]" in path else ()
        found.append(
            _between(old[path], new[path], TableChanges("row", path, ("id",) if has_ids else key))
        )
    return found


def _tables_of(text: str, suffix: str) -> defaultdict[str, Counter[_Row]]:
    tables = defaultdict[str, Counter[_Row]](Counter)
    data = load_json_lines(text.encode(), MAX_DEPTH)
    is_one_line = suffix != ".json" and not isinstance(data, list)
    for path, row in _rows_in([data] if is_one_line else data, "$"):
        tables[path][row] += 1
    return tables


def _rows_in(data: Json, path: str) -> Iterator[tuple[str, _Row]]:
    if isinstance(data, list):
        for item in data:
            yield from _rows_in(item, f"{path}[]")
    elif isinstance(data, dict):
        if plain := sorted(name for name, value in data.items() if not is_container(value)):
            yield path, tuple((name, data[name]) for name in plain)
        for name, value in data.items():
            yield from _rows_in(value, f"{path}.{name}") if is_container(value) else ()
    else:
        yield path, (("value", data),)


def _between(old: Counter[_Row], new: Counter[_Row], found: TableChanges) -> TableChanges:
    found.lost += map(dict, islice((old - new).elements(), MAX_ROWS))
    found.gained += map(dict, islice((new - old).elements(), MAX_ROWS))
    return found
