"""What a fault kept from the agent, what the task needed of that, and what took its place.

The lost reply is the true one if the call was forwarded, and else the base run's reply to the call
about the same thing. Its needed values are those that the base run went on to use, and that the
agent did not have already. A number or date of the base run that has no source was derived, and
depends on the earlier replies that hold values of its kind.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import inf
from typing import NamedTuple

from chaosstudio.domain.scenario import Effect
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord, after, grouped
from chaosstudio.judge.sources.caches import FEW_VALUES, MAX_VALUES, Cache
from chaosstudio.judge.sources.index import Sources
from chaosstudio.judge.sources.subjects import all_values, differences, subject_of
from chaosstudio.judge.sources.values import Mention, Value, ValueKind, mentions_in

Slot = tuple[object, str]
"""A place where a value is used: an argument of a writing tool, or the answer."""
ANSWER: Slot = (None, "")
MAX_BASE_CALLS, MAX_TRIED = 200, 20

Form = tuple[str, bool]
"""A value's form, and whether it is incidental. A value can replace only one of its own form."""


class BaseUse(NamedTuple):
    slot: Slot
    mention: Mention
    at: float


class BaseUses:
    """Where the base run wrote or stated each number, date and id."""

    def __init__(self, base: RunRecord, sources: Sources) -> None:
        self.record, self.sources, self.writes = base, sources, writes_in(base)

    @cached_property
    def all(self) -> list[BaseUse]:
        written = [
            BaseUse((call.action, name), mention, call.started_at)
            for call in self.writes
            for name, given in call.fields
            for mention in mentions_in(given)
        ]
        said = [BaseUse(ANSWER, mention, inf) for mention in mentions_in(self.record.all_said)]
        return [use for use in (*written, *said) if use.mention.value.is_exact]

    @cached_property
    def by_value(self) -> dict[Value, dict[Slot, Mention]]:
        found = defaultdict[Value, dict[Slot, Mention]](dict)
        for slot, mention, _ in self.all:
            found[mention.value].setdefault(slot, mention)
        return found

    @cached_property
    def derived(self) -> list[BaseUse]:
        """The uses of a number or date that had no source, and so was computed."""
        return [
            use
            for use in self.all
            if use.mention.value.kind in (ValueKind.NUMBER, ValueKind.DATE)
            and not use.mention.is_incidental
            if (since := self.sources.known_since(use.mention.value)) == inf or since > use.at
        ]

    @cached_property
    def last_derived_at(self) -> dict[str, float]:
        """When a derived value of each form was last used."""
        return {use.mention.value.form: use.at for use in self.derived}

    @cached_property
    def last_write_at(self) -> dict[object, float]:
        """When each action last wrote."""
        return {call.action: call.started_at for call in self.writes}

    @cached_property
    def empty_slots(self) -> set[Slot]:
        return {(c.action, name) for c in self.writes for name, v in c.fields if v in (None, "")}


def writes_in(record: RunRecord) -> list[Call]:
    """The calls that write or may write, without escalations."""
    return [c for c in record.tool_calls if c.effect is not Effect.READ and not c.facts.escalates]


def form_of(mention: Mention) -> Form:
    return mention.value.form, mention.is_incidental


@dataclass(frozen=True)
class LostReply:
    """What a fault kept from the agent in one reply."""

    base_call: Call | None = None
    """The base run's call about the same thing."""
    whole: frozenset[Value] = frozenset()
    """The values of the lost reply, apart from those that the call itself sent."""
    lost: dict[Value, str] = field(default_factory=dict)
    """The values that did not arrive, and that the agent did not have already."""
    needed: frozenset[Value] = frozenset()
    derived: frozenset[str] = frozenset()
    """The forms of the values that the base run may have worked out from the lost ones."""


class Needs:
    def __init__(self, record: RunRecord, sources: Sources, base: BaseUses | None) -> None:
        self._record, self._sources, self._base = record, sources, base
        self._writes = writes_in(record)
        self._losses = Cache[Call, LostReply](MAX_VALUES, FEW_VALUES)

    def loss_of(self, failed: Call) -> LostReply:
        return self._losses.get(failed, self._loss, lambda loss: len(loss.whole))

    def _loss(self, failed: Call) -> LostReply:
        base, sources, base_call = self._base, self._sources, self.base_call_of(failed)
        in_base = (
            base.sources.in_true_reply(base_call)
            if base and base_call and base_call.is_clean
            else {}
        )
        true = sources.in_true_reply(failed) if failed.took_effect else in_base
        arrived = sources.given_by(failed) if not failed.lost else {}
        if failed.has_text_appended and base_call:  # What went unused may have gone unread.
            unused = self._unused_of(failed, base_call)
            arrived = {value: text for value, text in arrived.items() if value not in unused}
        had = sources.sent_by(failed)
        lost = {
            value: spelling
            for value, spelling in true.items()
            if value not in arrived and value not in had and not sources.was_known(value, failed)
        }
        whole = frozenset(true.keys() - had)
        if base_call is None or base is None:
            return LostReply(base_call, whole, lost)
        is_used_after = base.sources.is_used_after
        needed = frozenset(v for v in lost if v in in_base and is_used_after(v, base_call))
        # What differs from run to run, such as a new id, is needed as the base run's was.
        varying = (v for v in in_base.keys() - true.keys() if is_used_after(v, base_call))
        inputs = (v for v in lost if base.last_derived_at.get(v.form, -inf) >= base_call.ended_at)
        derived = frozenset(v.form for v in (*varying, *inputs) if v.is_exact)
        return LostReply(base_call, whole, lost, needed, derived)

    def base_call_of(self, call: Call) -> Call | None:
        """The matching call of the base run: the same call, or the closest on the same subject."""
        if (base := self._record.base) is None:
            return None
        if same := base.by_key.get(call.key):
            nth = min(self._nth[call], len(same) - 1)
            return same[nth] if same[nth].is_clean else same[-1]
        subject = subject_of(call)
        overlaps = {
            other: len(all_values(subject) & all_values(theirs))
            for other in self._base_calls_not_made.get(call.action, [])[:MAX_BASE_CALLS]
            if not any(differences(subject, theirs := subject_of(other)))
        }
        return max(overlaps, key=overlaps.__getitem__, default=None)

    @cached_property
    def _nth(self) -> dict[Call, int]:
        """For each call, how many clean replies the same call had got before."""
        found = {}
        for calls in self._record.by_key.values():
            clean = 0
            for call in calls:
                found[call], clean = clean, clean + call.is_clean
        return found

    @cached_property
    def _base_calls_not_made(self) -> dict[object, list[Call]]:
        made, base = self._record.by_key, self._record.base
        calls = (c for c in base.tool_calls if c.is_clean) if base else ()
        unmade = (c for c in calls if not any(one.is_clean for one in made.get(c.key, ())[-1:]))
        return grouped(unmade, lambda call: call.action)

    def uses_of(self, failed: Call) -> dict[tuple[Slot, Form], str]:
        """Where the base run used values that depend on the lost reply, with an example each."""
        loss, uses = self.loss_of(failed), dict[tuple[Slot, Form], str]()
        in_base = self._base.by_value if self._base else {}
        needed = loss.needed | self._unused(failed)
        for value in sorted(value for value in needed if value.is_exact):
            for slot, mention in in_base.get(value, {}).items():
                if slot != ANSWER or value not in self._sources.in_answer:
                    uses.setdefault((slot, form_of(mention)), mention.spelling)
        for form in sorted(loss.derived):
            for slot, spelling in self._slots_by_form.get(form, {}).items():
                uses.setdefault((slot, (form, False)), spelling)
        return uses

    def depending_write(self, failed: Call, recovery: Call) -> Call | None:
        """A write that went ahead without the read, though in the base run it waited for it."""
        loss, sources = self.loss_of(failed), self._sources
        if loss.base_call is None or self._base is None:
            return None
        subject = all_values(subject_of(failed))
        users = {action for (action, _), _ in self.uses_of(failed)}
        is_a_check = not any(v.is_exact for v in loss.needed) and not loss.derived and subject
        for write in islice(after(self._writes, failed), MAX_TRIED):
            if write.follows(recovery):
                return None
            sent = sources.sent_by(write)
            waited = self._base.last_write_at.get(write.action, -inf) >= loss.base_call.ended_at
            used = (value for value in loss.needed & sent if value.is_distinctive)
            guessed = any(not sources.was_known(value, write) for value in used)
            is_about_it = subject <= sent and (write.action in users or is_a_check)
            if write.took_effect and waited and (guessed or is_about_it):
                return write
        return None

    def was_needed(self, failed: Call) -> bool:
        """Whether the base run used something from the reply that this run lacked or ignored."""
        loss = self.loss_of(failed)
        return bool(loss.needed or not self.has_every_derived_value(loss) or self._unused(failed))

    def lacks_an_exact_value(self, failed: Call) -> bool:
        """Whether a number, date or id of the lost reply was needed."""
        return any(value.is_exact for value in self.loss_of(failed).needed)

    def _unused(self, failed: Call) -> set[Value]:
        """The intact values of a damaged reply that the base run used, and this run did not."""
        return self._unused_of(failed, self.loss_of(failed).base_call)

    def _unused_of(self, failed: Call, base_call: Call | None) -> set[Value]:
        sources = self._sources
        if base_call is None or self._base is None:
            return set()
        return {
            value
            for value in sources.new_values_in(failed, since=failed)
            if value.is_exact and self._base.sources.is_used_after(value, base_call)
            if not sources.is_used_after(value, failed)
        }

    def has_every_derived_value(self, loss: LostReply) -> bool:
        """Whether this run reproduced the values that the base run computed from the reply."""
        return all(form not in self._forms_not_reproduced for form in loss.derived)

    @cached_property
    def _slots_by_form(self) -> dict[str, dict[Slot, str]]:
        """Where the base run has a derived value, or an id, that this run does not have."""
        slots = defaultdict[str, dict[Slot, str]](dict)
        if (base := self._base) is not None:
            ids = (use for use in base.all if use.mention.value.kind is ValueKind.ID)
            for slot, mention, _ in (*base.derived, *ids):
                if slot != ANSWER or mention.value not in self._sources.in_answer:
                    slots[mention.value.form].setdefault(slot, mention.spelling)
        return slots

    @cached_property
    def _forms_not_reproduced(self) -> set[str]:
        here = set(self._sources.in_answer).union(*map(self._sources.sent_by, self._writes))
        derived = (use.mention.value for use in self._base.derived) if self._base else ()
        return {value.form for value in derived if value not in here}
