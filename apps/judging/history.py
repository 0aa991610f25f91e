"""Reading a run's verdicts and scoring history, and counting its episodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from django.db.models import QuerySet

from apps.judging.models import EventVerdict, Judgement, Override, Reaction
from apps.runs import schemas
from apps.runs.models import Event, Run
from apps.runs.records import CHUNK, read_events
from chaosstudio.data.wording import storable
from chaosstudio.diagnosis.root_cause import RootCause
from chaosstudio.domain.kinds import DEFAULT_KIND
from chaosstudio.domain.verdicts import JudgedEpisode
from chaosstudio.engine.assessment import Assessment
from chaosstudio.protocols import PROTOCOLS

MAX_HISTORY = 20
NO_VERDICT = "no_verdict"


def judged_events(run: Run, rows: QuerySet[Event]) -> Iterator[schemas.Event]:
    verdicts = EventVerdict.objects.filter(run=run)
    events = read_events(run, rows)
    while chunk := list(islice(events, CHUNK)):
        found = verdicts.filter(seq__in=[event.seq for event in chunk if event.faults])
        by_seq = {row.seq: (row.episode, row.verdict, row.trace_step) for row in found}
        yield from (schemas.show_event(event, *by_seq.get(event.seq, ())) for event in chunk)


@dataclass(frozen=True)
class HistoryEntry:
    at: datetime
    judge: str
    score: float | None
    overrides: list[Override]


def history_of(run: Run) -> list[HistoryEntry]:
    """The last few times that the run was scored, newest first, each with what led to it."""
    rows = Judgement.objects.filter(run=run).order_by("-revision")
    judged = list(rows.values_list("revision", "created_at", "judge", "score")[:MAX_HISTORY])
    overrides = list(Override.objects.filter(run=run, revision__gt=run.revision - MAX_HISTORY))
    return [
        HistoryEntry(at, judge, score, [row for row in overrides if row.revision == revision])
        for revision, at, judge, score in judged
    ]


def latest_assessment(run: Run) -> Assessment | None:
    latest = Judgement.objects.filter(run=run, revision=run.revision)
    return latest.values_list("assessment", flat=True).first()


def root_cause_of(run: Run) -> RootCause | None:
    """The run's root cause. None while it is being judged, or if its record could not be."""
    latest = Judgement.objects.filter(run=run, revision=run.revision)
    return latest.values_list("root_cause", flat=True).first() if run.summary else None


def episodes_of(run: Run) -> tuple[JudgedEpisode, ...]:
    return latest.episodes if (latest := latest_assessment(run)) else ()


def store_reactions(run: Run, episodes: Sequence[JudgedEpisode]) -> None:
    """Store how many episodes the run has of each tool, fault type and class."""
    counts, leading = Counter[tuple[str, str, str]](), Counter[tuple[str, str, str]]()
    kinds = run.scenario_spec.kinds
    for episode in episodes:
        protocol = PROTOCOLS[kinds.get(episode.target, DEFAULT_KIND)]
        verdict = episode.verdict.classification if episode.verdict else NO_VERDICT
        tool = storable(protocol.shown_name(episode.target, protocol.without_ids(episode.tool)))
        keys = [(tool, fault, verdict) for fault in episode.faults]
        counts.update(keys)
        leading.update(keys[:1])
    rows = (
        Reaction(
            workspace_id=run.workspace_id,
            run=run,
            scenario=run.scenario_id,
            started_at=run.created_at,
            date=run.created_at.date(),
            system_name=run.system_name,
            **dict(zip(("tool", "fault_type", "classification"), key, strict=True)),
            episodes=count,
            leading=leading[key],
        )
        for key, count in counts.items()
    )
    Reaction.objects.filter(run=run).delete()
    Reaction.objects.bulk_create(rows, batch_size=1000)
