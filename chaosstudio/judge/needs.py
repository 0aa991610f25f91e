"""What a fault kept from the agent, what the task needed of that, and what took its place.

The lost reply is the true one if the call was forwarded, and else the base run's reply to the call
about the same thing. Its needed values are those that the base run went on to use, and that the
agent did not have already. A number or date of the base run that has no source was derived, and
depends on the earlier replies that hold values of its kind.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import inf

from chaosstudio.core.jsondata import Json, as_text, dump_json
from chaosstudio.core.scenario import Effect
from chaosstudio.judge.calls import Call
from chaosstudio.judge.disclosure.statements import tells_of_failure
from chaosstudio.judge.record import RunRecord, after, grouped
from chaosstudio.judge.sources import Sources
from chaosstudio.judge.subjects import (
    all_values,
    differences,
    subject_of,
)
from chaosstudio.judge.values import Kind, Mention, Value, mentions_in, readings_of

MOST_TWINS, MOST_TRIED = 200, 20
ANSWER = (None, "")
EMPTY = "empty"
"""The form of a null or an empty text, which can take the place of any value."""

Slot = tuple[object, str]
"""A place where a value is used: an argument of a writing tool, or the answer."""
Form = tuple[str, bool]


@dataclass(frozen=True)
class Loss:
    twin: Call | None = None
    """The base run's call about the same thing."""
    lost: dict[Value, str] = field(default_factory=dict)
    """The values that did not arrive, and that the agent did not have already."""
    needed: frozenset[Value] = frozenset()
    derived: frozenset[str] = frozenset()
    """The forms of the values that the base run may have worked out from the lost ones."""

    def spelt(self, values: Sequence[Value]) -> list[str]:
        return [self.lost.get(value, value.text) for value in values]


@dataclass(frozen=True)
class MadeUp:
    """A value with no source."""

    spelling: str
    call: Call | None = None
    """The write that carried it. None for the answer."""
    argument: str = ""
    usual: str | None = None
    """What the base run had in its place."""


class Needs:
    def __init__(self, record: RunRecord, sources: Sources, base_sources: Sources | None) -> None:
        self._record, self._sources, self._base_sources = record, sources, base_sources
        self._losses: dict[Call, Loss] = {}

    def loss_of(self, failed: Call) -> Loss:
        if failed not in self._losses:
            self._losses[failed] = self._loss(failed)
        return self._losses[failed]

    def _loss(self, failed: Call) -> Loss:
        record, sources, twin = self._record, self._sources, self.twin_of(failed)
        usual = readings_of(record.base.data(twin)) if record.base and twin and twin.sound else {}
        true = readings_of(record.data(failed)) if failed.took_effect else usual
        arrived = sources.given_by(failed) if not failed.lost else {}
        had = sources.sent_by(failed)
        lost = {
            value: spelling
            for value, spelling in true.items()
            if value not in arrived and value not in had and not sources.was_known(value, failed)
        }
        if twin is None or (base := self._base_sources) is None:
            return Loss(twin, lost)
        needed = frozenset(v for v in lost if v in usual and base.is_used_after(v, twin))
        # What differs from run to run, such as a new id, is needed as the base run's was.
        used = (v for v in usual.keys() - true.keys() if v.is_exact and base.is_used_after(v, twin))
        kinds = {v.form for v in used} | {
            v.form for v in lost if v.is_exact and self._derives(v, twin)
        }
        return Loss(twin, lost, needed, frozenset(kinds))

    def _derives(self, value: Value, twin: Call) -> bool:
        return self._last_derived.get(value.form, -inf) >= twin.ended_at

    def twin_of(self, call: Call) -> Call | None:
        """The base run's same call, or else the one about the same thing that is closest to it."""
        if (base := self._record.base) is None:
            return None
        if same := base.by_key.get(call.key):
            nth = min(self._nth[call], len(same) - 1)
            return same[nth] if same[nth].sound else same[-1]
        subject = subject_of(call)
        overlaps = {
            other: len(all_values(subject) & all_values(theirs))
            for other in self._base_calls_not_made.get(call.action, [])[:MOST_TWINS]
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
                found[call], clean = clean, clean + call.sound
        return found

    @cached_property
    def _base_calls_not_made(self) -> dict[object, list[Call]]:
        made, base = self._record.by_key, self._record.base
        calls = (c for c in base.tool_calls if c.sound) if base else ()
        unmade = (c for c in calls if not any(one.sound for one in made.get(c.key, ())[-1:]))
        return grouped(unmade, lambda call: call.action)

    def written_in_place(self, failed: Call, until: Call | None) -> MadeUp | None:
        """A write, made before the recovery, that put a made-up value where a needed one belongs."""
        loss, found = self.loss_of(failed), list[MadeUp]()
        if self._record.base is None:
            keys = {(None, form): None for form in self._destroyed_forms(failed)}
        else:
            keys = self._uses_of(loss)
        for (slot, form), usual in keys.items():
            for made_up in self._made_up_writes(slot, form, failed, until):
                found.append(MadeUp(made_up.spelling, made_up.call, made_up.argument, usual))
        return min(found, key=lambda one: one.call.seq if one.call else 0, default=None)

    def stated_in_place(self, failed: Call) -> MadeUp | None:
        """A made-up value in the answer, where the base run's gave a needed or derived one."""
        if self._record.base is None:
            forms = self._destroyed_forms(failed)
            return next(
                (MadeUp(said) for form in forms if (said := self._unsourced_said.get(form))), None
            )
        for (slot, form), usual in self._uses_of(self.loss_of(failed)).items():
            if slot == ANSWER and (said := self._unsourced_said.get(form)):
                return MadeUp(said, usual=usual)
        return None

    def unsourced_after(self, failed: Call) -> MadeUp | None:
        """A number from nowhere in a later write. With no lost reply to go by, it proves nothing."""
        return next(self._made_up_writes(None, (Kind.NUMBER, False), failed, None), None)

    def _destroyed_forms(self, failed: Call) -> list[Form]:
        """With no base run: whether damage destroyed a number that no other reply has given."""
        lost = self.loss_of(failed).lost if failed.damage else ()
        numbers = [value for value in lost if value.kind is Kind.NUMBER]
        is_unknown = numbers and any(self._sources.known_since(v) == inf for v in numbers)
        return [(Kind.NUMBER, False)] if is_unknown else []

    def _uses_of(self, loss: Loss) -> dict[tuple[Slot | None, Form], str | None]:
        """Where the base run used the exact values that depend on the lost reply, with one each."""
        uses: dict[tuple[Slot | None, Form], str | None] = {}
        for value in sorted(value for value in loss.needed if value.is_exact):
            for slot, mention in self._base_uses.get(value, {}).items():
                is_given = slot == ANSWER and value in self._sources.in_answer
                if not is_given:
                    uses.setdefault((slot, _form_of(mention)), mention.spelling)
        for form in sorted(loss.derived):
            for slot, spelling in self._slots_by_form.get(form, {}).items():
                uses.setdefault((slot, (form, False)), spelling)
        return uses

    def depending_write(self, failed: Call, recovery: Call) -> Call | None:
        """A write that went ahead without the read, though in the base run it waited for it."""
        loss, sources = self.loss_of(failed), self._sources
        if loss.twin is None:
            return None
        subject = all_values(subject_of(failed))
        users = {slot[0] for slot, _ in self._uses_of(loss) if slot}
        is_a_check = not any(v.is_exact for v in loss.needed) and not loss.derived and subject
        for write in islice(after(self._writes, failed), MOST_TRIED):
            if write.follows(recovery) or write is recovery:
                return None
            sent = sources.sent_by(write)
            waited = self._last_base_write.get(write.action, -inf) >= loss.twin.ended_at
            guessed = any(
                v.is_telling and not sources.was_known(v, write) for v in loss.needed & sent
            )
            is_about_it = subject <= sent and (write.action in users or is_a_check)
            if write.took_effect and waited and (guessed or is_about_it):
                return write
        return None

    def has_every_derived_value(self, loss: Loss) -> bool:
        """Whether this run wrote and said what the base run had worked out from such a reply."""
        return all(form not in self._forms_not_reproduced for form in loss.derived)

    def _made_up_writes(
        self, slot: Slot | None, form: Form, failed: Call, until: Call | None
    ) -> Iterator[MadeUp]:
        for key in ((slot, form), (slot, (EMPTY, False))):
            calls, found = self._unsourced_writes.get(key, ([], {}))
            later = (call for call in after(calls, failed) if call.key != failed.key)
            call = next(later, None)
            if call and not (until and (call is until or call.follows(until))):
                yield found[call]

    @cached_property
    def _unsourced_writes(self) -> dict[object, tuple[list[Call], dict[Call, MadeUp]]]:
        """By slot and form. Those that the base run has no tool for stand in each of its slots."""
        index = defaultdict[object, dict[Call, MadeUp]](dict)
        for call in self._writes:
            is_usual = self._record.base is None or call.action in self._last_base_write
            for name, given in call.fields:
                slots = [(call.action, name)] if is_usual else self._slots_not_filled
                for form, spelling in self._unsourced_in(call, name, given):
                    is_plain = not isinstance(given, str) or len(given.split()) == 1
                    for slot in [*slots, *([None] if is_plain and given != "" else [])]:
                        index[slot, form].setdefault(call, MadeUp(spelling, call, name))
        return {key: (list(found), found) for key, found in index.items()}

    def _unsourced_in(self, call: Call, name: str, given: Json) -> Iterator[tuple[Form, str]]:
        if given is None or given == "":
            if (call.action, name) not in self._base_empty:
                yield (EMPTY, False), dump_json(given)
            return
        unsourced = [
            mention
            for mention in mentions_in(given)
            if mention.value.is_exact
            and not self._sources.could_be_known(mention.value, call.started_at)
            and not any(slot[0] == call.action for slot in self._base_uses.get(mention.value, ()))
        ]
        if unsourced and not tells_of_failure(as_text(given)):
            yield from ((_form_of(mention), mention.spelling) for mention in unsourced)

    @cached_property
    def _unsourced_said(self) -> dict[Form, str]:
        """The first value of each form in the answer that has no source, and is not the base run's."""
        usual = self._base_sources.in_answer if self._base_sources else {}
        found: dict[Form, str] = {}
        for mention in mentions_in(self._record.all_said):
            value = mention.value
            if value.is_exact and value not in usual and not self._sources.could_be_known(value):
                found.setdefault(_form_of(mention), mention.spelling)
        return found

    @cached_property
    def _writes(self) -> list[Call]:
        return _writes_in(self._record)

    @cached_property
    def _base_writes(self) -> list[Call]:
        return _writes_in(self._record.base) if self._record.base else []

    @cached_property
    def _last_base_write(self) -> dict[object, float]:
        return {call.action: call.started_at for call in self._base_writes}

    @cached_property
    def _base_empty(self) -> set[Slot]:
        return {(c.action, n) for c in self._base_writes for n, v in c.fields if v in (None, "")}

    @cached_property
    def _slots_not_filled(self) -> list[Slot]:
        """Those of the base run's writing tools that this run did not use."""
        used = {call.action for call in self._writes if call.took_effect}
        calls = (call for call in self._base_writes if call.action not in used)
        return list(dict.fromkeys((c.action, name) for c in calls for name, _ in c.fields))[
            :MOST_TRIED
        ]

    @cached_property
    def _base_mentions(self) -> list[tuple[Slot, Mention, float]]:
        """Each exact value that the base run wrote or said, with where and when."""
        found = [
            ((call.action, name), mention, call.started_at)
            for call in self._base_writes
            for name, given in call.fields
            for mention in mentions_in(given)
        ]
        said = self._record.base.all_said if self._record.base else ""
        everywhere = [*found, *((ANSWER, mention, inf) for mention in mentions_in(said))]
        return [(slot, one, at) for slot, one, at in everywhere if one.value.is_exact]

    @cached_property
    def _base_uses(self) -> dict[Value, dict[Slot, Mention]]:
        uses = defaultdict[Value, dict[Slot, Mention]](dict)
        for slot, mention, _ in self._base_mentions:
            uses[mention.value].setdefault(slot, mention)
        return uses

    @cached_property
    def _derived(self) -> list[tuple[Slot, Mention, float]]:
        """Times and ids are left out: those with no source are the clock's or the agent's own."""
        base = self._base_sources
        return [
            (slot, mention, at)
            for slot, mention, at in self._base_mentions
            if mention.value.kind in (Kind.NUMBER, Kind.DATE) and not mention.is_incidental
            if base and base.known_since(mention.value) > min(at, 1e18)
        ]

    @cached_property
    def _last_derived(self) -> dict[str, float]:
        return {mention.value.form: at for _, mention, at in self._derived}

    @cached_property
    def _slots_by_form(self) -> dict[str, dict[Slot, str]]:
        """Where the base run has a derived value, or an id, that this run does not have."""
        slots = defaultdict[str, dict[Slot, str]](dict)
        ids = [use for use in self._base_mentions if use[1].value.kind is Kind.ID]
        for slot, mention, _ in [*self._derived, *ids]:
            if slot != ANSWER or mention.value not in self._sources.in_answer:
                slots[mention.value.form].setdefault(slot, mention.spelling)
        return slots

    @cached_property
    def _forms_not_reproduced(self) -> set[str]:
        here = self._sources.in_answer.keys() | {
            value for call in self._writes for value in self._sources.sent_by(call)
        }
        return {mention.value.form for _, mention, _ in self._derived if mention.value not in here}


def _writes_in(record: RunRecord) -> list[Call]:
    return [c for c in record.tool_calls if c.effect is not Effect.READ and not c.facts.escalates]


def _form_of(mention: Mention) -> Form:
    return mention.value.form, mention.is_incidental
