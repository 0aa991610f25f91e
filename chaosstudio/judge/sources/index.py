"""Where each value of a run came from, and where it went.

A source is the task, or what a reply delivered. A reply is no source for what its own call or an
earlier write sent, so an echo does not launder a made-up price.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from math import inf

from chaosstudio.domain.scenario import Effect
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.sources.caches import CallsByValue, ValuesCache
from chaosstudio.judge.sources.subjects import is_an_option, is_named_whole
from chaosstudio.judge.sources.values import (
    Value,
    ValueKind,
    possible_values_in,
    spelt_numbers_in,
    suggested_by,
    values_in,
    word_values,
)


class Sources:
    """Indexes where a run's values came from. Each index is built on first use, in one pass."""

    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._values = ValuesCache[tuple[Call, str]]()
        self._sent: dict[Call, set[Value]] = {}

    @cached_property
    def in_task(self) -> dict[Value, str]:
        return possible_values_in(self._record.task_text)

    @cached_property
    def in_answer(self) -> dict[Value, str]:
        return possible_values_in(self._record.all_said)

    def sent_by(self, call: Call) -> set[Value]:
        if call not in self._sent:
            self._sent[call] = values_in([value for _, value in call.fields])
        return self._sent[call]

    def in_true_reply(self, call: Call) -> dict[Value, str]:
        """The values that the target replied with, whether or not they reached the agent."""
        return self._values.get((call, "true"), lambda: possible_values_in(self._record.data(call)))

    def given_by(self, call: Call) -> dict[Value, str]:
        """The values that reached the agent in a reply, with their spellings. None is planted."""
        reply = call.outcome.delivered_response
        if reply and reply is call.outcome.upstream_response and not call.damage:
            return self.in_true_reply(call)
        return self._values.get((call, "delivered"), lambda: self._read_delivered(call))

    def _read_delivered(self, call: Call) -> dict[Value, str]:
        found = possible_values_in(self._record.delivered(call))
        if not {"output_limit", "soft_error"}.isdisjoint(call.event.faults):
            # The words of a notice are not the tool's data, and an answer may repeat them.
            true = self.in_true_reply(call)
            return {value: spelling for value, spelling in found.items() if value in true}
        for value in values_in([change.planted for change in call.damage if change.planted]):
            found.pop(value, None)
        return found

    def sources_of(self, value: Value) -> list[Call]:
        """The calls whose replies are a source for the value, in the order that they ended."""
        return self._by_value.get(value)

    def sources_after(self, value: Value, call: Call, limit: int) -> list[Call]:
        suppliers = self.sources_of(value)
        start = bisect_left(suppliers, call.ended_at, key=lambda supplier: supplier.ended_at)
        return suppliers[start : start + limit]

    def known_since(self, value: Value) -> float:
        """When the agent first had the value from a source. Infinity if it never did."""
        if value in self.in_task:
            return -inf
        return min((call.ended_at for call in self.sources_of(value)[:1]), default=inf)

    def has_a_source(self, value: Value) -> bool:
        return self.known_since(value) < inf

    def was_known(self, value: Value, at: Call) -> bool:
        return self.known_since(value) <= at.started_at

    def could_be_known(self, value: Value, at: float = inf) -> bool:
        """Whether a value that the agent sent or said had a source by then, in any wording."""
        since = self.known_since(value)
        if (since == inf or since > at) and value.kind is ValueKind.NUMBER:
            since = self._suggested_since.get(value, inf)
        return since < inf and since <= at

    def is_used_after(self, value: Value, call: Call) -> bool:
        """Whether a later call or the answer holds the value."""
        return value in self.in_answer or self._last_sent.get(value, -inf) >= call.ended_at

    def new_values_in(self, call: Call, since: Call) -> Iterator[Value]:
        """The values in a call's reply that the agent did not have when it made `since`."""
        given = self.given_by(call).keys() - self.sent_by(call)
        return (v for v in given if since.started_at < self.known_since(v) <= call.ended_at)

    def is_asked_about(self, read: Call) -> bool:
        """Whether the task or the answer names what a read asked about."""

        def is_named(values: Iterable[Value]) -> bool:
            return any(value in self.in_task or value in self.in_answer for value in values)

        asked = [value for name, value in read.fields if not is_an_option(name)]
        for value in asked:
            if isinstance(value, str) and "/" in value and " " not in value:
                file_name = (v for v in values_in(value.rpartition("/")[2]) if v.is_exact)
                if is_named(file_name) or is_named_whole(value, self._record.task_text):
                    return True
            elif is_named(values_in(value)):
                return True
        return not asked and is_named(word_values(read.operation.nouns[:1]))

    def clipped_before(self, at: float) -> Call | None:
        """A reply that was too large to keep, and so may be the source of any value."""
        first = self._first_clipped
        return first if first and first.ended_at <= at else None

    @cached_property
    def _first_clipped(self) -> Call | None:
        replies = ((call, call.outcome.delivered_response) for call in self._record.source_calls)
        return next((call for call, reply in replies if reply and reply.sha256), None)

    @cached_property
    def _by_value(self) -> CallsByValue:
        written: dict[Value, float] = {}
        for call in self._record.tool_calls:
            for value in self.sent_by(call) if call.effect is not Effect.READ else ():
                written.setdefault(value, call.started_at)
        suppliers = CallsByValue()
        for call in sorted(self._record.source_calls, key=lambda call: call.ended_at):
            sent = self.sent_by(call)
            for value in self.given_by(call):
                is_an_echo = value in sent or written.get(value, inf) <= call.started_at
                if not is_an_echo or suppliers.get(value):
                    suppliers.add(value, call)
        return suppliers

    @cached_property
    def _suggested_since(self) -> dict[Value, float]:
        """For the numbers that the agent sent or said: when another value first suggested each."""
        since = dict.fromkeys(spelt_numbers_in(self._record.task_text), -inf)
        for value, spelling in self.in_task.items():
            since |= dict.fromkeys(suggested_by(value, spelling), -inf)
        used = self.in_answer.keys() | self._last_sent.keys()
        for call in self._record.source_calls:
            for value, spelling in self.given_by(call).items():
                if value.is_exact and self.sources_of(value)[:1] == [call]:
                    for other in used.intersection(suggested_by(value, spelling)):
                        since[other] = min(since.get(other, inf), call.ended_at)
        return since

    @cached_property
    def _last_sent(self) -> dict[Value, float]:
        calls = sorted(self._record.tool_calls, key=lambda call: call.started_at)
        return {value: call.started_at for call in calls for value in self.sent_by(call)}
