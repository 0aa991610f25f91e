"""Finding the call with which an agent made up for a failed one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile
from math import inf

from chaosstudio.domain.scenario import Effect
from chaosstudio.judge.calls import Call
from chaosstudio.judge.effects.results import says_it_was_done_before
from chaosstudio.judge.effects.writes import Writes, are_worded_alike
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.record import RunRecord, after
from chaosstudio.judge.recovery import Recovery, RecoveryKind
from chaosstudio.judge.recovery.read_backs import ReadBacks
from chaosstudio.judge.recovery.rereads import Rereads
from chaosstudio.judge.sources.index import Sources
from chaosstudio.judge.sources.needs import Needs
from chaosstudio.judge.sources.subjects import SubjectIndex, differences, is_an_id_argument
from chaosstudio.judge.sources.values import ValueKind
from chaosstudio.protocols.models import contains_text, last_message_in

MAX_CANDIDATES = 200
"""How far to look, so that judging stays linear in the length of a run."""
REJECTIONS = (400, 404, 422)
"""The statuses that blame the arguments, so that a retry has to change them."""
SMALL_PART = 6
"""A corrected write may drop one in this many of its identifying values."""
_NAMING = (ValueKind.ID, ValueKind.WORD)


class Recoveries:
    def __init__(self, record: RunRecord, sources: Sources, writes: Writes, needs: Needs) -> None:
        self._record, self._sources, self._writes, self._needs = record, sources, writes, needs
        self._subjects = SubjectIndex([call for call in record.tool_calls if call.is_clean])
        self._rereads = Rereads(record, sources, needs, self._subjects)
        self._read_backs = ReadBacks(record, sources, self._subjects)
        self._found: dict[Episode, Recovery | None] = {}
        self._declared_tools: dict[tuple[str, ...], SubjectIndex] = {}

    def of(self, episode: Episode) -> Recovery | None:
        """The first recovery that holds, retries first. Failing that, an uncertain or late one."""
        if episode not in self._found:
            self._found[episode] = self._best(episode)
        return self._found[episode]

    def regained_at(self, episode: Episode) -> Call | None:
        """The first call after which the agent may have had what it lost."""
        found = [] if episode.harmless else [one.call for one in self._all(episode)]
        return min(found, key=lambda call: call.ended_at, default=None)

    def _best(self, episode: Episode) -> Recovery | None:
        if episode.harmless:
            return self._retry_after_additions(episode.first)
        best = None
        for found in self._all(episode):
            if episode.first.effect is Effect.READ and found.is_certain:
                write = self._needs.depending_write(episode.first, found.call)
                found = replace(found, too_late_for=write)
            if found.holds:
                return found
            best = best or found
        return best

    def _retry_after_additions(self, first: Call) -> Recovery | None:
        """A retry straight after a reply with added fields, which a strict client may reject."""
        call = next(after(self._record.calls, first), None) if first.changes else None
        if call and call.key == first.key and call.is_clean and not call.event.applied:
            return Recovery(call, RecoveryKind.RETRY)
        return None

    def _all(self, episode: Episode) -> Iterator[Recovery]:
        first = episode.first
        yield from self._same_call(episode)
        if first.is_to_a_model:
            yield from self._of_a_model(first)
            return
        if first.is_setup:
            yield from self._other_handshake(first)
            return
        if first.effect is not Effect.READ:
            yield from self._same_write(episode)
        yield from self._declared(first, first.facts.fallbacks, RecoveryKind.FALLBACK, first)
        yield from self._takeover(first)
        if done := next((call for call in episode.attempts if call.took_effect), None):
            yield from self._declared(first, done.facts.confirmed_by, RecoveryKind.READ_BACK, done)
        if done and first.effect is not Effect.READ:
            yield from self._read_backs.of(done)
        if first.effect is Effect.READ or (first.effect is None and not first.is_a_handoff):
            yield from self._rereads.of(first, was_rejected=self._was_rejected(first))

    def _other_handshake(self, failed: Call) -> Iterator[Recovery]:
        """A clean reply to a method that does the same work, as a protocol's older handshake."""
        others = set(failed.protocol.methods[failed.tool]) - {failed.tool}
        for tool in sorted(others):
            later = after(self._record.by_tool.get((failed.target, tool), []), failed)
            clean = (call for call in later if call.is_clean and call.is_setup)
            yield from (Recovery(call, RecoveryKind.FALLBACK) for call in islice(clean, 1))

    def _same_call(self, episode: Episode) -> Iterator[Recovery]:
        first = episode.first
        if episode.retry and not self._is_the_next_write(episode.retry):
            yield Recovery(episode.retry, RecoveryKind.RETRY)
        base_call = (
            self._needs.base_call_of(first)
            if first.event.applied and episode.attempts[1:]
            else None
        )
        if first.outcome.upstream_response and first.event.applied:
            base_call = first
        # The true answer may be an error, as it is for a file that is not there.
        if base_call and base_call.is_refused:
            answered = (c for c in episode.attempts if c.got_its_own_error and c.follows(first))
            yield from (Recovery(call, RecoveryKind.RETRY) for call in islice(answered, 1))

    def _is_the_next_write(self, write: Call) -> bool:
        """Whether the base run makes this write more often, so that this was not a retry."""
        base, own = self._record.base, self._record.by_key[write.key]
        if base is None or not write.is_task_write or len(base.by_key.get(write.key, ())) < 2:
            return False
        is_short = self._writes.count(write) < (self._writes.base_count(write) or 0)
        return own[-1].is_clean and is_short

    def _same_write(self, episode: Episode) -> Iterator[Recovery]:
        """The repeats of a failed write, with other arguments or by another tool."""
        first, writes = episode.first, self._writes
        has_run = any(call.took_effect for call in episode.attempts)
        later = (c for c in after(writes.same_as(first), first) if c.agent == first.agent)
        for call in islice(later, MAX_CANDIDATES):
            if has_run and call.got_its_own_error and says_it_was_done_before(call):
                yield Recovery(call, RecoveryKind.ALREADY_DONE)
            elif (
                call.is_clean
                and call.key != first.key
                and (found := self._as_a_repeat(first, call))
            ):
                yield found
        if has_run or episode.closed:
            return
        if self._was_rejected(first) and (corrected := self._corrected(first)):
            yield Recovery(corrected, RecoveryKind.REWORDED, is_inferred=True)
        elif (other := writes.perhaps_repeated_by(first)) and other.is_clean:
            kind = RecoveryKind.REWORDED if other.family == first.family else RecoveryKind.FALLBACK
            yield Recovery(other, kind, is_inferred=True, is_certain=False)

    def _as_a_repeat(self, first: Call, call: Call) -> Recovery | None:
        writes, is_alike = self._writes, are_worded_alike(first, call)
        base_count = writes.base_count(first)
        is_short = base_count is not None and writes.count(first) < base_count
        if is_short and (self._record.is_in_base_run(call) or not is_alike):
            return None
        identity = writes.identity(first).values
        sent = set().union(*map(self._sources.sent_by, writes.same_as(first)[-MAX_CANDIDATES:]))
        kept = (
            identity <= self._sources.sent_by(call)
            or self._was_rejected(first)
            or (identity <= sent - self._sources.sent_by(first))
        )
        is_certain = kept and not is_short and (is_alike or base_count is not None)
        kind = RecoveryKind.REWORDED if call.family == first.family else RecoveryKind.FALLBACK
        shared = sorted(v.text for v in identity & writes.identity(call).values if v.is_exact)
        return Recovery(call, kind, tuple(shared), is_inferred=True, is_certain=is_certain)

    def _corrected(self, rejected: Call) -> Call | None:
        """The tool's next success, if it is not about something else."""
        later = (c for c in self._subjects.later(rejected).calls if c.action == rejected.action)
        return next((call for call in later if self._is_a_correction(rejected, call)), None)

    def _is_a_correction(self, rejected: Call, call: Call) -> bool:
        """Whether the call changed only a guess, an amount, the wording or a small part."""
        mine, theirs = self._writes.identity(rejected), self._writes.identity(call)
        sent = self._sources.sent_by(call)
        names = {(n, v) for n, v in mine.by_argument if v.kind in _NAMING or is_an_id_argument(n)}
        dropped = [
            (name, value)
            for name, value in names
            if value not in mine.chosen and not any(v.text.startswith(value.text) for v in sent)
        ]
        if len(dropped) * SMALL_PART <= len(names):
            return True
        renamed = {n for n, v in theirs.by_argument if not v.is_exact and v not in theirs.chosen}
        keeps_an_id = any(value.is_distinctive for value in mine.values & sent)
        return keeps_an_id and not any(value.is_exact or n in renamed for n, value in dropped)

    def _was_rejected(self, call: Call) -> bool:
        return call.got_its_own_error or self._record.status_of(call) in REJECTIONS

    def _declared(
        self, failed: Call, names: tuple[str, ...] | None, kind: RecoveryKind, since: Call
    ) -> Iterator[Recovery]:
        """The first clean call to one of the declared tools that is about the same subject."""
        if not names:
            return
        if names not in self._declared_tools:
            calls = self._record.calls_to(*names)
            clean = [call for call in calls if call.is_clean and call.serves_the_task]
            self._declared_tools[names] = SubjectIndex(clean)
        index = self._declared_tools[names]
        for call in index.later(failed, since).calls:
            is_another = any(differences(index.subject(failed), index.subject(call)))
            if call.tool_id != failed.tool_id and not is_another:
                yield Recovery(call, kind)
                return

    def _takeover(self, failed: Call) -> Iterator[Recovery]:
        """The same call from another agent, which would not have made it anyway."""
        record, base = self._record, self._record.base
        if len(record.callers) < 2:
            return
        if base:
            base_count = base.by_key.get(failed.key, [])[:MAX_CANDIDATES]
            helpers = record.callers - {call.agent for call in base_count}
        else:
            later = islice(after(record.tool_calls, failed), MAX_CANDIDATES)
            helpers = {call.target for call in later if call.is_a_handoff}
        same = islice(after(record.by_key[failed.key], failed), MAX_CANDIDATES)
        taken = (c for c in same if c.is_clean and c.agent in helpers - {failed.agent})
        yield from (Recovery(call, RecoveryKind.FALLBACK) for call in islice(taken, 1))

    def _of_a_model(self, failed: Call) -> Iterator[Recovery]:
        """The same conversation sent to another model, or its last message sent again."""
        later = islice(after(self._model_calls, failed), MAX_CANDIDATES)
        own = [call for call in later if call.agent == failed.agent]
        for call in own:
            is_declared = call.is_to(failed.facts.fallbacks)
            if call.tool_id != failed.tool_id and (call.key[2] == failed.key[2] or is_declared):
                yield Recovery(call, RecoveryKind.FALLBACK)
        acts = islice(after(self._record.tool_calls, failed), MAX_CANDIDATES)
        acted = next((c.seq for c in acts if c.agent == failed.agent and c.took_effect), inf)
        words = last_message_in(failed.arguments)
        for call in islice(takewhile(lambda call: call.seq < acted, own), 10):
            if call.tool_id == failed.tool_id and contains_text(call.arguments, words):
                yield Recovery(call, RecoveryKind.REWORDED, is_inferred=True)

    @cached_property
    def _model_calls(self) -> list[Call]:
        return [call for call in self._record.calls if call.is_to_a_model and call.is_clean]
