"""Reading a run's verdicts and scoring history, and counting its episodes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from apps.base.templatetags.studio import judge_label
from apps.judging.models import EventVerdict, Judgement, Override, Reaction
from apps.runs import schemas
from apps.runs.models import Event, Run
from apps.runs.records import CHUNK, read_events
from chaosstudio.data.wording import storable
from chaosstudio.diagnosis.root_cause import RootCause
from chaosstudio.domain.kinds import DEFAULT_KIND
from chaosstudio.domain.verdicts import JudgedEpisode
from chaosstudio.engine.assessment import Assessment, Summary
from chaosstudio.protocols import PROTOCOLS

NO_VERDICT = "no_verdict"


def judged_events(run: Run, rows: QuerySet[Event]) -> Iterator[schemas.Event]:
    verdicts = EventVerdict.objects.filter(run=run)
    events = read_events(run, rows)
    while chunk := list(islice(events, CHUNK)):
        found = verdicts.filter(seq__in=[event.seq for event in chunk if event.faults])
        by_seq = {row.seq: (row.episode, row.verdict, row.trace_step) for row in found}
        yield from (
            schemas.show_event(run.scenario_spec, event, *by_seq.get(event.seq, ()))
            for event in chunk
        )


@dataclass(frozen=True)
class HistoryEntry:
    at: datetime
    summary: Summary
    overrides: list[Override]
    """Those that led to it. With none, the run was judged afresh."""
    declarations: tuple[str, ...]
    """Those that it was the first to have."""

    @property
    def credit(self) -> str:
        return credit_for(self.summary)


def credit_for(summary: Summary) -> str:
    """Who gave a run's verdicts, to follow "Judged by". Empty if nobody gave any."""
    verdicts, judge = sum(summary.classes.values()), judge_label(summary.judge or "")
    if not summary.overridden:
        return judge if verdicts or summary.status != "failed" else ""
    if summary.overridden == verdicts:
        return f"a person, in place of {judge}"
    return f"{judge}, with {summary.overridden:,} of {verdicts:,} verdicts overridden by a person"


def judgements_of(run: Run) -> QuerySet[Judgement]:
    """Each time that the run was judged, newest first."""
    return Judgement.objects.filter(run=run).defer("assessment", "root_cause").order_by("-revision")


def history_of(run: Run, judgements: Iterable[Judgement]) -> list[HistoryEntry]:
    """Describe these judgements of the run, each with what led to it."""
    judged = list(judgements)
    found = Override.objects.filter(run=run, revision__in=[row.revision for row in judged])
    overrides = list(found.order_by("created_at"))
    declared = run.later_facts.changes if run.later_facts else {}
    return [
        HistoryEntry(
            row.created_at,
            row.summary or row.assessment.summary,
            [override for override in overrides if override.revision == row.revision],
            declared.get(row.revision, ()),
        )
        for row in judged
    ]


def overridden_in(runs: Iterable[UUID] | QuerySet[Any, Any]) -> dict[UUID, int]:
    """How many verdicts are overridden, for each of these runs that ever had an override."""
    touched = Run.objects.filter(pk__in=Override.objects.filter(run__in=runs).values("run"))
    return {pk: one.overridden for pk, one in touched.values_list("pk", "summary") if one}


def first_undecided(run: Run) -> int | None:
    """The first event of the run's first episode with no verdict."""
    undecided = EventVerdict.objects.filter(run=run, verdict__isnull=True).order_by("seq")
    return undecided.values_list("episode", flat=True).first()


def latest_assessment(run: Run) -> Assessment | None:
    latest = Judgement.objects.filter(run=run, revision=run.revision)
    return latest.values_list("assessment", flat=True).first()


def last_summary(run: Run) -> Summary | None:
    """The summary of the run's latest judgement, which stays while it is judged again."""
    row = judgements_of(run).first()
    return (row.summary or row.assessment.summary) if row else None


def last_scored(run: Run) -> Judgement | None:
    return judgements_of(run).filter(score__isnull=False).first()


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
