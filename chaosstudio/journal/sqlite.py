"""The journal as a SQLite file, for every process on one machine."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from chaosstudio.core.events import CallStart, Note, NoteKind, Outcome
from chaosstudio.core.plan import Plan
from chaosstudio.core.values import pack, unpack
from chaosstudio.journal.interface import (
    Entry,
    EntryKind,
    Journal,
    JournalDown,
    RunClosed,
    RunFull,
    Ticket,
)
from chaosstudio.net.secrets import Vault, digest

BUSY_TIMEOUT_S = 5
READ_BYTES = 32 << 20

# Entry ids are never reused, so a slow drain cannot delete an entry that it has not read.
_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS runs (
    id TEXT PRIMARY KEY, token TEXT NOT NULL UNIQUE, open INTEGER NOT NULL DEFAULT 1,
    expires_at REAL NOT NULL, calls INTEGER NOT NULL DEFAULT 0, bytes INTEGER NOT NULL DEFAULT 0,
    max_calls INTEGER NOT NULL, max_bytes INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS secrets (run_id TEXT NOT NULL, kind TEXT NOT NULL, locked BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS secrets_by_run ON secrets (run_id, kind);
CREATE TABLE IF NOT EXISTS counters (
    run_id TEXT, name TEXT, value INTEGER NOT NULL, PRIMARY KEY (run_id, name)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL, kind TEXT NOT NULL, seq INTEGER NOT NULL, payload BLOB NOT NULL
);
PRAGMA user_version = 1;
"""


class SqliteJournal(Journal):
    """A step takes tens of microseconds, less than handing it to a thread, so none awaits."""

    def __init__(self, path: Path, vault: Vault) -> None:
        self._path = path
        self._vault = vault
        self._local = threading.local()

    def publish(self, plan: Plan, token: str) -> None:
        limits = plan.limits
        with self._writing() as db:
            db.execute(
                "INSERT INTO runs (id, token, expires_at, max_calls, max_bytes) VALUES (?,?,?,?,?)",
                (
                    plan.run_id,
                    digest(token),
                    plan.expires_at,
                    limits.max_calls_per_run,
                    limits.max_bytes_per_run,
                ),
            )
            self._keep_secret(db, plan.run_id, "plan", pack(plan))

    def seal(self, run_id: str) -> bool:
        with self._writing() as db:
            row = db.execute("SELECT calls FROM runs WHERE id = ?", (run_id,)).fetchone()
            if row:
                db.execute("UPDATE runs SET open = 0 WHERE id = ?", (run_id,))
                db.execute("DELETE FROM secrets WHERE run_id = ?", (run_id,))
                db.execute("DELETE FROM counters WHERE run_id = ?", (run_id,))
                _append(db, run_id, EntryKind.SEAL, row[0], b"")
            return row is not None

    def credentials(self, run_id: str) -> list[str]:
        return [item for kept in self._secrets(run_id, "credentials") for item in json.loads(kept)]

    def read(self, limit: int) -> list[Entry]:
        entries, size = [], 0
        with self._reading() as db:
            rows = db.execute("SELECT * FROM entries ORDER BY id LIMIT ?", (limit,))
            for number, run_id, kind, seq, payload in rows:
                entries.append(Entry(str(number), run_id, EntryKind(kind), seq, payload))
                if (size := size + len(payload)) > READ_BYTES:
                    break
            rows.close()
        return entries

    def delete(self, entries: Sequence[Entry]) -> None:
        if entries:
            span = (int(entries[0].id), int(entries[-1].id))
            with self._writing() as db:
                db.execute("DELETE FROM entries WHERE id BETWEEN ? AND ?", span)

    def prune(self, expired_before: float) -> None:
        with self._writing() as db:
            old = "(SELECT id FROM runs WHERE expires_at < ?)"
            db.execute(f"DELETE FROM secrets WHERE run_id IN {old}", (expired_before,))
            db.execute(f"DELETE FROM counters WHERE run_id IN {old}", (expired_before,))
            db.execute("DELETE FROM runs WHERE expires_at < ?", (expired_before,))

    async def plan(self, token: str) -> Plan | None:
        with self._reading() as db:
            row = db.execute("SELECT id FROM runs WHERE token = ?", (digest(token),)).fetchone()
        if row is None:
            return None
        plans = self._secrets(row[0], "plan")
        if not plans or not await self.is_open(row[0]):
            raise RunClosed
        return unpack(Plan, plans[0])

    async def is_open(self, run_id: str) -> bool:
        with self._reading() as db:
            return _room(db, run_id) is not None

    async def begin(self, run_id: str, start: CallStart) -> Ticket:
        payload = pack(start)
        with self._writing() as db:
            if (room := _room(db, run_id)) is None:
                raise RunClosed
            seq, calls_left, bytes_left = room
            if calls_left <= 0 or bytes_left <= 0:
                raise RunFull("max_calls_per_run" if calls_left <= 0 else "max_bytes_per_run")
            _append(db, run_id, EntryKind.START, seq, payload)
            return Ticket(seq, [_count(db, run_id, str(index)) for index in start.matched])

    async def count(self, run_id: str, counter: str) -> int:
        with self._writing() as db:
            return _count(db, run_id, counter)

    async def end(self, run_id: str, seq: int, outcome: Outcome) -> None:
        payload = pack(outcome)
        with self._writing() as db:
            _append(db, run_id, EntryKind.END, seq, payload)

    async def note(self, run_id: str, note: Note) -> None:
        with self._writing() as db:
            if (room := _room(db, run_id)) is None:
                return
            if room[2] <= 0 and note.kind is not NoteKind.OVERFLOW:
                raise RunFull("max_bytes_per_run")
            _append(db, run_id, EntryKind.NOTE, 0, pack(note))

    async def confide(self, run_id: str, credentials: Iterable[str]) -> None:
        with self._writing() as db:
            if _room(db, run_id):
                self._keep_secret(db, run_id, "credentials", json.dumps([*credentials]).encode())

    def _keep_secret(self, db: sqlite3.Connection, run_id: str, kind: str, secret: bytes) -> None:
        db.execute("INSERT INTO secrets VALUES (?,?,?)", (run_id, kind, self._vault.lock(secret)))

    def _secrets(self, run_id: str, kind: str) -> list[bytes]:
        with self._reading() as db:
            query = "SELECT locked FROM secrets WHERE run_id = ? AND kind = ?"
            return [self._vault.unlock(locked) for (locked,) in db.execute(query, (run_id, kind))]

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._connection()
        except (sqlite3.Error, OSError) as error:
            raise JournalDown(str(error)) from error

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._reading() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def _connection(self) -> sqlite3.Connection:
        db: sqlite3.Connection | None = getattr(self._local, "db", None)
        if db is None:
            db = sqlite3.connect(self._path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
            with FileLock(self._path.with_suffix(".lock")):
                if db.execute("PRAGMA user_version").fetchone() == (0,):
                    db.executescript(_SCHEMA)
            db.execute("PRAGMA synchronous = NORMAL")
            self._local.db = db
        return db


def _room(db: sqlite3.Connection, run_id: str) -> tuple[int, int, int] | None:
    """For an open run: its next call's number, and how many calls and bytes it has left."""
    room: tuple[int, int, int] | None = db.execute(
        "SELECT calls + 1, max_calls - calls, max_bytes - bytes FROM runs "
        "WHERE id = ? AND open AND expires_at > ?",
        (run_id, time.time()),
    ).fetchone()
    return room


def _append(db: sqlite3.Connection, run_id: str, kind: EntryKind, seq: int, payload: bytes) -> None:
    db.execute(
        "INSERT INTO entries (run_id, kind, seq, payload) VALUES (?,?,?,?)",
        (run_id, kind.value, seq, payload),
    )
    db.execute(
        "UPDATE runs SET calls = calls + ?, bytes = bytes + ? WHERE id = ?",
        (kind is EntryKind.START, len(payload), run_id),
    )


def _count(db: sqlite3.Connection, run_id: str, name: str) -> int:
    [(value,)] = db.execute(
        "INSERT INTO counters VALUES (?, ?, 1) "
        "ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value",
        (run_id, name),
    ).fetchall()
    return int(value)
