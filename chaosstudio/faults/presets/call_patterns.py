"""The calls of a run at which a failure is easily lost: later pages, and parallel calls."""

from collections import defaultdict
from collections.abc import Iterable

from chaosstudio.data.jsondata import Json, canonical, leaves
from chaosstudio.data.wording import word_set
from chaosstudio.domain.events import Event
from chaosstudio.domain.operations.names import words_in

_PAGING = word_set("after continuation cursor marker next offset page skip start")
_SIZES = word_set("count limit max per size")
_NOT_POSITIONS = word_set("date id line time title url")
_TOKENS = word_set("continuation cursor marker next token")


def later_pages(events: Iterable[Event]) -> list[Event]:
    """Return the calls that repeat an earlier one, apart from the position in a list."""
    positions, found = defaultdict[str, set[str]](set), []
    for event in events:
        start = event.start
        given = [(at, value) for at, value in leaves(start.arguments) if at]
        paging = [pair for pair in given if _is_a_position(str(pair[0][-1]), pair[1])]
        others = [[list(at), value] for at, value in given if (at, value) not in paging]
        listing = canonical([start.agent, start.target, start.method, start.tool, others])
        position = canonical([value for _, value in paging if value not in (None, "")])
        if positions[listing] and position not in positions[listing] and position != "[]":
            found.append(event)
        positions[listing].add(position)
    return found


def _is_a_position(name: str, value: Json) -> bool:
    words = set(words_in(name))
    if words.isdisjoint(_PAGING) or not words.isdisjoint(_SIZES):
        return False
    if words & _NOT_POSITIONS and words != {"after", "id"}:
        return False
    is_a_count = value is None or str(value).isdecimal()
    return is_a_count or "after" in words or not words.isdisjoint(_TOKENS)


def parallel_calls(events: Iterable[Event]) -> list[Event]:
    """Return the calls that an agent made while its last one was open, or in the same step."""
    last, found = dict[str, Event](), []
    for event in events:
        start = event.start
        if before := last.get(start.agent):
            overlaps = before.outcome is None or start.started_at < before.outcome.ended_at
            if overlaps or (start.step and start.step == before.start.step):
                found.append(event)
        last[start.agent] = event
    return found
