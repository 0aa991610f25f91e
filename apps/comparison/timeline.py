"""A run's calls as bars on a time axis, and each call in detail."""

from collections.abc import Sequence
from dataclasses import dataclass

from apps.judging.history import judged_events
from apps.runs import models, schemas
from apps.runs.records import rows_of
from chaosstudio.core.diffs import Line, diff
from chaosstudio.core.jsondata import ABSENT, Json
from chaosstudio.core.traces.steps import Step
from chaosstudio.proxy.protocols import data_in_message

NEXT_CALLS, NEXT_STEPS = 3, 3
THINNEST_BAR = 0.8


@dataclass(frozen=True)
class Detail:
    event: schemas.Event
    lines: list[Line]
    next_calls: list[schemas.Event]
    next_steps: Sequence[Step]


@dataclass
class Bar:
    event: schemas.Event
    left: float
    width: float
    """Like `left`, in percent of the axis."""
    detail: Detail | None = None
    skipped: int = 0
    """How many calls before this one are left out."""


@dataclass(frozen=True)
class Timeline:
    bars: list[Bar]
    span_ms: float


def timeline_of(events: Sequence[schemas.Event]) -> Timeline:
    if not events:
        return Timeline([], 0)
    zero = min(event.started_at for event in events)
    starts = [(event.started_at - zero).total_seconds() * 1000 for event in events]
    span = (
        max(start + (event.duration_ms or 0) for start, event in zip(starts, events, strict=True))
        or 1
    )
    bars, previous = [], events[0].seq - 1
    for start, event in zip(starts, events, strict=True):
        width = max((event.duration_ms or 0) / span * 100, THINNEST_BAR)
        left = min(start / span * 100, 100 - width)
        bars.append(Bar(event, round(left, 2), round(width, 2), skipped=event.seq - previous - 1))
        previous = event.seq
    return Timeline(bars, span)


def details_of(run: models.Run, events: Sequence[schemas.Event]) -> list[Detail]:
    """With the same few queries, however many events are asked for."""
    wanted = {event.seq + offset for event in events for offset in range(1, NEXT_CALLS + 1)}
    later = {event.seq: event for event in judged_events(run, rows_of(run).filter(seq__in=wanted))}
    kinds = {target.name: target.kind for target in run.scenario_spec.targets}
    steps = run.trace.steps if run.trace else ()
    return [
        Detail(
            event,
            diff(
                *(
                    _data(kinds[event.target], r)
                    for r in (event.upstream_response, event.delivered_response)
                )
            ),
            [
                later[seq]
                for seq in range(event.seq + 1, event.seq + 1 + NEXT_CALLS)
                if seq in later
            ],
            steps[event.trace_step : event.trace_step + NEXT_STEPS] if event.trace_step else (),
        )
        for event in events
    ]


def _data(kind: str, response: schemas.Response | None) -> Json:
    return data_in_message(kind, response.body) if response else ABSENT
