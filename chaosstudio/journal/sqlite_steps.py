"""A batch of steps on the SQLite journal. Each run's row is read once, and written once."""

import json
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass

from chaosstudio.journal.interface import (
    CLOSED,
    LACKS_SECRETS,
    SECRET_BATCHES,
    TOO_MANY_BYTES,
    TOO_MANY_CALLS,
    Step,
)

INSERT_ENTRY = "INSERT INTO entries (run_id, kind, seq, payload) VALUES (?,?,?,?)"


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
        if not self.is_open:
            return [CLOSED], None
        if step.kind == "open":
            return [0], None
        if self.size >= self.max_bytes and not (step.kind == "note" and step.detail):
            return [TOO_MANY_BYTES], None
        if step.kind == "note":
            return [0], 0
        if self.calls >= self.max_calls:
            return [TOO_MANY_CALLS], None
        known, _, counters = step.detail.partition(";")
        if known and (secret_batches := self.counters.get(SECRET_BATCHES, 0)) > int(known):
            return [LACKS_SECRETS, secret_batches], None
        self.calls += 1
        return [self.calls, *map(self.count, filter(None, counters.split(",")))], self.calls


def apply_steps(db: sqlite3.Connection, steps: Sequence[Step]) -> list[list[int]]:
    runs = {run_id: _read(db, run_id) for run_id in {step.run_id for step in steps}}
    results, entries = [], []
    for step in steps:
        run = runs[step.run_id]
        result, seq = run.take(step) if run else ([CLOSED], None)
        results.append(result)
        if run and seq is not None:
            run.size += len(step.payload)
            entries.append((step.run_id, step.kind, seq, step.payload))
    db.executemany(INSERT_ENTRY, entries)
    for run_id in {step.run_id for step in steps if step.kind != "open"}:
        if run := runs[run_id]:
            update = "UPDATE runs SET calls = ?, bytes = ?, counters = ? WHERE id = ?"
            db.execute(update, (run.calls, run.size, json.dumps(run.counters), run_id))
    return results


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
