"""The reads that showed a write to have taken effect, after its reply was lost."""

from collections.abc import Iterator
from itertools import islice

from chaosstudio.data.jsondata import canonical, dump_json
from chaosstudio.data.wording import stem, word_set
from chaosstudio.domain.events import Upstream
from chaosstudio.domain.operations import Repeat
from chaosstudio.domain.scenario import Effect
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord, after
from chaosstudio.judge.recovery import Recovery, RecoveryKind
from chaosstudio.judge.sources.index import Sources
from chaosstudio.judge.sources.subjects import SubjectIndex, all_values, differences, nouns_of
from chaosstudio.judge.sources.values import ValueKind, possible_values_in

MAX_SHOWN, MAX_TRIED = 3, 30
_POLLS = ("GetTask", "SubscribeToTask")
_REMOVES = word_set("clear delete drop remove rm rmdir unassign")
_PLAIN_VERBS = word_set(
    """add append apply change commit copy create edit grant insert invite log make modify patch
    post put record replace save send set share store submit update upload upsert write"""
)
"""The verbs of writes that a read shows by their content. A refund, say, shows by its name."""
_PARTICIPLES = {"pay": "paid", "buy": "bought", "send": "sent"}


class ReadBacks:
    def __init__(self, record: RunRecord, sources: Sources, subjects: SubjectIndex) -> None:
        self._record, self._sources, self._subjects = record, sources, subjects

    def of(self, write: Call) -> Iterator[Recovery]:
        """The later reads that showed this write, which is known to have taken effect."""
        if write.is_a_handoff:
            yield from self._fetched_result(write)
            return
        refused = islice(after(self._record.tool_calls, write), MAX_TRIED)
        nearby = {*self._subjects.later(write).calls, *(c for c in refused if c.got_its_own_error)}
        for read in sorted(nearby, key=lambda call: call.seq):
            is_a_check = read.effect is not Effect.WRITE and read.action != write.action
            if is_a_check and (shown := self._shown(write, read)) is not None:
                values = tuple(shown[:MAX_SHOWN])
                yield Recovery(read, RecoveryKind.READ_BACK, values, is_inferred=True)

    def _shown(self, write: Call, read: Call) -> list[str] | None:
        """The values by which the reply shows the write. None if it does not."""
        sources, verb = self._sources, write.operation.verb
        sent, asked = sources.sent_by(write), sources.sent_by(read)
        one, other = self._subjects.subject(write), self._subjects.subject(read)
        is_aimed = not asked.isdisjoint(all_values(one)) and not any(differences(one, other))
        results = (stem(f"{verb}{ending}") for ending in ("", "ings", "ments"))
        is_related = not {*nouns_of(write), *results}.isdisjoint(nouns_of(read))
        if not read.is_clean:
            is_gone = verb in _REMOVES and read.outcome.upstream is Upstream.TOOL_ERROR
            return [] if is_gone and is_aimed else None
        before, given = self._same_read_before(read, write), sources.given_by(read)
        if before is not None:
            if canonical(self._record.data(before)) == canonical(self._record.data(read)):
                return None
            given = {v: text for v, text in given.items() if v not in sources.given_by(before)}
        created = {
            v for v in possible_values_in(self._record.data(write)) if v.kind is ValueKind.ID
        } - sent
        shown = [v for v in given if v in created and not sources.was_known(v, write)]
        shown += sorted((v for v in given if v in sent - asked), key=lambda v: not v.is_distinctive)
        spelt = [given[value] for value in shown]
        if (shown and shown[0] in created) or (before and (is_aimed or is_related or shown)):
            return spelt
        if verb in _REMOVES:
            return spelt if is_aimed or is_related else None
        is_named = is_related or self._mentions_verb(verb, read)
        if verb in _PLAIN_VERBS or not verb or write.operation.repeat is Repeat.REPLACES:
            is_whole = all(v in given for v in sent - asked if v.is_distinctive) and len(shown) > 1
            return spelt if shown and (is_aimed or is_related or is_whole or not asked) else None
        return spelt if is_named and (is_aimed or shown) else None

    def _mentions_verb(self, verb: str, read: Call) -> bool:
        text = dump_json(self._record.data(read)).lower()
        return bool(verb) and (stem(verb) in text or _PARTICIPLES.get(verb, "\0") in text)

    def _same_read_before(self, read: Call, write: Call) -> Call | None:
        same = self._record.by_key[read.key]
        earlier = (c for c in same[:MAX_TRIED] if c.is_clean and c.ended_at <= write.started_at)
        return max(earlier, key=lambda call: call.seq, default=None)

    def _fetched_result(self, handoff: Call) -> Iterator[Recovery]:
        """A later poll that fetched the result of the task that the hand-off began."""
        reply = handoff.outcome.upstream_response
        for call in islice(after(self._record.tool_calls, handoff), 30 * MAX_TRIED):
            is_poll = call.target == handoff.target and call.tool in _POLLS and call.is_clean
            task_id = dump_json(call.arguments.get("id", "?"))
            is_same_task = reply and is_poll and task_id in reply.text
            if is_same_task and call.agent == handoff.agent and self._record.data(call):
                yield Recovery(call, RecoveryKind.READ_BACK)
                return
