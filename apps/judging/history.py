"""Reading verdicts back."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from django.db.models import QuerySet

from apps.judging.models import EventVerdict, Judgement, Override
from apps.runs import schemas
from apps.runs.models import Event, Run
from apps.runs.records import CHUNK, read_events
from chaosstudio.diagnosis.root_cause import RootCause
from chaosstudio.domain.verdicts import JudgedEpisode
from chaosstudio.engine.assessment import Assessment

MOST_CHANGES = 20


def judged_events(run: Run, rows: QuerySet[Event]) -> Iterator[schemas.Event]:
    verdicts = EventVerdict.objects.filter(run=run)
    events = read_events(run, rows)
    while chunk := list(islice(events, CHUNK)):
        found = verdicts.filter(seq__in=[event.seq for event in chunk if event.faults])
        by_seq = {row.seq: (row.episode, row.verdict, row.trace_step) for row in found}
        yield from (schemas.show_event(event, *by_seq.get(event.seq, ())) for event in chunk)


@dataclass(frozen=True)
class Change:
    at: datetime
    judge: str
    score: float | None
    overrides: list[Override]


def history_of(run: Run) -> list[Change]:
    """The last few times that the run was scored, newest first, each with what led to it."""
    rows = Judgement.objects.filter(run=run).order_by("-revision")
    judged = list(rows.values_list("revision", "created_at", "judge", "score")[:MOST_CHANGES])
    overrides = list(Override.objects.filter(run=run, revision__gt=run.revision - MOST_CHANGES))
    return [
        Change(at, judge, score, [row for row in overrides if row.revision == revision])
        for revision, at, judge, score in judged
    ]


def latest_assessment(run: Run) -> Assessment | None:
    latest = Judgement.objects.filter(run=run, revision=run.revision)
    return latest.values_list("assessment", flat=True).first()


def root_cause_of(run: Run) -> RootCause | None:
    """None while the run is being judged, or if its record could not be."""
    latest = Judgement.objects.filter(run=run, revision=run.revision)
    return latest.values_list("root_cause", flat=True).first() if run.summary else None


def episodes_of(run: Run) -> tuple[JudgedEpisode, ...]:
    return latest.episodes if (latest := latest_assessment(run)) else ()
