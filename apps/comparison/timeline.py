"""A run's calls as bars on a time axis, and each call in detail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from apps.judging.declarations import offered_on
from apps.judging.history import judged_events
from apps.runs import models, schemas
from apps.runs.labels import CallLabel
from apps.runs.records import read_outcomes, rows_of
from chaosstudio.data.diffs import Line, diff
from chaosstudio.data.jsondata import ABSENT, Json, dump_json
from chaosstudio.domain.document import Document
from chaosstudio.domain.kinds import MODEL_KINDS, TargetKind
from chaosstudio.domain.reply import Change
from chaosstudio.domain.verdicts import Declaration
from chaosstudio.judge.model_requests import withheld_replies
from chaosstudio.protocols import data_in_message
from chaosstudio.protocols.models import parts_in, tool_calls_in
from chaosstudio.traces.steps import Step

NEXT_CALLS, NEXT_STEPS = 3, 3
NEAR = 25
"""How many events on from a withheld reply the proxy's own request is looked for."""
MIN_BAR_WIDTH = 0.8


@dataclass(frozen=True)
class CallDetail:
    label: CallLabel
    lines: list[Line]
    next_calls: Sequence[CallLabel] = ()
    next_steps: Sequence[Step] = ()
    is_withheld: bool = False
    """It is a model's reply that the proxy kept from the agent."""
    declarations: Sequence[Declaration] = ()
    """Those that would settle its episode."""
    is_over_stdio: bool = False
    """The agent and the server spoke no HTTP, so the recorded status is only the proxy's own."""

    @property
    def event(self) -> schemas.Event:
        return self.label.event

    @property
    def request_changes(self) -> list[tuple[Change, list[Line]]]:
        return [
            (change, _request_lines(change))
            for effect in self.event.effects
            for change in effect.changes
            if change.in_request
        ]

    @property
    def reply_differs(self) -> bool:
        return self.event.triggered and any(one.kind in ("true", "delivered") for one in self.lines)


@dataclass
class Bar:
    label: CallLabel
    left: float
    width: float
    """In percent of the axis, as is `left`."""
    detail: CallDetail | None = None
    skipped: int = 0
    """How many calls before this one are left out."""

    @property
    def event(self) -> schemas.Event:
        return self.label.event


@dataclass(frozen=True)
class Timeline:
    bars: list[Bar]
    span_ms: float


def timeline_of(events: Sequence[schemas.Event], kinds: Mapping[str, TargetKind]) -> Timeline:
    if not events:
        return Timeline([], 0)
    zero = min(event.started_at for event in events)
    starts = [(event.started_at - zero).total_seconds() * 1000 for event in events]
    ends = (start + (event.duration_ms or 0) for start, event in zip(starts, events, strict=True))
    span = max(ends) or 1
    bars, previous = [], events[0].seq - 1
    for start, event in zip(starts, events, strict=True):
        width = max((event.duration_ms or 0) / span * 100, MIN_BAR_WIDTH)
        left = min(start / span * 100, 100 - width)
        skipped = event.seq - previous - 1
        bars.append(Bar(CallLabel(event, kinds), round(left, 2), round(width, 2), skipped=skipped))
        previous = event.seq
    return Timeline(bars, span)


def details_of(run: models.Run, events: Sequence[schemas.Event]) -> list[CallDetail]:
    """Describe each event in detail. The number of queries does not depend on how many."""
    wanted = {event.seq + offset for event in events for offset in range(1, NEXT_CALLS + 1)}
    later = {event.seq: event for event in judged_events(run, rows_of(run).filter(seq__in=wanted))}
    kinds, steps = run.scenario_spec.kinds, run.trace.steps if run.trace else ()
    withheld = _withheld(run, [event.seq for event in events if kinds[event.target] in MODEL_KINDS])
    offered = offered_on(run, [event.seq for event in events if event.episode])
    over_stdio = {target.name for target in run.scenario_spec.targets if target.is_stdio}

    def detail(event: schemas.Event) -> CallDetail:
        following = range(event.seq + 1, event.seq + 1 + NEXT_CALLS)
        return CallDetail(
            CallLabel(event, kinds),
            reply_lines(event, kinds[event.target]),
            [CallLabel(later[seq], kinds) for seq in following if seq in later],
            steps[event.trace_step : event.trace_step + NEXT_STEPS] if event.trace_step else (),
            is_withheld=event.seq in withheld,
            declarations=offered.get(event.seq, ()),
            is_over_stdio=event.target in over_stdio,
        )

    return [detail(event) for event in events]


def _withheld(run: models.Run, replies: Sequence[int]) -> set[int]:
    """Those of these replies of a model that the proxy kept from the agent, and perhaps others."""
    kinds = run.scenario_spec.kinds
    near = {seq + offset for seq in replies for offset in range(-NEAR, NEAR)}
    if not near or set(kinds.values()) <= set(MODEL_KINDS):
        return set()
    found = read_outcomes(run, rows_of(run).filter(seq__in=near))
    return withheld_replies([event for event in found if kinds[event.start.target] in MODEL_KINDS])


def _request_lines(change: Change) -> list[Line]:
    if change.kind != "removed":
        return diff(change.true, change.delivered)
    turns = change.true if isinstance(change.true, list) else [change.true]
    return diff("\n".join(dump_json(turn) for turn in turns), ABSENT)


def reply_lines(event: schemas.Event, kind: TargetKind) -> list[Line]:
    responses = (event.upstream_response, event.delivered_response)
    if kind in MODEL_KINDS and any(r and len(_texts(r.body)) > 1 for r in responses):
        return diff(*(_parts(kind, response) for response in responses))
    return diff(*(_data(kind, response) for response in responses))


def _parts(kind: str, response: schemas.Response | None) -> Json:
    """Each part of a model's reply, such as its text and its tool calls."""
    return (_texts(response.body) if response else {}) or _data(kind, response)


def _texts(reply: Json) -> dict[str, Json]:
    parts = {part.value: payload for part, payload in parts_in(reply).items()}
    later = enumerate(tool_calls_in(reply)[1:], start=2)
    parts |= {f"tool_call_{number}": payload for number, payload in later}
    return {name: Document(payload).content for name, payload in parts.items()}


def _data(kind: str, response: schemas.Response | None) -> Json:
    return data_in_message(kind, response.body) if response else ABSENT
