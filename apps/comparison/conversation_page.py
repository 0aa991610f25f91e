"""One page of a run's conversation, with the stretches that have no fault folded."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from django.core.paginator import Page, Paginator

from apps.comparison.conversation import ToolCall, Turn, turns_of
from apps.comparison.timeline import CallDetail, reply_lines
from apps.judging.models import EventVerdict
from apps.runs.labels import CallLabel
from apps.runs.models import Run
from apps.runs.records import read_events, rows_of
from apps.runs.schemas import show_event
from chaosstudio.domain.events import Event
from chaosstudio.domain.kinds import MODEL_KINDS

EVENTS_PER_PAGE = 100
MARGIN = 50
"""The events that are read on each side of a page, to find its first history and last results."""
MIN_FOLDED, LINKED_FAULTS = 3, 12


@dataclass(frozen=True)
class ShownCall:
    call: ToolCall
    details: list[CallDetail]

    @property
    def has_fault(self) -> bool:
        return any(detail.event.triggered for detail in self.details)


@dataclass(frozen=True)
class ShownTurn:
    turn: Turn
    detail: CallDetail
    calls: list[ShownCall]
    other_faults: list[CallDetail]
    follows_another: bool
    """The turn that it continues is not the one above it."""

    @property
    def has_new_system_prompt(self) -> bool:
        before = self.turn.continues
        return not self.turn.repeats and self.turn.system not in ("", before and before.system)


@dataclass(frozen=True)
class ConversationPage:
    page: "Page[int]"
    stretches: list[tuple[bool, list[ShownTurn]]]
    """Each with whether it is folded."""
    faults: list[tuple[int, int]]
    """The `seq` and the page of the run's first faulted events."""
    has_more_faults: bool


def conversation_page(run: Run, number: int | str | None) -> ConversationPage | None:
    """None for a run that has no model among its targets, or no events."""
    kinds, rows = run.scenario_spec.kinds, rows_of(run)
    if set(kinds.values()).isdisjoint(MODEL_KINDS) or not (count := rows.count()):
        return None
    page = Paginator(range(1, count + 1), EVENTS_PER_PAGE).get_page(number)
    first, last = page.start_index(), page.end_index()
    events = list(read_events(run, rows.filter(seq__range=(first - MARGIN, last + MARGIN))))
    turns = [
        turn
        for turn in turns_of(events, kinds)
        if any(first <= e.seq <= last for e in turn.events if e is turn.event or e.faults)
    ]
    faulted = list(rows.exclude(fired="").values_list("seq", flat=True)[: LINKED_FAULTS + 1])
    return ConversationPage(
        page,
        _stretches(_shown(run, turns)),
        [(seq, page_of(seq)) for seq in faulted[:LINKED_FAULTS]],
        has_more_faults=len(faulted) > LINKED_FAULTS,
    )


def page_of(seq: int) -> int:
    return (seq - 1) // EVENTS_PER_PAGE + 1


def _shown(run: Run, turns: Sequence[Turn]) -> list[ShownTurn]:
    faulted = [event.seq for turn in turns for event in turn.events if event.faults]
    rows = EventVerdict.objects.filter(run=run, seq__in=faulted)
    verdicts, kinds = {row.seq: (row.episode, row.verdict) for row in rows}, run.scenario_spec.kinds

    def detail(event: Event) -> CallDetail:
        label = CallLabel(show_event(run.scenario_spec, event, *verdicts.get(event.seq, ())), kinds)
        return CallDetail(label, reply_lines(label.event, label.kind) if event.faults else [])

    return [
        ShownTurn(
            turn,
            detail(turn.event),
            [ShownCall(call, [*map(detail, call.events)]) for call in turn.calls],
            [detail(event) for event in turn.other_events if event.faults],
            follows_another=turn.continues not in (None, above),
        )
        for above, turn in zip([None, *turns], turns, strict=False)
    ]


def _stretches(turns: Sequence[ShownTurn]) -> list[tuple[bool, list[ShownTurn]]]:
    """Fold all but the two ends, the turns with a fault, and those next to them."""
    faulted = [n for n, one in enumerate(turns) if any(e.faults for e in one.turn.events)]
    kept = {0, len(turns) - 1, *(n + offset for n in faulted for offset in (-1, 0, 1))}
    stretches = []
    for is_kept, positions in groupby(range(len(turns)), kept.__contains__):
        stretch = [turns[n] for n in positions]
        stretches.append((not is_kept and len(stretch) >= MIN_FOLDED, stretch))
    return stretches
