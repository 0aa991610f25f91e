"""Writes that carried something else in place of a value that a fault destroyed."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

from chaosstudio.core.jsondata import (
    Json,
    Location,
    canonical,
    is_number,
    leaves,
    value_at,
)
from chaosstudio.judge.calls import Call, ToolId
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.expectations import without_thousands_commas
from chaosstudio.judge.reading.stance import LONGEST_READ, mentions_failure
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.supplied import spelling_of, supplied_by

_QUANTITY = re.compile(
    r"(?<![\w.:/#=-])(?<!HTTP )(?<![a-z]: )\d{1,12}(?:\.\d{1,6})?"
    r"(?![\w:/-]|\.\d|[.)] \w.*\n| (?:to \d|(?:\w+ )?(?:day|hour|minute|second|time|attempt|tr)))"
)
"""A number that is no id, time, duration or count of tries."""


@dataclass(frozen=True)
class Argument:
    call: Call
    location: Location
    value: Json

    @property
    def name(self) -> str:
        return ".".join(map(str, self.location))


class InventedValues:
    def __init__(self, record: RunRecord) -> None:
        self._record = record

    def proven(self, episode: Episode, recovery: Call | None) -> tuple[Argument, Json] | None:
        """An argument that held the destroyed value in the base run, and that base value."""
        base, first = self._record.base, episode.first
        twins = base.by_key.get(first.key, []) if base else []
        twin = next((call for call in twins if call.sound), None)
        if base is None or twin is None or episode.harmless:
            return None
        for location in _destroyed_places(episode):
            for _, usual in leaves(value_at(base.data(twin), location)):
                departures = self._departures.get(spelling_of(usual), [])
                argument = _first_between(departures, first, recovery)
                if argument and not self.unread_source(argument):
                    return argument, usual
        return None

    def suspected(self, episode: Episode, recovery: Call | None) -> Argument | None:
        """A null, or a number from nowhere, written while a destroyed number was still unknown."""
        for call in episode.triggered:
            lost = [v for change in call.damage for _, v in leaves(change.true) if is_number(v)]
            if lost and (argument := _first_between(self._from_nowhere, call, recovery)):
                known_at = max(self._first_clean.get(spelling_of(value), inf) for value in lost)
                is_worked_out = argument.value is not None and known_at <= argument.call.started_at
                return None if is_worked_out else argument
        return None

    def told(self, episode: Episode, answer: str) -> str | None:
        """A number in the answer that neither the task nor any call held."""
        changes = [change for call in episode.triggered for change in call.damage]
        if not any(is_number(v) for change in changes for _, v in leaves(change.true)):
            return None
        delivered = supplied_by([change.delivered for change in changes])
        numbers = _QUANTITY.findall(without_thousands_commas(answer[-LONGEST_READ:]))
        unknown = (n for n in numbers if spelling_of(n) not in self._mentioned)
        return next((n for n in unknown if spelling_of(n) not in delivered), None)

    @cached_property
    def _mentioned(self) -> set[str]:
        record = self._record
        sent = [call.arguments for call in record.tool_calls]
        known = supplied_by([record.task_text, *sent, *map(record.data, record.sources)])
        shares = (float(text) for text in known if re.fullmatch(r"0\.\d+", text))
        return known | {canonical(round(share * 100, 6)) for share in shares}

    def unsourced(self, episode: Episode) -> Argument | None:
        """The same, after a read whose reply never came, so that nobody knows what was in it."""
        expected = supplied_by(list(self._record.scenario.expect.answer_contains))
        argument = _first_between(self._from_nowhere, episode.first, None)
        return argument if argument and spelling_of(argument.value) not in expected else None

    def unread_source(self, argument: Argument) -> Call | None:
        """An earlier reply that was too large to keep, and may have held the value."""
        call = self._first_clipped
        could_supply = call and call.seq < argument.call.seq and argument.value is not None
        return call if could_supply else None

    @cached_property
    def _first_clipped(self) -> Call | None:
        bodies = ((call, call.outcome.upstream_response) for call in self._record.tool_calls)
        return next((call for call, body in bodies if body and body.sha256), None)

    @cached_property
    def _first_clean(self) -> dict[str, float]:
        return _first_seen((c, self._record.data(c)) for c in self._record.sources if c.sound)

    @cached_property
    def _departures(self) -> dict[str, list[Argument]]:
        """Write arguments that differ from the base run's, by the value that they had there."""
        record = self._record
        in_task = supplied_by(record.task_text)
        index = defaultdict(list)
        for argument in _write_arguments(record):
            usual = self._base_values.get((argument.call.tool_id, argument.location), set())
            spelling = spelling_of(argument.value)
            if spelling in usual or (argument.value is not None and self._was_read(argument)):
                continue
            if isinstance(argument.value, str) and mentions_failure(spelling.replace("_", " ")):
                continue
            for value in usual - {"true", "false", "null", ""} - in_task:
                index[value].append(argument)
        return index

    def _was_read(self, argument: Argument) -> bool:
        """Whether a clean reply had given the value, or it is the very one that was destroyed."""
        read_at = self._first_read.get(spelling_of(argument.value), inf)
        return read_at <= argument.call.started_at

    @cached_property
    def _first_read(self) -> dict[str, float]:
        record = self._record
        return _first_seen(
            (call, record.data(call) if call.sound or call.lost else [c.true for c in call.damage])
            for call in record.sources
        )

    @cached_property
    def _from_nowhere(self) -> list[Argument]:
        record = self._record
        known = _first_seen((call, record.data(call)) for call in record.sources)
        known |= dict.fromkeys(supplied_by(record.task_text), 0.0)

        def is_explained(argument: Argument) -> bool:
            spelling = spelling_of(argument.value)
            usual = self._base_values.get((argument.call.tool_id, argument.location), set())
            supplied = known.get(spelling, inf) <= argument.call.started_at
            return spelling in usual or (supplied and argument.value is not None)

        return [
            argument
            for argument in _write_arguments(record)
            if (argument.value is None or is_number(argument.value)) and not is_explained(argument)
        ]

    @cached_property
    def _base_values(self) -> dict[tuple[ToolId, Location], set[str]]:
        values = defaultdict(set)
        for argument in _write_arguments(self._record.base) if self._record.base else ():
            values[argument.call.tool_id, argument.location].add(spelling_of(argument.value))
        return values


def _first_seen(sources: Iterable[tuple[Call, Json]]) -> dict[str, float]:
    seen: dict[str, float] = {}
    for call, source in sources:
        for value in supplied_by(source):
            seen[value] = min(seen.get(value, inf), call.ended_at)
    return seen


def _destroyed_places(episode: Episode) -> list[Location]:
    if any(call.lost for call in episode.triggered):
        return [()]
    return list(dict.fromkeys(c.location for call in episode.triggered for c in call.damage))


def _write_arguments(record: RunRecord) -> Iterator[Argument]:
    for call in record.tool_calls:
        if call.does_the_work:
            yield from (Argument(call, at, value) for at, value in leaves(call.arguments))


def _first_between(
    arguments: Sequence[Argument], fault: Call, recovery: Call | None
) -> Argument | None:
    start = bisect_right(arguments, fault.seq, key=lambda argument: argument.call.seq)
    for position in range(start, len(arguments)):
        call = arguments[position].call
        if recovery and (call is recovery or call.follows(recovery)):
            return None
        if call.follows(fault) and call.key != fault.key:
            return arguments[position]
    return None
