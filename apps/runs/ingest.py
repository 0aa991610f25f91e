"""Storing journal entries. Storing one twice changes nothing."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from uuid import UUID

from django.db import transaction

from apps.base.errors import Conflict
from apps.base.waking import wake
from apps.runs.models import Event, Note, RecordedBy, Run, Status
from apps.runs.services import SCORE_TASK
from chaosstudio.config import config
from chaosstudio.core import events
from chaosstudio.core.values import unpack
from chaosstudio.core.wording import storable
from chaosstudio.journal.interface import Entry, EntryKind
from chaosstudio.journal.uploads import Upload

logger = logging.getLogger(__name__)


def ingest(entries: Sequence[Entry]) -> None:
    """Entries of runs outside the current scope, or of none, are dropped."""
    by_run = defaultdict(list)
    for entry in entries:
        by_run[UUID(entry.run_id)].append(entry)
    runs = Run.objects.filter(pk__in=by_run)
    with transaction.atomic():
        for run_id in runs.values_list("pk", flat=True):
            batch = _Batch(run_id)
            for entry in by_run[run_id]:
                batch.add(entry)
            batch.save()
    sealed = runs.filter(status=Status.SCORING, sealed_count__isnull=False)
    for run_id in sealed.values_list("pk", flat=True):
        wake(SCORE_TASK, run_id)


def take_upload(*, run: Run, upload: Upload) -> None:
    if run.recorded_by != RecordedBy.CLIENT:
        raise Conflict("The studio's proxy records this run. Start one with `recorded_by: client`.")
    if run.status != Status.ACTIVE:
        raise Conflict(f"This run is {run.status}, so its record is closed.")
    upload.check_against(run.scenario_spec, run.injections, config().limits)
    ingest(upload.entries(str(run.pk)))


class _Batch:
    def __init__(self, run_id: UUID) -> None:
        self._run_id = run_id
        self._starts: dict[int, dict[str, object]] = {}
        self._ends: dict[int, dict[str, object]] = {}
        self._notes: list[Note] = []
        self._count: int | None = None

    def add(self, entry: Entry) -> None:
        try:
            self._add(entry)
        except ValueError as error:
            # Its run fails as incomplete. Raising would stop the drain for every other run too.
            logger.error("Dropped entry %s of run %s: %s", entry.id, entry.run_id, type(error))

    def _add(self, entry: Entry) -> None:
        payload = entry.payload
        match entry.kind:
            case EntryKind.START:
                start = unpack(events.CallStart, payload)
                matched, tool = _joined(start.matched), storable(start.tool)
                self._starts[entry.seq] = {"start": payload, "tool": tool, "matched": matched}
            case EntryKind.END:
                effects = unpack(events.Outcome, payload).effects
                fired = _joined(effect.injection for effect in effects if effect.applied)
                self._ends[entry.seq] = {"outcome": payload, "fired": fired, "ended": True}
            case EntryKind.NOTE:
                note, digest = unpack(events.Note, payload), hashlib.sha256(payload).hexdigest()
                self._notes.append(
                    Note(run_id=self._run_id, key=note.key, digest=digest, note=note)
                )
            case EntryKind.SEAL:
                self._count = entry.seq

    def save(self) -> None:
        run_id = self._run_id
        stored = Event.objects.filter(run=run_id)
        again = set(stored.filter(seq__in=self._starts).values_list("seq", flat=True))
        new = [
            Event(run_id=run_id, seq=seq, **start, **self._ends.pop(seq, {"ended": False}))
            for seq, start in self._starts.items()
            if seq not in again
        ]
        Event.objects.bulk_create(new, ignore_conflicts=True)
        for seq, end in self._ends.items():
            stored.filter(seq=seq).update(**end)
        Note.objects.bulk_create(self._notes, ignore_conflicts=True)
        if self._count is not None:
            Run.objects.filter(pk=run_id).update(sealed_count=self._count)


def _joined(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))
