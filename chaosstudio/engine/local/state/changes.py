"""Setting a run's copy against the fixtures. The result is bounded, and holds no secret."""

import hashlib
import hmac
import math
from collections.abc import Iterator
from contextlib import suppress
from filecmp import cmp
from itertools import islice
from pathlib import Path

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.credentials.search import credentials_in_data
from chaosstudio.data.base_models import pack
from chaosstudio.data.wording import storable
from chaosstudio.domain.limits import KIB, MIB
from chaosstudio.domain.state import (
    CONTENT,
    DIGEST,
    MAX_CHANGES,
    MAX_CHANGES_IN_A_PLACE,
    MAX_GAPS,
    Cell,
    EndState,
    StateChange,
    StateGap,
)
from chaosstudio.engine.local.state.copies import MAX_FILES, paths_in
from chaosstudio.engine.local.state.databases import (
    COMPANIONS,
    JOURNALS,
    changed_rows,
    is_a_database,
)
from chaosstudio.engine.local.state.documents import JSON_SUFFIXES, changed_lines, changed_objects
from chaosstudio.engine.local.state.tables import Row, TableChanges

MAX_KEPT_BYTES, MAX_TEXT_BYTES, MAX_CELL_LENGTH, MAX_CELLS = 256 * KIB, 8 * MIB, 1000, 500
TOO_MANY = "It has more changes than are kept"
_TEXT, _DATABASE, _FOLDER = "text", "SQLite", "folder"


def changes_between(fixtures: Path, copy: Path, redactor: Redactor) -> EndState:
    """Return what a run has changed. A table whose changes do not all fit becomes a gap."""
    old, new = _entries_in(fixtures), _entries_in(copy)
    if new is None or old is None:
        return EndState(is_cut=True)
    changes: list[StateChange] = []
    gaps: list[StateGap] = []
    room = MAX_KEPT_BYTES
    for name in sorted(old.keys() | new.keys()):
        file = _text(name, redactor)
        try:
            tables = list(_compared(old.get(name), new.get(name), redactor))
        except (PermissionError, FileNotFoundError) as error:
            tables = [TableChanges("file", problem=f"It cannot be read: {error.strerror}")]
        for table in tables:
            found = [] if table.problem else _changes_in(file, table, redactor)
            size = sum(len(pack(change)) for change in found or ())
            fits = size <= room and len(changes) + len(found or ()) <= MAX_CHANGES
            if found is not None and fits and not table.problem:
                changes, room = changes + found, room - size
                continue
            if len(gaps) == MAX_GAPS:
                whole = (change for change in changes if change.file != file)
                return EndState(changes=tuple(whole), gaps=tuple(gaps), is_cut=True)
            reason = _text(table.problem or TOO_MANY, redactor)
            gaps.append(StateGap(file=file, table=_text(table.name, redactor), reason=reason))
    return EndState(changes=tuple(changes), gaps=tuple(gaps))


def _entries_in(folder: Path) -> dict[str, Path] | None:
    """Return the paths that hold data, by name. None if there are too many to compare."""
    if len(paths := list(islice(paths_in(folder), 2 * MAX_FILES + 1))) > 2 * MAX_FILES:
        return None
    named = {path.relative_to(folder).as_posix(): path for path in paths}
    return {name: path for name, path in named.items() if not _is_bookkeeping(name, path)}


def _is_bookkeeping(name: str, path: Path) -> bool:
    """Whether a program keeps this file for itself. Of Git's, the log shows each commit."""
    parts = name.split("/")
    if "__pycache__" in parts or (".git" in parts and not name.endswith(".git/logs/HEAD")):
        return True
    owners = (Path(str(path).removesuffix(end)) for end in COMPANIONS if name.endswith(end))
    with suppress(PermissionError):
        return any(map(is_a_database, owners))
    return False


def _compared(old: Path | None, new: Path | None, redactor: Redactor) -> Iterator[TableChanges]:
    if old and new and _is_untouched(old, new):
        return
    (was, old_text), (now, new_text) = (_content_of(path, redactor) for path in (old, new))
    if was == _DATABASE and now not in (_DATABASE, None):
        yield TableChanges("row", problem="It is no longer a SQLite database")
        return
    if was != now and now != _DATABASE:  # Merely opening a database may create it.
        lost, gained = ([Row({CONTENT: kind})] if kind else [] for kind in (was, now))
        yield TableChanges("file", "", (), lost, gained)
    if _DATABASE in (was, now):
        yield from changed_rows(
            old if was == _DATABASE else None, new if now == _DATABASE else None
        )
    elif {was, now} <= {_TEXT, None}:
        suffix = Path(str(old or new)).suffix
        objects = changed_objects(old_text, new_text, suffix) if suffix in JSON_SUFFIXES else None
        yield from [changed_lines(old_text, new_text)] if objects is None else objects


def _is_untouched(old: Path, new: Path) -> bool:
    if any(path.is_symlink() or not path.is_file() for path in (old, new)):
        return False
    has_a_journal = any(Path(f"{path}{end}").exists() for path in (old, new) for end in JOURNALS)
    return not has_a_journal and cmp(old, new, shallow=False)


def _content_of(path: Path | None, redactor: Redactor) -> tuple[str | None, str]:
    """Return what kind of thing is at a path, and its text. The kind of binary data is its hash."""
    if path is None:
        return None, ""
    if path.is_symlink():
        return f"link to {path.readlink()}", ""
    if not path.is_file():
        return _FOLDER if path.is_dir() else None, ""
    if is_a_database(path):
        return _DATABASE, ""
    if (size := path.stat().st_size) <= MAX_TEXT_BYTES:
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := path.read_bytes().decode("utf-8-sig")):
                return _TEXT, redactor.log(text)  # Whole, since a private key spans lines.
    with path.open("rb") as file:
        return _hashed(hashlib.file_digest(file, "sha256").digest(), size, redactor), ""


def _changes_in(file: str, table: TableChanges, redactor: Redactor) -> list[StateChange] | None:
    """Return the changes as they are stored, or None if there are too many."""
    pairs = table.pairs()
    is_too_wide = any(len(row or ()) > MAX_CELLS for pair in pairs for row in pair)
    if len(pairs) > MAX_CHANGES_IN_A_PLACE or is_too_wide:
        return None

    redactor = redactor.knowing(credentials_in_data([_texts_of(row) for p in pairs for row in p]))

    def cells(row: Row | None) -> dict[str, Cell] | None:
        if row is None:
            return None
        return {_text(name, redactor): _cell(value, redactor) for name, value in row.items()}

    name, key = _text(table.name, redactor), table.key or ()
    return [
        StateChange(
            file=file, part=table.part, table=name, key=key, before=cells(old), after=cells(new)
        )
        for old, new in pairs
    ]


def _texts_of(row: Row | None) -> dict[str, str]:
    return {name: value for name, value in (row or {}).items() if isinstance(value, str)}


def _cell(value: object, redactor: Redactor) -> Cell:
    if isinstance(value, bytes):
        return _hashed(value, len(value), redactor)
    if (
        value is None
        or isinstance(value, int)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        return value
    return _text(str(value), redactor)


def _text(text: str, redactor: Redactor) -> str:
    """Mask a text, and only then cut it, or half of a secret could be left."""
    if len(text := storable(redactor.text(text))) <= MAX_CELL_LENGTH:
        return text
    return f"{text[:MAX_CELL_LENGTH]}… {_hashed(data := text.encode(), len(data), redactor)}"


def _hashed(data: bytes, size: int, redactor: Redactor) -> str:
    """The hash is keyed, so that a guess at a secret cannot be checked against it."""
    digest = hmac.digest(redactor.key.encode(), data, "sha256").hex()[:12]
    return f"{size:,} bytes, {DIGEST}{digest}"
