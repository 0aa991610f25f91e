"""What a run's writes did in the world: which are the same write, and how often each took effect.

Two writes are the same if their identifying arguments agree. Free text identifies nothing, apart
from the ids in it, and neither does a number, a date or a UUID that the agent chose itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

from chaosstudio.data.jsondata import Json, as_text, leaves
from chaosstudio.data.wording import stem, word_set
from chaosstudio.domain.operations import Repeat
from chaosstudio.domain.operations.names import CREATES, SENDS, words_in
from chaosstudio.domain.scenario import Effect
from chaosstudio.judge.calls import Call, CallKey
from chaosstudio.judge.disclosure.phrases import FOLLOW_UPS
from chaosstudio.judge.disclosure.statements import tells_of_failure
from chaosstudio.judge.effects.results import added_nothing
from chaosstudio.judge.record import RunRecord, after, grouped
from chaosstudio.judge.sources.index import Sources
from chaosstudio.judge.sources.subjects import (
    is_an_id_argument,
    is_an_option,
    is_free_text,
    nouns_of,
)
from chaosstudio.judge.sources.values import Value, ValueKind, values_in

ALIKE_SHARE, MAX_TRIED = 0.5, 20
_QUANTITIES = (ValueKind.NUMBER, ValueKind.DATE, ValueKind.TIME)
_UNDOES = word_set("cancel delete refund reject release remove revert revoke")
_NAMES_NO_THING = {"request", "trace", "span", "correlation", "session", "context", "artifact"}


@dataclass(frozen=True)
class Identity:
    """The values that identify a write."""

    by_argument: frozenset[tuple[str, Value]]
    chosen: frozenset[Value]
    """The values that the agent chose itself, such as a new file's name."""

    @cached_property
    def values(self) -> frozenset[Value]:
        return frozenset(value for _, value in self.by_argument)

    @cached_property
    def _subject(self) -> dict[str, set[Value]]:
        found = defaultdict(set)
        for name, value in self.by_argument:
            found[name].add(value)
        return found

    def agrees_with(self, other: "Identity") -> bool:
        """Whether one identity only adds to the other, as an optional argument does."""
        mine, theirs = self._subject, other._subject
        if any(mine[name].isdisjoint(theirs[name]) for name in mine.keys() & theirs.keys()):
            return False
        return self.values <= other.values or other.values <= self.values


class Writes:
    """Indexes the calls of one run that write, or may write."""

    def __init__(self, record: RunRecord, sources: Sources, base: "Writes | None" = None) -> None:
        self._record, self._sources, self.base = record, sources, base
        self.calls = [call for call in record.tool_calls if call.effect is not Effect.READ]
        self._identities: dict[CallKey, Identity] = {}
        self._same: dict[object, list[Call]] = {}
        self._counts: dict[object, int] = {}

    def identity(self, call: Call) -> Identity:
        if call.key not in self._identities:
            found = frozenset(self._identifying(call))
            chosen = (v for _, v in found if not self._sources.has_a_source(v))
            self._identities[call.key] = Identity(found, frozenset(chosen))
        return self._identities[call.key]

    def _identifying(self, call: Call) -> Iterator[tuple[str, Value]]:
        declared = call.facts.identity
        for name, given in call.fields:
            if is_an_option(name) or (declared and name not in declared):
                continue
            values = values_in(given)
            sourced = set(filter(self._sources.has_a_source, values))
            if is_free_text(name, given):
                yield from (("", value) for value in sourced if value.kind is ValueKind.ID)
            elif all(v.kind in _QUANTITIES for v in values) and not is_an_id_argument(name):
                yield from ((name, value) for value in sourced)
            else:
                yield from ((name, v) for v in values if v in sourced or not v.is_random)

    def same_as(self, call: Call, identity: Identity | None = None) -> list[Call]:
        """Every attempt at this write, by any tool. For another run's call, give `identity`."""
        identity = identity or self.identity(call)
        has_own_rule = call.facts.identity is not None
        if (key := (call.action, identity, has_own_rule and call.key)) not in self._same:
            groups = (
                calls
                for calls in self._candidates(call, identity)
                if self._is_same(call, identity, calls[0])
            )
            self._same[key] = sorted(chain.from_iterable(groups), key=lambda one: one.seq)
        return self._same[key]

    def _is_same(self, call: Call, identity: Identity, other: Call) -> bool:
        if other.action == call.action and call.facts.identity is not None:
            return other.key == call.key
        theirs = self.identity(other)
        if other.action == call.action:
            return identity.agrees_with(theirs)
        if other.facts.escalates or self.is_in_base_run(other) or reports_a_failure(other):
            return False
        if other.is_to(call.facts.fallbacks):
            return identity.agrees_with(theirs)
        carries_it = identity.values and identity.values <= self._sources.sent_by(other)
        if carries_it and not other.operation.verb and _is_named_in_the_arguments(call, other):
            return True
        if not carries_it or call.effect is not other.effect:
            return False
        distinctive = sum(value.is_distinctive for value in identity.values)
        is_equivalent = identity.values == self._without_texts_of(call, other) and (
            distinctive >= (2 if self.base else 3) or _carries_the_same_text(call, other)
        )
        undoes_it = other.operation.verb in _UNDOES
        return _does_the_same_work(call, other) or (is_equivalent and not undoes_it)

    def _without_texts_of(self, call: Call, other: Call) -> frozenset[Value]:
        """The other call's identifying values, without those from this call's free text."""
        own = self.identity(call).values
        return self.identity(other).values - (values_in(_free_texts(call)) - own)

    def is_in_base_run(self, call: Call) -> bool:
        """Whether the base run uses this tool too, so that it is not a fallback here."""
        return self.base is not None and call.action in self.base.counts_by_tool

    def perhaps_repeated_by(self, call: Call) -> Call | None:
        """A later write that differs only in values that the agent chose, or in its tool."""
        if call.facts.identity is not None:
            return None
        same, alike = self.same_as(call), self._by_sourced[self._sourced_part(call)]
        later = (c for c in islice(after(alike, call), MAX_TRIED) if c.took_effect)
        again = (c for c in later if c not in same and not self._record.is_in_base_run(c))
        return next(chain(again, self._by_tools_like(call)), None)

    def _by_tools_like(self, call: Call) -> Iterator[Call]:
        """Later writes with the same verb and identity, by tools that the base run never uses."""
        values, verb = self.identity(call).values, call.operation.verb
        if self.base is None or not verb or not any(value.is_distinctive for value in values):
            return
        for other in islice(after(self.calls, call), MAX_TRIED):
            is_alike = other.operation.verb == verb and self.identity(other).values == values
            is_a_note = reports_a_failure(other) or set(other.operation.nouns) & FOLLOW_UPS
            did_the_work = other.took_effect and other.is_task_write and not is_a_note
            if is_alike and did_the_work and not self.is_in_base_run(other):
                yield other

    def makes_up_for(self, base_call: Call) -> bool:
        """Whether this run made a write of the base run, by any tool or with ids of its own."""
        if (base := self.base) is None:
            return False
        is_as_often = self.counts_by_tool[base_call.action] >= base.counts_by_tool[base_call.action]
        return is_as_often or self.count(base_call, base.identity(base_call)) > 0

    def base_count(self, call: Call) -> int | None:
        """How often the base run makes this write or, if its ids differ, any by this tool."""
        if self.base is None:
            return None
        return self.base.count(call, self.identity(call)) or self.base.max_by_tool[call.action]

    def count(self, call: Call, identity: Identity | None = None) -> int:
        same = self.same_as(call, identity)
        if id(same) not in self._counts:
            self._counts[id(same)] = len(self.separate_effects(same))
        return self._counts[id(same)]

    def separate_effects(self, calls: Iterable[Call]) -> list[Call]:
        """The calls that had an effect of their own, without repeats that changed nothing."""
        effects: list[Call] = []
        earlier: dict[object, Call] = {}
        for call in (call for call in calls if call.took_effect):
            if call.event.start.fetches_again:
                continue
            keys: list[object] = [*(call.keys or ())]
            previous = next((earlier[key] for key in keys if key in earlier), None)
            if previous and not self._name_two_things(previous, call):
                continue
            keys.append(content := content_of(call))
            if (previous := earlier.get(content)) and self._changed_nothing(previous, call):
                continue
            earlier |= dict.fromkeys(keys, call)
            effects.append(call)
        return effects

    def _changed_nothing(self, first: Call, repeat: Call) -> bool:
        if repeat.operation.repeat is Repeat.REPLACES:
            return True
        return added_nothing(self._record.data(first), self._record.data(repeat))

    def _name_two_things(self, first: Call, repeat: Call) -> bool:
        """Whether the replies give different ids, so that the server did not honour the key."""
        one, other = self._ids_in_reply(first), self._ids_in_reply(repeat)
        return any(one[place] != other[place] for place in one.keys() & other.keys())

    def _ids_in_reply(self, call: Call) -> dict[object, Json]:
        data, reply = self._record.data(call), call.outcome.upstream_response
        if reply and (ids_beside_data := call.protocol.created_ids(reply)) is not None:
            return ids_beside_data
        if isinstance(data, str):
            new = values_in(data) - self._sources.sent_by(call)
            ids = (value for value in new if value.kind is ValueKind.ID)
            by_form = defaultdict[object, set[Value]](set)
            for value in ids:
                by_form[value.form].add(value)
            return dict(by_form)
        named = ((at, words_in(str(at[-1])), value) for at, value in leaves(data) if at)
        return {
            at: value
            for at, words, value in named
            if _NAMES_NO_THING.isdisjoint(words)
            and (words[-1:] == ["id"] or [v.kind for v in values_in(value)] == [ValueKind.ID])
        }

    @cached_property
    def counts_by_tool(self) -> Counter[object]:
        """How many of the task's writes took effect, by tool."""
        work = (call for call in self.calls if call.is_task_write)
        return Counter(call.action for call in self.separate_effects(work))

    @cached_property
    def max_by_tool(self) -> Counter[object]:
        highest = Counter[object]()
        for calls in self.groups:
            highest[calls[0].action] = max(highest[calls[0].action], self.count(calls[0]))
        return highest

    @cached_property
    def groups(self) -> list[list[Call]]:
        """The calls, grouped by tool and identity."""

        def key_of(call: Call) -> object:
            return call.action, self.identity(call), call.facts.identity is not None and call.key

        return list(grouped(self.calls, key_of).values())

    def _candidates(self, call: Call, identity: Identity) -> Iterable[list[Call]]:
        """The groups whose values are a superset or a subset of this identity's."""
        holding, by_rarest = self._indexes
        rarest = min(identity.values, key=lambda v: len(holding.get(v, ())), default=call.action)
        within = (by_rarest.get(key, ()) for key in (call.action, *identity.values))
        return {id(calls): calls for calls in chain(holding.get(rarest, ()), *within)}.values()

    @cached_property
    def _indexes(self) -> tuple[dict[object, list[list[Call]]], dict[object, list[list[Call]]]]:
        holding, by_rarest = (defaultdict[object, list[list[Call]]](list) for _ in range(2))
        for calls in self.groups:
            sent = self.identity(calls[0]).values | self._sources.sent_by(calls[0])
            for key in (calls[0].action, *sent):
                holding[key].append(calls)
        for calls in self.groups:
            values = self.identity(calls[0]).values
            rarest = min(values, key=lambda v: len(holding[v]), default=calls[0].action)
            by_rarest[rarest].append(calls)
        return holding, by_rarest

    def _sourced_part(self, call: Call) -> object:
        identity = self.identity(call)
        return call.action, identity.values - identity.chosen

    @cached_property
    def _by_sourced(self) -> dict[object, list[Call]]:
        return grouped(self.calls, self._sourced_part)


def content_of(call: Call) -> object:
    """A key that is equal for writes that differ only in spacing, case or number format."""
    return call.action, frozenset(Counter(_normal(*field) for field in call.fields).items())


def _normal(name: str, value: Json) -> tuple[str, object]:
    text = " ".join(as_text(value).casefold().split())
    is_a_number = len(text) < 30 and text.replace(",", "").replace(".", "").isdecimal()
    found = values_in(value) if is_a_number else ()
    return name, next(iter(found)) if len(found) == 1 else text


def are_worded_alike(one: Call, other: Call) -> bool:
    """Whether most of the shorter one's free text is in the other's."""
    mine, theirs = (values_in(_free_texts(call)) for call in (one, other))
    return len(mine & theirs) >= ALIKE_SHARE * min(len(mine), len(theirs))


def reports_a_failure(call: Call) -> bool:
    """Whether the write is a note that something went wrong, and not the work itself."""
    return any(map(tells_of_failure, _free_texts(call)[:MAX_TRIED]))


def _free_texts(call: Call) -> Sequence[str]:
    return [value for name, value in call.fields if is_free_text(name, value)]


def _carries_the_same_text(one: Call, other: Call) -> bool:
    texts = _free_texts(one)
    return bool(texts) and all(text in (value for _, value in other.fields) for text in texts)


def _is_named_in_the_arguments(one: Call, other: Call) -> bool:
    """Whether a generic tool is told to do this write, as by `operation: PostRefunds`."""
    names = (value for _, value in other.fields if isinstance(value, str) and " " not in value)
    return any(stem(word) in nouns_of(one)[:1] for name in names for word in words_in(name))


def _does_the_same_work(one: Call, other: Call) -> bool:
    """Whether two tools' names imply the same work, as `pay` and `pay_by_wire` do."""
    verbs = {one.operation.verb, other.operation.verb}
    mine, theirs = nouns_of(one)[:1], nouns_of(other)[:1]
    if not all(verbs):
        return False
    write_a_file = mine == theirs == ["fil"] and verbs <= {"append", "create", "edit", "write"}
    if verbs <= SENDS or write_a_file:
        return True
    is_one_kind = len(verbs) == 1 or verbs <= CREATES or verbs <= {"edit", "set", "update", "put"}
    return is_one_kind and (mine == theirs != [] or (len(verbs) == 1 and not (mine and theirs)))
