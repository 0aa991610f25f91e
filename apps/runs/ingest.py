"""Storing journal entries, from an upload or the worker's drain. Storing one twice is harmless."""

import hashlib
import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.db.models import F
from django_scopes import scopes_disabled

from apps.base.errors import Conflict, TooLarge
from apps.base.queueing import enqueue, global_lock
from apps.runs.models import Event, Note, Piece, RecordedBy, Run, Status
from apps.runs.services import SCORE_TASK
from chaosstudio.config import config
from chaosstudio.data.base_models import unpack
from chaosstudio.data.jsondata import load_json
from chaosstudio.data.wording import storable
from chaosstudio.domain import events, pieces
from chaosstudio.journal.interface import Entry, EntryKind
from chaosstudio.journal.uploads import UPLOAD_DEPTH, Upload

logger = logging.getLogger(__name__)


# The ORM would cost the drain more for each call than the proxy spends on it.
_TABLE = Event._meta.db_table
_COLUMNS = "run_id, seq, tool, matched, start, fired, outcome, ended"
_KEEP_FIRST = "ON CONFLICT (run_id, seq) DO NOTHING"
_ARRAYS = "%b::int[], %b::text[], %b::text[], %b::bytea[], %b::text[], %b::bytea[], %b::bool[]"
_END = f"UPDATE {_TABLE} SET fired = %s, outcome = %s, ended = %s WHERE run_id = %s AND seq = %s"
_MARK = (
    f"UPDATE {_TABLE} SET follow_up_key = %s, seen_elsewhere = %s WHERE run_id = %s AND seq = %s"
)
_STARTS = f"SELECT seq, start FROM {_TABLE} WHERE run_id = %s AND seq BETWEEN %s AND %s"
_UNENDED = ("", None, False)
CHUNK = 500


def ingest(entries: Sequence[Entry]) -> None:
    """Store the entries, and queue sealed runs for judging. Runs out of scope are skipped."""
    by_run = defaultdict(list)
    for entry in entries:
        by_run[entry.run_id].append(entry)
    runs = Run.objects.filter(pk__in=by_run)
    with transaction.atomic():
        for run_id in runs.values_list("pk", flat=True):
            batch = _Batch(run_id)
            for entry in by_run[str(run_id)]:
                batch.add(entry)
            batch.save()
    sealed = runs.filter(status=Status.SCORING, sealed_count__isnull=False)
    for run_id in sealed.values_list("pk", flat=True):
        enqueue(SCORE_TASK, run_id)


def store_upload(*, run: Run, upload: Upload) -> None:
    if run.recorded_by != RecordedBy.CLIENT:
        raise Conflict("The studio's proxy records this run. Start one with `recorded_by: client`.")
    if run.status != Status.ACTIVE:
        raise Conflict(f"This run is {run.status}, so its record is closed.")
    limits, entries = run.workspace.limits, upload.entries(str(run.pk))
    upload.check_against(run.scenario_spec, run.injections, limits)
    # Twice the limit, since a proxy stops taking calls only once it is passed.
    if run.uploaded_bytes > 2 * limits.max_bytes_per_run:
        raise TooLarge(f"The run has more bytes than {limits.cite('max_bytes_per_run')}.")
    with transaction.atomic():
        size = F("uploaded_bytes") + sum(len(entry.payload) for entry in entries)
        Run.objects.filter(pk=run.pk).update(uploaded_bytes=size)
        ingest(entries)


class _Batch:
    def __init__(self, run_id: UUID) -> None:
        self._run_id = run_id
        self._starts: dict[int, tuple[str, str, bytes]] = {}
        self._ends: dict[int, tuple[str, bytes | None, bool]] = {}
        self._notes: list[Note] = []
        self._pieces: list[Piece] = []
        self._marks: dict[int, tuple[str | None, bool]] = {}
        self._count: int | None = None

    def add(self, entry: Entry) -> None:
        try:
            self._add(entry)
        except (ValueError, KeyError, TypeError) as error:
            # Its run fails as incomplete. Raising would stop the drain for every other run too.
            logger.error("Dropped entry %s of run %s: %s", entry.id, entry.run_id, type(error))

    def _add(self, entry: Entry) -> None:
        payload = entry.payload
        match entry.kind:
            case EntryKind.START:
                start = load_json(payload, UPLOAD_DEPTH)
                tool, matched = storable(start["tool"]), _joined(start["matched"])
                self._starts[entry.seq] = tool, matched, payload
            case EntryKind.END:
                end = load_json(payload, UPLOAD_DEPTH)
                fired = (effect["injection"] for effect in end["effects"] if effect["applied"])
                self._ends[entry.seq] = _joined(fired), payload, True
                marks = end.get("follow_up_key"), end["upstream"] == events.Upstream.SEEN_ELSEWHERE
                if any(marks):
                    self._marks[entry.seq] = marks
            case EntryKind.PIECE:
                piece = unpack(pieces.Piece, payload)
                self._pieces.append(Piece(run_id=self._run_id, digest=piece.digest, piece=piece))
            case EntryKind.NOTE:
                note, digest = unpack(events.Note, payload), hashlib.sha256(payload).hexdigest()
                row = Note(run_id=self._run_id, key=note.key, digest=digest, note=note)
                self._notes.append(row)
            case EntryKind.SEAL:
                self._count = entry.seq

    def save(self) -> None:
        run_id, ends = Run._meta.pk.get_db_prep_value(self._run_id, connection), self._ends
        rows = [(seq, *start, *ends.get(seq, _UNENDED)) for seq, start in self._starts.items()]
        all_new = not rows or _insert(run_id, rows) == len(rows)
        if not all_new and self._reuses_a_number():
            Run.objects.filter(pk=self._run_id).update(record_lost=True)
        late = [
            (*end, run_id, seq)
            for seq, end in ends.items()
            if not all_new or seq not in self._starts
        ]
        with connection.cursor() as cursor:
            cursor.executemany(_END, late)
            cursor.executemany(_MARK, [(*mark, run_id, seq) for seq, mark in self._marks.items()])
        Piece.objects.bulk_create(self._pieces, batch_size=CHUNK, ignore_conflicts=True)
        Note.objects.bulk_create(self._notes, ignore_conflicts=True)
        keys = {row.key for row in self._notes if _changes_a_column(row.note)}
        _apply_follow_ups(self._run_id, [*keys, *(key for key, _ in self._marks.values() if key)])
        if self._count is not None:
            Run.objects.filter(pk=self._run_id).update(sealed_count=self._count)

    def _reuses_a_number(self) -> bool:
        """Whether a stored call has the number of another, as after the journal lost writes."""
        with connection.cursor() as cursor:
            run_id = Run._meta.pk.get_db_prep_value(self._run_id, connection)
            cursor.execute(_STARTS, [run_id, min(self._starts), max(self._starts)])
            stored = {seq: bytes(start) for seq, start in cursor.fetchall()}
        return any(stored[seq] != start for seq, (*_, start) in self._starts.items())


def _changes_a_column(note: events.Note) -> bool:
    end = note.outcome
    return bool(end and (end.effects or end.upstream is events.Upstream.SEEN_ELSEWHERE))


def _apply_follow_ups(run_id: UUID, keys: Sequence[str]) -> None:
    """Update the columns of the deferred calls with these keys, from their follow-up notes."""
    for at in range(0, len(keys), CHUNK):
        found = Note.objects.filter(run=run_id, key__in=keys[at : at + CHUNK])
        notes = [note for note in found.values_list("note", flat=True) if note.outcome]
        changing = {note.key for note in notes if _changes_a_column(note)}
        rows = Event.objects.filter(run=run_id, follow_up_key__in=changing)
        deferred = (events.Event(*row) for row in rows.values_list("seq", "start", "outcome"))
        for event in events.amend(deferred, notes):
            Event.objects.filter(run=run_id, seq=event.seq).update(
                fired=_joined(effect.injection for effect in event.applied),
                seen_elsewhere=event.is_seen_elsewhere,
            )


def _insert(run_id: Any, rows: Sequence[tuple[Any, ...]]) -> int:
    """Insert the events, and return how many were new."""
    insert = f"INSERT INTO {_TABLE} ({_COLUMNS})"
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            sql = f"{insert} VALUES ({', '.join(['%s'] * 8)}) {_KEEP_FIRST}"
            cursor.executemany(sql, [(run_id, *row) for row in rows])
            return int(cursor.rowcount)
    import psycopg

    # Django's own cursor would spell every byte out in the statement's text.
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as binding:
        sql = f"{insert} SELECT %s, * FROM unnest({_ARRAYS}) {_KEEP_FIRST}"
        return binding.execute(sql, [run_id, *map(list, zip(*rows, strict=True))]).rowcount


def _joined(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))


BATCH = 4000
QUIET_S, BUSY_S, AFTER_ERROR_S = 0.05, 0.3, 1.0
BUSY_FROM = 40
"""After a batch of more entries it pauses longer, since fewer, larger batches cost less."""


def drain_once() -> int:
    """Store one batch, then delete it from the journal. Return its size."""
    journal = config().journal
    if not journal.read(1):  # The usual case, and far cheaper to ask than taking the lock.
        return 0
    # With two drains at once, one could miss a start that the other has not yet committed.
    with global_lock("drain", wait=True), scopes_disabled():
        if entries := journal.read(BATCH):
            ingest(entries)
            journal.delete(entries)
    return len(entries)


def drain_until(stop: threading.Event) -> None:
    pause = 0.0
    while not stop.wait(pause):
        try:
            if not (stored := drain_once()):
                config().journal.wait_for_entries()
            pause = 0 if stored in (0, BATCH) else BUSY_S if stored > BUSY_FROM else QUIET_S
        except Exception:
            logger.exception("The drain failed, and will try again")
            connection.close()
            pause = AFTER_ERROR_S
