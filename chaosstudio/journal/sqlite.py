"""The journal as a SQLite file, for every process on one machine."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from chaosstudio.data.base_models import unpack, versioned
from chaosstudio.journal.interface import (
    CLOSED,
    LACKS_SECRETS,
    MEMO,
    READ_BYTES,
    SECRET_BATCHES,
    TOO_MANY_BYTES,
    TOO_MANY_CALLS,
    Entry,
    EntryKind,
    Journal,
    JournalDown,
    Step,
)
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.presence import POLL_INTERVAL_S, REPORT_INTERVAL_S, Clock, Presence
from chaosstudio.journal.wakeup import Wakeup
from chaosstudio.net.secrets import Vault, digest

BUSY_TIMEOUT_S = 5
LONGEST_WAIT_S = 3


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


UNCHARGED_BYTES = 1024
"""A lone outcome this small is not counted against its run, which would double its cost."""

_SCHEMA_VERSION = 4
# A commit costs by the page, so all that a call counts is in one row.
# The script also upgrades a file of an earlier version.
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
CREATE TABLE IF NOT EXISTS pieces (
    run_id TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (run_id, digest)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS steps (
    run_id TEXT NOT NULL, digest TEXT NOT NULL, step INTEGER NOT NULL, PRIMARY KEY (run_id, digest)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL, kind TEXT NOT NULL, seq INTEGER NOT NULL, payload BLOB
);
INSERT OR IGNORE INTO entries VALUES (0, '', '', 0, NULL);
CREATE TABLE IF NOT EXISTS presences (
    id TEXT PRIMARY KEY, seen REAL NOT NULL, report BLOB NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS last_seal (id INTEGER PRIMARY KEY, at REAL NOT NULL);
INSERT OR IGNORE INTO last_seal VALUES (0, 0);
"""
INSERT_ENTRY = "INSERT INTO entries (run_id, kind, seq, payload) VALUES (?,?,?,?)"


class SqliteJournal(Journal):
    """Writes in the event loop, since a batch takes less time than handing it to a thread."""

    def __init__(self, path: Path, vault: Vault) -> None:
        super().__init__()
        self._vault = vault
        file = SqliteFile(path, _SCHEMA, _SCHEMA_VERSION)
        self._autocommit, self._transaction = Access(file), Access(file, transaction=True)
        self._appended = Wakeup(path.with_suffix(".appended"))
        self._sealed = Wakeup(path.with_suffix(".sealed"))

    def publish(self, plan: RunPlan, token: str) -> None:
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
            self._store_secret(db, plan.run_id, "plan", versioned(plan))

    def seal(self, run_id: str) -> bool:
        with self._transaction as db:
            row = db.execute("SELECT calls FROM runs WHERE id = ?", (run_id,)).fetchone()
            if row:
                db.execute("UPDATE runs SET open = 0 WHERE id = ?", (run_id,))
                db.execute("DELETE FROM secrets WHERE run_id = ?", (run_id,))
                db.execute("DELETE FROM pieces WHERE run_id = ?", (run_id,))
                db.execute("DELETE FROM steps WHERE run_id = ?", (run_id,))
                db.execute(INSERT_ENTRY, (run_id, EntryKind.SEAL.value, row[0], b""))
                db.execute("UPDATE last_seal SET at = ?", (time.time(),))
        self._sealed.send()
        self._appended.send()
        return row is not None

    def wait_for_entries(self) -> None:
        self._appended.wait(LONGEST_WAIT_S)

    async def wait_until_a_report_may_be_due(self) -> None:
        await self._sealed.wait_in_loop(REPORT_INTERVAL_S + POLL_INTERVAL_S / 4)

    def withdraw(self, plan_id: str) -> None:
        with self._transaction as db:
            _forget(db, plan_id)

    def credentials(self, run_id: str) -> list[str]:
        seen = [item for kept in self._secrets(run_id, "credentials") for item in json.loads(kept)]
        plans = [unpack(RunPlan, plan) for plan in self._secrets(run_id, "plan")]
        return [*seen, *(secret for plan in plans for secret in plan.secrets)]

    def call_count(self, run_id: str) -> int:
        with self._autocommit as db:
            row = db.execute("SELECT calls FROM runs WHERE id = ?", (run_id,)).fetchone()
        return row[0] if row else 0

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
            # No transaction: calls would wait on it while this thread waits for its turn to run.
            with self._autocommit as db:
                db.execute("DELETE FROM entries WHERE id < ?", last)
                db.execute("UPDATE entries SET payload = NULL WHERE id = ?", last)
            self._checkpoint()

    def _checkpoint(self) -> None:
        with self._autocommit as db:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def backlog(self) -> int:
        with self._autocommit as db:
            span = "SELECT (SELECT max(id) FROM entries) - (SELECT min(id) FROM entries)"
            return db.execute(span).fetchone()[0] or 0

    def knows(self, plan_id: str) -> bool:
        with self._autocommit as db:
            return bool(db.execute("SELECT 1 FROM runs WHERE id = ?", (plan_id,)).fetchone())

    def relock(self) -> None:
        with self._transaction as db:
            for row_id, locked in db.execute("SELECT rowid, locked FROM secrets").fetchall():
                update = "UPDATE secrets SET locked = ? WHERE rowid = ?"
                db.execute(update, (self._vault.relock(locked), row_id))

    def prune(self, expired_before: float) -> None:
        with self._transaction as db:
            old = "(SELECT id FROM runs WHERE expires_at < ?)"
            db.execute(f"DELETE FROM secrets WHERE run_id IN {old}", (expired_before,))
            db.execute(f"DELETE FROM pieces WHERE run_id IN {old}", (expired_before,))
            db.execute(f"DELETE FROM steps WHERE run_id IN {old}", (expired_before,))
            db.execute("DELETE FROM runs WHERE expires_at < ?", (expired_before,))
            db.execute("DELETE FROM presences WHERE seen < ?", (expired_before,))
        self._checkpoint()  # Reports are written also while there is nothing to drain.

    def clock(self) -> Clock:
        with self._autocommit as db:
            [(last_seal,)] = db.execute("SELECT at FROM last_seal")
        return Clock(time.time(), last_seal)

    def store_presence(self, presence: Presence) -> None:
        with self._autocommit as db:
            row = (presence.id, presence.seen, versioned(presence))
            db.execute("INSERT OR REPLACE INTO presences VALUES (?,?,?)", row)

    def presences(self, seen_since: float) -> list[Presence]:
        with self._autocommit as db:
            rows = db.execute("SELECT report FROM presences WHERE seen >= ?", (seen_since,))
            return [unpack(Presence, report) for (report,) in rows]

    def has_lost_writes(self) -> bool:
        return False  # Only a crash of the machine loses any, and that ends this process too.

    async def _run_id_of(self, token: str) -> str | None:
        with self._autocommit as db:
            row = db.execute("SELECT id FROM runs WHERE token = ?", (digest(token),)).fetchone()
        return row[0] if row else None

    async def _load_secret(self, run_id: str, name: str) -> bytes | None:
        return next(iter(self._secrets(run_id, name)), None)

    async def open_runs(self, scenario_id: str) -> list[str]:
        with self._autocommit as db:
            query = "SELECT id FROM runs WHERE scenario_id = ? AND open AND expires_at > ?"
            return [run_id for (run_id,) in db.execute(query, (scenario_id, time.time()))]

    async def _apply(self, steps: Sequence[Step]) -> list[list[int]]:
        kind, run_id, detail, payload = steps[0]
        if kind == "end" and len(steps) == 1 and len(payload) < UNCHARGED_BYTES:
            with self._autocommit as db:
                db.execute(INSERT_ENTRY, (run_id, kind, int(detail), payload))
            self._appended.send()
            return [[0]]
        only_reads = all(step.kind == "open" for step in steps)
        with self._autocommit if only_reads else self._transaction as db:
            results = apply_steps(db, steps)
        if not only_reads:
            self._appended.send()
        return results

    async def remember(self, run_id: str, key: str, value: bytes) -> None:
        with self._transaction as db:
            if apply_steps(db, [Step("open", run_id)]) != [[CLOSED]]:
                delete = "DELETE FROM secrets WHERE run_id = ? AND kind = ?"
                db.execute(delete, (run_id, MEMO + key))
                self._store_secret(db, run_id, MEMO + key, value)

    async def share_secrets(self, run_id: str, credentials: Iterable[str]) -> None:
        with self._transaction as db:
            if apply_steps(db, [Step("open", run_id)]) != [[CLOSED]]:
                self._store_secret(db, run_id, "credentials", json.dumps([*credentials]).encode())

    def _store_secret(self, db: sqlite3.Connection, run_id: str, kind: str, secret: bytes) -> None:
        db.execute("INSERT INTO secrets VALUES (?,?,?)", (run_id, kind, self._vault.lock(secret)))

    def _secrets(self, run_id: str, kind: str) -> list[bytes]:
        with self._autocommit as db:
            query = "SELECT locked FROM secrets WHERE run_id = ? AND kind = ?"
            return [self._vault.unlock(locked) for (locked,) in db.execute(query, (run_id, kind))]


def _forget(db: sqlite3.Connection, plan_id: str) -> None:
    db.execute("DELETE FROM secrets WHERE run_id = ?", (plan_id,))
    db.execute("DELETE FROM pieces WHERE run_id = ?", (plan_id,))
    db.execute("DELETE FROM steps WHERE run_id = ?", (plan_id,))
    db.execute("DELETE FROM runs WHERE id = ?", (plan_id,))


@dataclass(slots=True)
class _Run:
    is_open: bool
    calls: int
    size: int
    max_calls: int
    max_bytes: int
    counters: dict[str, int]

    def count(self, name: str) -> int:
        self.counters[name] = self.counters.get(name, 0) + 1
        return self.counters[name]

    def take(self, step: Step) -> tuple[list[int], int | None]:
        """Apply a step. Return its result, and the `seq` of its entry if it makes one."""
        if step.kind == "end":
            return [0], int(step.detail)
        if step.kind == "count":
            return [self.count(step.detail)], None
        if step.kind in ("late_start", "piece"):
            known, _, rest = step.detail.partition(";")
            refusal = self._lacking_secrets(known)
            return (refusal, None) if refusal else ([0], 0 if step.kind == "piece" else int(rest))
        if not self.is_open:
            return [CLOSED], None
        if step.kind == "open":
            return [0], None
        if self.size >= self.max_bytes and not (step.kind == "note" and step.detail):
            return [TOO_MANY_BYTES], None
        if step.kind == "note":
            return [0], 0
        return self._number(step)

    def _number(self, step: Step) -> tuple[list[int], int | None]:
        if self.calls >= self.max_calls:
            return [TOO_MANY_CALLS], None
        known, _, counters = step.detail.partition(";")
        if refusal := self._lacking_secrets(known):
            return refusal, None
        self.calls += 1
        numbers = [self.calls, *map(self.count, filter(None, counters.split(",")))]
        return numbers, None if step.kind == "reserve" else self.calls

    def _lacking_secrets(self, known: str) -> list[int] | None:
        batches = self.counters.get(SECRET_BATCHES, 0)
        return [LACKS_SECRETS, batches] if known and batches > int(known) else None


def apply_steps(db: sqlite3.Connection, steps: Sequence[Step]) -> list[list[int]]:
    """Apply a batch of steps. Each run's row is read once, and written once."""
    runs = {run_id: _read(db, run_id) for run_id in {step.run_id for step in steps}}
    results, entries = [], []
    for step in steps:
        kind, run_id, _, payload = step
        if (run := runs[run_id]) is None:
            results.append([CLOSED])
        elif kind == "step":
            results.append([_step_of(db, run, step)])
        else:
            result, seq = run.take(step)
            results.append(result)
            if seq is not None and (kind != "piece" or _claim_piece(db, step)):
                run.size += len(payload)
                entries.append((run_id, kind.removeprefix("late_"), seq, payload))
    db.executemany(INSERT_ENTRY, entries)
    for run_id in {step.run_id for step in steps if step.kind != "open"}:
        if run := runs[run_id]:
            update = "UPDATE runs SET calls = ?, bytes = ?, counters = ? WHERE id = ?"
            db.execute(update, (run.calls, run.size, json.dumps(run.counters), run_id))
    return results


def _step_of(db: sqlite3.Connection, run: _Run, step: Step) -> int:
    if step.detail:
        key = (step.run_id, step.detail)
        known = db.execute("SELECT step FROM steps WHERE run_id = ? AND digest = ?", key).fetchone()
        run.counters["step"] = known[0] if known else run.count("steps")
        if run.is_open and not known:
            db.execute("INSERT INTO steps VALUES (?,?,?)", (*key, run.counters["step"]))
    return run.counters.get("step", 0)


def _claim_piece(db: sqlite3.Connection, step: Step) -> bool:
    """Note that the run has the step's piece. False if it had it already."""
    row = (step.run_id, step.detail.partition(";")[2])
    return db.execute("INSERT OR IGNORE INTO pieces VALUES (?,?)", row).rowcount == 1


def _read(db: sqlite3.Connection, run_id: str) -> _Run | None:
    row = db.execute(
        "SELECT open AND expires_at > ?, calls, bytes, max_calls, max_bytes, counters "
        "FROM runs WHERE id = ?",
        (time.time(), run_id),
    ).fetchone()
    if row is None:
        return None
    is_open, calls, size, max_calls, max_bytes, counters = row
    return _Run(is_open, calls, size, max_calls, max_bytes, json.loads(counters))
