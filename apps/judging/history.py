"""Reading verdicts back."""

from collections.abc import Iterator
from itertools import islice

from django.db.models import QuerySet

from apps.judging.models import EventVerdict, Judgement
from apps.runs import schemas
from apps.runs.models import Event, Run
from apps.runs.records import CHUNK, read_events
from chaosstudio.core.verdicts import JudgedEpisode


def judged_events(run: Run, rows: QuerySet[Event]) -> Iterator[schemas.Event]:
    verdicts = EventVerdict.objects.filter(run=run).values_list("seq", "episode", "verdict")
    events = read_events(run, rows)
    while chunk := list(islice(events, CHUNK)):
        found = verdicts.filter(seq__in=[event.seq for event in chunk if event.faults])
        by_seq = {seq: (episode, verdict) for seq, episode, verdict in found}
        yield from (schemas.show_event(event, by_seq.get(event.seq)) for event in chunk)


def episodes_of(run: Run) -> tuple[JudgedEpisode, ...]:
    latest = Judgement.objects.filter(run=run, revision=run.revision).first()
    return latest.assessment.episodes if latest else ()
