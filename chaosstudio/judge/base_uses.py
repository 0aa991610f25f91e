"""Where the base run wrote or said each number, date and id."""

from collections import defaultdict
from functools import cached_property
from math import inf
from typing import NamedTuple

from chaosstudio.domain.scenario import Effect
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.sources import Sources
from chaosstudio.judge.values import Kind, Mention, Value, mentions_in

Slot = tuple[object, str]
"""A place where a value is used: an argument of a writing tool, or the answer."""
ANSWER: Slot = (None, "")


class Use(NamedTuple):
    slot: Slot
    mention: Mention
    at: float


class BaseUses:
    def __init__(self, base: RunRecord, sources: Sources) -> None:
        self.record, self.sources, self.writes = base, sources, writes_in(base)

    @cached_property
    def all(self) -> list[Use]:
        written = [
            Use((call.action, name), mention, call.started_at)
            for call in self.writes
            for name, given in call.fields
            for mention in mentions_in(given)
        ]
        said = [Use(ANSWER, mention, inf) for mention in mentions_in(self.record.all_said)]
        return [use for use in (*written, *said) if use.mention.value.is_exact]

    @cached_property
    def by_value(self) -> dict[Value, dict[Slot, Mention]]:
        found = defaultdict[Value, dict[Slot, Mention]](dict)
        for slot, mention, _ in self.all:
            found[mention.value].setdefault(slot, mention)
        return found

    @cached_property
    def derived(self) -> list[Use]:
        """The uses of a number or date that had no source, and so was worked out.

        A time or an id with no source is the clock's or the agent's own.
        """
        return [
            use
            for use in self.all
            if use.mention.value.kind in (Kind.NUMBER, Kind.DATE) and not use.mention.is_incidental
            if (since := self.sources.known_since(use.mention.value)) == inf or since > use.at
        ]

    @cached_property
    def last_derived_at(self) -> dict[str, float]:
        """By the form of the value."""
        return {use.mention.value.form: use.at for use in self.derived}

    @cached_property
    def last_write_at(self) -> dict[object, float]:
        """By the action of the write."""
        return {call.action: call.started_at for call in self.writes}

    @cached_property
    def empty_slots(self) -> set[Slot]:
        return {(c.action, name) for c in self.writes for name, v in c.fields if v in (None, "")}


def writes_in(record: RunRecord) -> list[Call]:
    """The calls that write or may, other than to tell a person of a failure."""
    return [c for c in record.tool_calls if c.effect is not Effect.READ and not c.facts.escalates]
