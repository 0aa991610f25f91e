"""Finding the later reads that made up for a lost one, where the scenario declares no fallback."""

from collections.abc import Collection, Iterator, Set

from chaosstudio.data.jsondata import canonical
from chaosstudio.domain.scenario import Effect
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.recovery import Recovery, RecoveryKind
from chaosstudio.judge.sources.index import Sources
from chaosstudio.judge.sources.needs import LostReply, Needs
from chaosstudio.judge.sources.subjects import SubjectIndex, all_values, differences, nouns_of
from chaosstudio.judge.sources.values import SHARE_OF_WORDS, Value

MAX_SHOWN, MAX_SOURCES = 3, 50


class Rereads:
    def __init__(
        self, record: RunRecord, sources: Sources, needs: Needs, subjects: SubjectIndex
    ) -> None:
        self._record, self._sources, self._needs, self._subjects = record, sources, needs, subjects

    def of(self, failed: Call, *, was_rejected: bool) -> Iterator[Recovery]:
        nearby, is_complete = self._subjects.later(failed)
        reads = [c for c in nearby if c.agent == failed.agent and c.effect is not Effect.WRITE]
        if not nearby:
            return
        loss = self._needs.loss_of(failed)
        others = [c for c in reads if c.key != failed.key and c not in self._record.tainted_calls]
        for call in others:
            if call.action == failed.action and failed.facts.identity is None:
                yield from self._by_the_same_tool(failed, call, loss, was_rejected=was_rejected)
        if found := self._with_all_needed(failed, loss):
            yield found
        for call in others:
            if shared := self._repeating(failed, call, loss):
                yield self._found(failed, call, shared)
        for call in others:
            if call.action != failed.action:
                yield from self._by_another_tool(failed, call, loss)
        if not is_complete and others:
            yield Recovery(others[-1], RecoveryKind.FALLBACK, is_inferred=True, is_certain=False)

    def _by_the_same_tool(
        self, failed: Call, call: Call, loss: LostReply, *, was_rejected: bool
    ) -> Iterator[Recovery]:
        if loss.base_call and self._record.is_in_base_run(call) and call.key != loss.base_call.key:
            return  # The base run asks both, so they are two questions.
        mine, theirs = (all_values(self._subjects.subject(one)) for one in (failed, call))
        used = self._used_new_values(failed, call)
        if mine == theirs and self._differ_only_in_form(failed, call):
            yield self._found(failed, call, used)
        elif self._is_about_the_same(failed, call):
            is_specific = bool(mine or self._sources.given_by(call))
            is_corrected = was_rejected and mine <= theirs and not loss.base_call and is_specific
            if (
                is_corrected
                or self._serves(used, loss)
                or self._gives_the_lost_reply(failed, call, loss)
            ):
                yield self._found(failed, call, used)
            elif not loss.needed and not loss.derived and self._sources.given_by(call):
                yield self._found(failed, call, used, is_certain=False)
        elif was_rejected and used and not any(map(self._sources.has_a_source, mine - theirs)):
            yield self._found(failed, call, used, is_certain=False)

    def _differ_only_in_form(self, failed: Call, call: Call) -> bool:
        """Whether no argument of one call names something other than the other's does."""
        subject = self._subjects.subject
        return not any(differences(subject(failed), subject(call)))

    def _by_another_tool(self, failed: Call, call: Call, loss: LostReply) -> Iterator[Recovery]:
        if not self._is_about_the_same(failed, call):
            return
        mine, theirs = nouns_of(failed), nouns_of(call)
        is_the_same_kind = mine[:1] == theirs[:1] != []
        is_named = bool(self._subjects.subject(call) and self._subjects.subject(failed))
        if self._record.is_in_base_run(call) or not (is_named or set(mine) & set(theirs)):
            return
        used = self._used_new_values(failed, call)
        if self._gives_the_lost_reply(failed, call, loss) and (is_named or is_the_same_kind):
            yield self._found(failed, call, used)
        elif loss.base_call is None and used:
            is_distinctive = len(used) > 1 or used[0].is_distinctive
            yield self._found(failed, call, used, is_certain=is_the_same_kind and is_distinctive)
        elif brought := [v for v in used if v in loss.lost and v.is_distinctive]:
            # What the base run worked out from the reply, this run worked out from another.
            is_whole = bool(loss.derived) and self._needs.has_every_derived_value(loss)
            lacks = any(v.is_exact and not self._sources.has_a_source(v) for v in loss.needed)
            yield self._found(failed, call, brought, is_certain=is_whole and not lacks)
        elif loss.derived and self._needs.has_every_derived_value(loss):
            inputs = [
                v for v in self._sources.given_by(call) if v in loss.lost and v.is_distinctive
            ]
            if inputs:
                yield self._found(failed, call, inputs)

    def _repeating(self, failed: Call, call: Call, loss: LostReply) -> list[Value]:
        """The values that show a reply to repeat the lost one, even if none of them is new."""
        given = self._sources.given_by(call).keys() - self._sources.sent_by(call)
        shared = sorted(loss.whole & given, key=lambda value: (not value.is_distinctive, value))
        if not self._is_about_the_same(failed, call) or not shared:
            return []
        if loss.whole <= given:
            return shared if len(shared) > 1 or shared[0].is_distinctive else []
        is_extra = self._record.base is not None and loss.base_call is None
        return shared if is_extra and shared[0].is_distinctive else []

    def _is_about_the_same(self, failed: Call, call: Call) -> bool:
        """Whether their arguments overlap, or one has none, and neither names something else."""
        one, other = self._subjects.subject(failed), self._subjects.subject(call)
        mine, theirs = all_values(one), all_values(other)
        if any(differences(one, other)) or (mine and theirs and mine.isdisjoint(theirs)):
            return False
        task = self._sources.in_task.keys()
        return not ((mine - theirs) & task and (theirs - mine) & task and len(mine & theirs) < 2)

    def _gives_the_lost_reply(self, failed: Call, call: Call, loss: LostReply) -> bool:
        record, base_call = self._record, loss.base_call
        lost = record.data(failed) if failed.took_effect else None
        if lost is None and record.base and base_call and base_call.is_clean:
            lost = record.base.data(base_call)
        return lost is not None and canonical(lost) == canonical(record.data(call))

    def _serves(self, used: Collection[Value], loss: LostReply) -> bool:
        """Whether the new values that were used are of the kind that was needed."""
        forms = {value.form for value in loss.needed if value.is_exact} | loss.derived
        return any(value.form in forms for value in used) if forms else bool(used)

    def _with_all_needed(self, failed: Call, loss: LostReply) -> Recovery | None:
        """The reply with which the last of the needed values arrived, from whichever tool."""
        exact = {value for value in loss.needed if value.is_exact}
        if loss.derived or not exact:
            exact = {value for value in loss.lost if value.is_exact}
        has_exact_needs = bool(loss.derived) or any(value.is_exact for value in loss.needed)
        words = set() if has_exact_needs else loss.needed or (set() if exact else loss.lost.keys())
        suppliers = {value: self._source_of(value, failed, exact) for value in (*exact, *words)}
        brought = {value: call for value, call in suppliers.items() if call}
        if not brought or not exact <= brought.keys():
            return None
        if len(brought) - len(exact) < SHARE_OF_WORDS * len(words):
            return None
        last = max(brought.values(), key=lambda call: (call.ended_at, call.seq))
        needed_first = sorted(brought, key=lambda value: (value not in loss.needed, value))
        return self._found(failed, last, [v for v in needed_first if brought[v] is last])

    def _source_of(self, value: Value, failed: Call, wanted: Set[Value]) -> Call | None:
        """A later call that gave the value. For a common value, it must share the subject."""
        for call in self._sources.sources_after(value, failed, MAX_SOURCES):
            if not (call.is_clean and call.follows(failed) and call.agent == failed.agent):
                continue
            if call.effect is Effect.WRITE and self._record.base is None:
                continue  # It went ahead without the read, and nothing shows that it could.
            subject, theirs = self._subjects.subject(failed), self._subjects.subject(call)
            if call.action == failed.action and any(differences(subject, theirs)):
                is_in_base_run = self._record.is_in_base_run(call) or self._record.base is None
                if is_in_base_run or not value.is_distinctive:
                    continue
            given = self._sources.given_by(call).keys()
            is_on_subject = not all_values(subject).isdisjoint(given | all_values(theirs))
            has_other_value = any(other.is_distinctive and other in given for other in wanted)
            if value.is_distinctive or has_other_value or is_on_subject or not subject:
                return call
        return None

    def _used_new_values(self, failed: Call, call: Call) -> list[Value]:
        new_values = self._sources.new_values_in(call, since=failed)
        used = (value for value in new_values if self._sources.is_used_after(value, call))
        return sorted(used, key=lambda v: (not v.is_distinctive, not v.is_exact, v))

    def _found(
        self, failed: Call, call: Call, values: list[Value], *, is_certain: bool = True
    ) -> Recovery:
        kind = RecoveryKind.REWORDED if call.family == failed.family else RecoveryKind.FALLBACK
        spelt = tuple(self._sources.given_by(call)[value] for value in values[:MAX_SHOWN])
        return Recovery(call, kind, spelt, is_inferred=True, is_certain=is_certain)
