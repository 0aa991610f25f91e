"""The journal as a SQLite file, for every process on one machine."""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from chaosstudio.core.events import CallStart, Note, NoteKind, Outcome
from chaosstudio.core.plan import Plan
from chaosstudio.core.values import pack, unpack
from chaosstudio.journal.interface import (
    Entry,
    EntryKind,
    Journal,
    RunClosed,
    RunFull,
    Ticket,
)
from chaosstudio.journal.sqlite_file import Access, SqliteFile
from chaosstudio.net.secrets import Vault, digest

READ_BYTES = 32 << 20
MOST_UNCHARGED_RUNS = 10_000

# A commit costs by the page, so all that a call counts is in one row.
_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS runs (
    id TEXT PRIMARY KEY, token TEXT NOT NULL UNIQUE, open INTEGER NOT NULL DEFAULT 1,
    expires_at REAL NOT NULL, calls INTEGER NOT NULL DEFAULT 0, bytes INTEGER NOT NULL DEFAULT 0,
    max_calls INTEGER NOT NULL, max_bytes INTEGER NOT NULL, counters TEXT NOT NULL DEFAULT '{}',
    scenario_id TEXT
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS open_runs ON runs (scenario_id) WHERE open;
CREATE TABLE IF NOT EXISTS secrets (run_id TEXT NOT NULL, kind TEXT NOT NULL, locked BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS secrets_by_run ON secrets (run_id, kind);
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL, kind TEXT NOT NULL, seq INTEGER NOT NULL, payload BLOB
);
PRAGMA user_version = 1;
"""
_INSERT = "INSERT INTO entries (run_id, kind, seq, payload) VALUES (?,?,?,?)"


class SqliteJournal(Journal):
    """A step takes tens of microseconds, less than handing it to a thread, so none awaits."""

    def __init__(self, path: Path, vault: Vault) -> None:
        self._vault = vault
        file = SqliteFile(path, _SCHEMA)
        self._autocommit, self._transaction = Access(file), Access(file, transaction=True)
        self._uncharged: Counter[str] = Counter()
        """Bytes of outcomes, which count against their run with its next call's commit."""

    def publish(self, plan: Plan, token: str) -> None:
        limits = plan.limits
        with self._transaction as db:
            for (earlier,) in db.execute("SELECT id FROM runs WHERE token = ?", (digest(token),)):
                _forget(db, earlier)
            db.execute(
                "INSERT INTO runs (id, token, expires_at, max_calls, max_bytes, scenario_id) "
                "VALUES (?,?,?,?,?,?)",
                (
                    plan.run_id,
                    digest(token),
                    plan.expires_at,
                    limits.max_calls_per_run,
                    limits.max_bytes_per_run,
                    None if plan.standing else plan.scenario_id,
                ),
            )
            self._keep_secret(db, plan.run_id, "plan", pack(plan))

    def seal(self, run_id: str) -> bool:
        with self._transaction as db:
            row = db.execute("SELECT calls FROM runs WHERE id = ?", (run_id,)).fetchone()
            if row:
                db.execute("UPDATE runs SET open = 0 WHERE id = ?", (run_id,))
                db.execute("DELETE FROM secrets WHERE run_id = ?", (run_id,))
                _append(db, run_id, EntryKind.SEAL, row[0], b"")
            return row is not None

    def withdraw(self, plan_id: str) -> None:
        with self._transaction as db:
            _forget(db, plan_id)

    def credentials(self, run_id: str) -> list[str]:
        seen = [item for kept in self._secrets(run_id, "credentials") for item in json.loads(kept)]
        plans = [unpack(Plan, plan) for plan in self._secrets(run_id, "plan")]
        return [*seen, *(secret for plan in plans for secret in plan.secrets)]

    def read(self, limit: int) -> list[Entry]:
        entries, size = [], 0
        with self._autocommit as db:
            query = "SELECT * FROM entries WHERE payload IS NOT NULL ORDER BY id LIMIT ?"
            rows = db.execute(query, (limit,))
            for number, run_id, kind, seq, payload in rows:
                entries.append(Entry(str(number), run_id, EntryKind(kind), seq, payload))
                if (size := size + len(payload)) > READ_BYTES:
                    break
            rows.close()
        return entries

    def delete(self, entries: Sequence[Entry]) -> None:
        if entries:
            # The last row stays, emptied, so that SQLite never gives its id to a new entry.
            last = (int(entries[-1].id),)
            with self._transaction as db:
                db.execute("DELETE FROM entries WHERE id < ?", last)
                db.execute("UPDATE entries SET payload = NULL WHERE id = ?", last)
            with self._autocommit as db:
                db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def prune(self, expired_before: float) -> None:
        with self._transaction as db:
            old = "(SELECT id FROM runs WHERE expires_at < ?)"
            db.execute(f"DELETE FROM secrets WHERE run_id IN {old}", (expired_before,))
            db.execute("DELETE FROM runs WHERE expires_at < ?", (expired_before,))

    async def plan(self, token: str) -> Plan | None:
        with self._autocommit as db:
            row = db.execute("SELECT id FROM runs WHERE token = ?", (digest(token),)).fetchone()
        if row is None:
            return None
        if (plan := await self.plan_of(row[0])) is None or not await self.is_open(row[0]):
            raise RunClosed
        return plan

    async def plan_of(self, run_id: str) -> Plan | None:
        return next((unpack(Plan, plan) for plan in self._secrets(run_id, "plan")), None)

    async def open_runs(self, scenario_id: str) -> list[str]:
        with self._autocommit as db:
            query = "SELECT id FROM runs WHERE scenario_id = ? AND open AND expires_at > ?"
            return [run_id for (run_id,) in db.execute(query, (scenario_id, time.time()))]

    async def is_open(self, run_id: str) -> bool:
        with self._autocommit as db:
            return _room(db, run_id) is not None

    async def begin(self, run_id: str, start: CallStart) -> Ticket:
        payload = pack(start)
        with self._transaction as db:
            if (room := _room(db, run_id)) is None:
                raise RunClosed
            if room.calls <= 0 or room.bytes <= 0:
                raise RunFull("max_calls_per_run" if room.calls <= 0 else "max_bytes_per_run")
            counts, counters = _counted(room.counters, map(str, start.matched))
            db.execute(_INSERT, (run_id, EntryKind.START.value, room.next_seq, payload))
            db.execute(
                "UPDATE runs SET calls = calls + 1, bytes = bytes + ?, counters = ? WHERE id = ?",
                (len(payload) + self._uncharged.pop(run_id, 0), counters, run_id),
            )
            return Ticket(room.next_seq, counts)

    async def count(self, run_id: str, counter: str) -> int:
        with self._transaction as db:
            row = db.execute("SELECT counters FROM runs WHERE id = ?", (run_id,)).fetchone()
            [count], counters = _counted(row[0] if row else "{}", [counter])
            db.execute("UPDATE runs SET counters = ? WHERE id = ?", (counters, run_id))
            return count

    async def end(self, run_id: str, seq: int, outcome: Outcome) -> None:
        payload = pack(outcome)
        with self._autocommit as db:
            db.execute(_INSERT, (run_id, EntryKind.END.value, seq, payload))
        if len(self._uncharged) > MOST_UNCHARGED_RUNS:
            self._uncharged.clear()
        self._uncharged[run_id] += len(payload)

    async def note(self, run_id: str, note: Note) -> None:
        with self._transaction as db:
            if (room := _room(db, run_id)) is None:
                return
            if room.bytes <= 0 and note.kind is not NoteKind.OVERFLOW:
                raise RunFull("max_bytes_per_run")
            _append(db, run_id, EntryKind.NOTE, 0, pack(note))

    async def confide(self, run_id: str, credentials: Iterable[str]) -> None:
        with self._transaction as db:
            if _room(db, run_id):
                self._keep_secret(db, run_id, "credentials", json.dumps([*credentials]).encode())

    def _keep_secret(self, db: sqlite3.Connection, run_id: str, kind: str, secret: bytes) -> None:
        db.execute("INSERT INTO secrets VALUES (?,?,?)", (run_id, kind, self._vault.lock(secret)))

    def _secrets(self, run_id: str, kind: str) -> list[bytes]:
        with self._autocommit as db:
            query = "SELECT locked FROM secrets WHERE run_id = ? AND kind = ?"
            return [self._vault.unlock(locked) for (locked,) in db.execute(query, (run_id, kind))]


class _Room(NamedTuple):
    """What an open run has left."""

    next_seq: int
    calls: int
    bytes: int
    counters: str


def _room(db: sqlite3.Connection, run_id: str) -> _Room | None:
    row = db.execute(
        "SELECT calls + 1, max_calls - calls, max_bytes - bytes, counters FROM runs "
        "WHERE id = ? AND open AND expires_at > ?",
        (run_id, time.time()),
    ).fetchone()
    return _Room(*row) if row else None


def _forget(db: sqlite3.Connection, plan_id: str) -> None:
    db.execute("DELETE FROM secrets WHERE run_id = ?", (plan_id,))
    db.execute("DELETE FROM runs WHERE id = ?", (plan_id,))


def _append(db: sqlite3.Connection, run_id: str, kind: EntryKind, seq: int, payload: bytes) -> None:
    db.execute(_INSERT, (run_id, kind.value, seq, payload))
    db.execute("UPDATE runs SET bytes = bytes + ? WHERE id = ?", (len(payload), run_id))


def _counted(stored: str, names: Iterable[str]) -> tuple[list[int], str]:
    """Add one to each named counter. Gives their new values, and all counters for storing."""
    counters, counts = json.loads(stored), []
    for name in names:
        counters[name] = counters.get(name, 0) + 1
        counts.append(counters[name])
    return counts, json.dumps(counters)
