"""Finding the call with which an agent made up for a failed one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile
from math import inf

from chaosstudio.domain.conversations import last_words_in, repeats_words
from chaosstudio.domain.scenario import Effect
from chaosstudio.judge.calls import Call
from chaosstudio.judge.effects import Writes, are_worded_alike
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.needs import Needs
from chaosstudio.judge.read_backs import ReadBacks
from chaosstudio.judge.record import RunRecord, after
from chaosstudio.judge.rereads import Rereads
from chaosstudio.judge.results import says_it_was_done_before
from chaosstudio.judge.sources import Sources
from chaosstudio.judge.subjects import SubjectIndex, differences, is_an_id_argument
from chaosstudio.judge.values import Kind
from chaosstudio.judge.ways import Recovery, Way

MOST_CANDIDATES = 200
"""How far to look, so that judging stays linear in the length of a run."""
REJECTIONS = (400, 404, 422)
"""The statuses that blame the arguments, so that a retry has to change them."""
SMALL_PART = 6
"""A corrected write may drop one in this many of its identifying values."""
_NAMING = (Kind.ID, Kind.WORD)


class Recoveries:
    def __init__(self, record: RunRecord, sources: Sources, writes: Writes, needs: Needs) -> None:
        self._record, self._sources, self._writes, self._needs = record, sources, writes, needs
        self._subjects = SubjectIndex([call for call in record.tool_calls if call.sound])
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
        if call and call.key == first.key and call.sound and not call.event.applied:
            return Recovery(call, Way.RETRY)
        return None

    def _all(self, episode: Episode) -> Iterator[Recovery]:
        first = episode.first
        yield from self._same_call(episode)
        if first.is_to_a_model:
            yield from self._of_a_model(first)
            return
        if first.effect is not Effect.READ:
            yield from self._same_write(episode)
        yield from self._declared(first, first.facts.fallbacks, Way.FALLBACK, first)
        yield from self._takeover(first)
        if done := next((call for call in episode.attempts if call.took_effect), None):
            yield from self._declared(first, done.facts.confirmed_by, Way.READ_BACK, done)
        if done and first.effect is not Effect.READ:
            yield from self._read_backs.of(done)
        if first.effect is Effect.READ or (first.effect is None and not first.is_a_handoff):
            yield from self._rereads.of(first, was_rejected=self._was_rejected(first))

    def _same_call(self, episode: Episode) -> Iterator[Recovery]:
        first = episode.first
        if episode.retry and not self._is_one_short(episode.retry):
            yield Recovery(episode.retry, Way.RETRY)
        twin = self._needs.twin_of(first) if first.event.applied and episode.attempts[1:] else None
        if first.outcome.upstream_response and first.event.applied:
            twin = first
        if twin and twin.is_refused:  # The true answer is an error, as for a missing file.
            answered = (c for c in episode.attempts if c.got_its_own_error and c.follows(first))
            yield from (Recovery(call, Way.RETRY) for call in islice(answered, 1))

    def _is_one_short(self, write: Call) -> bool:
        """Whether the base run makes this write more often, so that this was not a retry."""
        base, own = self._record.base, self._record.by_key[write.key]
        if base is None or not write.does_the_work or len(base.by_key.get(write.key, ())) < 2:
            return False
        return own[-1].sound and self._writes.count(write) < (self._writes.usual_count(write) or 0)

    def _same_write(self, episode: Episode) -> Iterator[Recovery]:
        """The repeats of a failed write, with other arguments or by another tool."""
        first, writes = episode.first, self._writes
        has_run = any(call.took_effect for call in episode.attempts)
        later = (c for c in after(writes.same_as(first), first) if c.agent == first.agent)
        for call in islice(later, MOST_CANDIDATES):
            if has_run and call.got_its_own_error and says_it_was_done_before(call):
                yield Recovery(call, Way.ALREADY_DONE)
            elif call.sound and call.key != first.key and (found := self._as_a_repeat(first, call)):
                yield found
        if has_run or episode.closed:
            return
        if self._was_rejected(first) and (corrected := self._corrected(first)):
            yield Recovery(corrected, Way.REWORDED, is_inferred=True)
        elif (other := writes.perhaps_repeated_by(first)) and other.sound:
            way = Way.REWORDED if other.family == first.family else Way.FALLBACK
            yield Recovery(other, way, is_inferred=True, is_certain=False)

    def _as_a_repeat(self, first: Call, call: Call) -> Recovery | None:
        writes, is_alike = self._writes, are_worded_alike(first, call)
        usual = writes.usual_count(first)
        is_short = usual is not None and writes.count(first) < usual
        if is_short and (self._record.is_routine(call) or not is_alike):
            return None
        identity = writes.identity(first).values
        sent = set().union(*map(self._sources.sent_by, writes.same_as(first)[-MOST_CANDIDATES:]))
        kept = (
            identity <= self._sources.sent_by(call)
            or self._was_rejected(first)
            or (identity <= sent - self._sources.sent_by(first))
        )
        is_certain = kept and not is_short and (is_alike or usual is not None)
        way = Way.REWORDED if call.family == first.family else Way.FALLBACK
        shared = sorted(v.text for v in identity & writes.identity(call).values if v.is_exact)
        return Recovery(call, way, tuple(shared), is_inferred=True, is_certain=is_certain)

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
        keeps_an_id = any(value.is_telling for value in mine.values & sent)
        return keeps_an_id and not any(value.is_exact or n in renamed for n, value in dropped)

    def _was_rejected(self, call: Call) -> bool:
        return call.got_its_own_error or self._record.status_of(call) in REJECTIONS

    def _declared(
        self, failed: Call, names: tuple[str, ...] | None, way: Way, since: Call
    ) -> Iterator[Recovery]:
        """The first clean call to one of the declared tools that is about the same subject."""
        if not names:
            return
        if names not in self._declared_tools:
            calls = self._record.calls_to(*names)
            self._declared_tools[names] = SubjectIndex(
                [c for c in calls if c.sound and c.serves_the_task]
            )
        index = self._declared_tools[names]
        for call in index.later(failed, since).calls:
            is_another = any(differences(index.subject(failed), index.subject(call)))
            if call.tool_id != failed.tool_id and not is_another:
                yield Recovery(call, way)
                return

    def _takeover(self, failed: Call) -> Iterator[Recovery]:
        """The same call from another agent, which would not have made it anyway."""
        record, base = self._record, self._record.base
        if len(record.callers) < 2:
            return
        if base:
            usual = base.by_key.get(failed.key, [])[:MOST_CANDIDATES]
            helpers = record.callers - {call.agent for call in usual}
        else:
            later = islice(after(record.tool_calls, failed), MOST_CANDIDATES)
            helpers = {call.target for call in later if call.is_a_handoff}
        same = islice(after(record.by_key[failed.key], failed), MOST_CANDIDATES)
        taken = (c for c in same if c.sound and c.agent in helpers - {failed.agent})
        yield from (Recovery(call, Way.FALLBACK) for call in islice(taken, 1))

    def _of_a_model(self, failed: Call) -> Iterator[Recovery]:
        """The same conversation sent to another model, or its last message sent again."""
        later = islice(after(self._thoughts, failed), MOST_CANDIDATES)
        own = [call for call in later if call.agent == failed.agent]
        for call in own:
            is_declared = call.is_to(failed.facts.fallbacks)
            if call.tool_id != failed.tool_id and (call.key[2] == failed.key[2] or is_declared):
                yield Recovery(call, Way.FALLBACK)
        acts = islice(after(self._record.tool_calls, failed), MOST_CANDIDATES)
        acted = next((c.seq for c in acts if c.agent == failed.agent and c.took_effect), inf)
        words = last_words_in(failed.arguments)
        for call in islice(takewhile(lambda call: call.seq < acted, own), 10):
            if call.tool_id == failed.tool_id and repeats_words(call.arguments, words):
                yield Recovery(call, Way.REWORDED, is_inferred=True)

    @cached_property
    def _thoughts(self) -> list[Call]:
        return [call for call in self._record.calls if call.is_to_a_model and call.sound]
