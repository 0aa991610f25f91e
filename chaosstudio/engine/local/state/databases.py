"""The rows in which two SQLite databases differ."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from chaosstudio.data.wording import word_set
from chaosstudio.engine.local.scratch import scratch_folder
from chaosstudio.engine.local.state.tables import MAX_ROWS, TableChanges

HEADER = b"SQLite format 3\0"
JOURNALS = ("-wal", "-journal")
COMPANIONS = (*JOURNALS, "-shm")
_SCHEMA = "sqlite_master"
_SHADOWS = word_set("config content data docsize idx node parent rowid segdir segments stat")
"""The endings of the tables in which FTS and R*Tree keep a virtual table's index."""


def is_a_database(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(HEADER)) == HEADER


def changed_rows(before: Path | None, after: Path | None) -> list[TableChanges]:
    """Compare what has been committed to two databases. None stands for an empty one.

    Opening a database may replay its journal, or wait for a lock, so copies are opened.
    """
    with scratch_folder() as scratch:
        old, new = _copied(before, scratch / "old"), _copied(after, scratch / "new")
        try:
            with closing(sqlite3.connect(new if after else old)) as connection:
                connection.text_factory = lambda data: data.decode(errors="backslashreplace")
                connection.execute("ATTACH ? AS other", [str(old if after else new)])
                sides = ("other", "main") if after else ("main", "other")
                tables = [_tables_in(connection, side) for side in sides]
                return [
                    _compared(connection, name, sides)
                    for name in (_SCHEMA, *sorted(tables[0] | tables[1]))
                ]
        except sqlite3.Error as error:
            return [TableChanges("row", problem=f"SQLite cannot read it: {error}")]


def _copied(database: Path | None, copy: Path) -> Path:
    for ending in ("", *JOURNALS) if database else ():
        if (source := Path(f"{database}{ending}")).is_file():
            shutil.copyfile(source, f"{copy}{ending}")
    return copy


def _tables_in(connection: sqlite3.Connection, side: str) -> set[str]:
    query = f"SELECT name, rootpage FROM {side}.{_SCHEMA} WHERE type = 'table'"
    pages = dict(connection.execute(query))
    shadows = {f"{name}_{end}" for name, page in pages.items() if not page for end in _SHADOWS}
    return {name for name in pages.keys() - shadows if not name.startswith("sqlite_")}


def _compared(connection: sqlite3.Connection, table: str, sides: tuple[str, str]) -> TableChanges:
    try:
        old, new = (_columns_of(connection, table, side) for side in sides)
        names = list(old | new)
        key = tuple(name for name, is_key in (new or old).items() if is_key)
        found = TableChanges("row", table, key or None)
        selects = [
            _select(table, side, [name if name in own else None for name in names], sign)
            for side, own, sign in zip(sides, (old, new), (-1, 1), strict=True)
            if own
        ]
        columns = ", ".join(f"c{number}" for number in range(len(names)))
        query = (
            f"SELECT sum(sign), {columns} FROM ({' UNION ALL '.join(selects)}) "
            f"GROUP BY {columns} HAVING sum(sign) != 0 LIMIT {MAX_ROWS}"
        )
        for count, *values in connection.execute(query):
            row = dict(zip(names, values, strict=True))
            (found.gained if count > 0 else found.lost).extend([row] * min(abs(count), MAX_ROWS))
    except sqlite3.Error as error:
        return TableChanges("row", table, problem=f"SQLite cannot read it: {error}")
    return found


def _columns_of(connection: sqlite3.Connection, table: str, side: str) -> dict[str, bool]:
    """Return whether each column is part of the primary key. Empty if there is no such table."""
    if table == _SCHEMA:
        return {"name": True, "sql": False}
    rows = connection.execute(f"PRAGMA {side}.table_info({_quoted(table)})")
    return {name: bool(in_key) for _, name, *_, in_key in rows}


def _select(table: str, side: str, columns: list[str | None], sign: int) -> str:
    """Return a query for a table's rows, with no affinity or collation that could hide a change."""
    values = (f"+{_quoted(name)} COLLATE BINARY" if name else "NULL" for name in columns)
    named = ", ".join(f"{value} AS c{number}" for number, value in enumerate(values))
    return f"SELECT {named}, {sign} AS sign FROM {side}.{_quoted(table)}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
