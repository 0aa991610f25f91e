"""Connections to the journal's SQLite file, one for each thread."""

import sqlite3
import threading
from pathlib import Path

from filelock import FileLock

from chaosstudio.journal.interface import JournalDown

BUSY_TIMEOUT_S = 5


class SqliteFile(threading.local):
    def __init__(self, path: Path, schema: str, version: int) -> None:
        self._path, self._schema, self._version = path, schema, version
        self._db: sqlite3.Connection | None = None

    def connection(self) -> sqlite3.Connection:
        if self._db is None:
            db = sqlite3.connect(self._path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
            with FileLock(self._path.with_suffix(".lock")):
                if db.execute("PRAGMA user_version").fetchone()[0] < self._version:
                    db.executescript(f"{self._schema}PRAGMA user_version = {self._version};")
            db.execute("PRAGMA synchronous = NORMAL")
            # A checkpoint waits for the disk, so the drain does it, and a call hardly ever does.
            db.execute("PRAGMA wal_autocheckpoint = 20000")
            self._db = db
        return self._db


class Access:
    """A `with` block on the file, in which any failure of SQLite's becomes JournalDown."""

    def __init__(self, file: SqliteFile, *, transaction: bool = False) -> None:
        self._file, self._transaction = file, transaction

    def __enter__(self) -> sqlite3.Connection:
        try:
            db = self._file.connection()
            if self._transaction:
                db.execute("BEGIN IMMEDIATE")
        except (sqlite3.Error, OSError) as error:
            raise JournalDown(str(error)) from error
        return db

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        db = self._file.connection()
        try:
            if db.in_transaction:
                db.execute("ROLLBACK" if error else "COMMIT")
        except sqlite3.Error as failure:
            db.rollback()
            error = failure
        if isinstance(error, sqlite3.Error):
            raise JournalDown(str(error)) from error
