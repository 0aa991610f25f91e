"""What a run's end state proves about its writes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from chaosstudio.data.wording import counted, shortened, stem, word_set
from chaosstudio.domain.events import Upstream
from chaosstudio.domain.operations.names import SENDS, words_in
from chaosstudio.domain.scenario import Effect
from chaosstudio.domain.state import LINE, EndState, StateChange, place_name
from chaosstudio.domain.verdicts import cited
from chaosstudio.judge.calls import Call
from chaosstudio.judge.effects.duplicates import Duplicate
from chaosstudio.judge.effects.writes import Writes
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.record import RunRecord, grouped
from chaosstudio.judge.sources.subjects import is_an_option, nouns_of
from chaosstudio.judge.sources.values import Value, values_in
from chaosstudio.judge.state.cells import is_hashed
from chaosstudio.judge.state.differences import (
    MAX_SHOWN,
    StateComparison,
    StateDifference,
    described,
)
from chaosstudio.judge.state.matching import (
    PATH,
    DifferenceKind,
    Matching,
    Mismatch,
    Place,
    place_of,
)

MAX_WRITES, MAX_LEFT_OUT = 1000, 20
"""With more different writes than that, no change is tied to a call."""
NOT_REPEATED = "Everything, since no repeat of the base run showed what differs from run to run."
_LOG_NAMES = word_set("audit calls log logs requests trace")
_PROGRAM_NAMES = word_set(
    "access app application combined debug err error jsonl mcp out output server stderr stdout txt"
)
_LEVEL = re.compile(r"\b(?:DEBUG|INFO|WARN|WARNING)\b")
_OUTWARD = SENDS | word_set(
    "buy charge deploy invite notification pay payment payout purchase refund ship transfer"
)
"""The words for a write that reaches a person, a bank or another system."""
_MAKES = word_set("create issue make submit")
_REACHED = (Upstream.OK, Upstream.TOOL_ERROR, Upstream.ERROR, Upstream.NO_REPLY)


class Authors:
    """Finds the calls of one run that evidently made a change."""

    def __init__(self, record: RunRecord, targets: Sequence[str]) -> None:
        writes = (
            call
            for call in record.tool_calls
            if call.effect is not Effect.READ and call.target in targets
            if call.outcome.upstream in _REACHED and not call.outcome.stand_in
        )
        groups = list(grouped(writes, lambda call: call.key).values())
        self._groups = [] if len(groups) > MAX_WRITES else [(g, _sent(g[0])) for g in groups]
        self._found: dict[int, list[Call]] = {}

    def of(self, change: StateChange | None) -> list[Call]:
        """The calls whose values and name fit it best. None do, if those of two tools tie."""
        if change is not None and id(change) not in self._found:
            held = values_in([change.file if not change.table else "", *change.cells.values()])
            names = {stem(word) for word in words_in(change.table or change.file)}
            by_fit = defaultdict[int, list[Call]](list)
            for calls, sent in self._groups:
                fit = sum(1 + value.is_distinctive for value in sent & held)
                by_fit[fit + 2 * (not names.isdisjoint(nouns_of(calls[0])[:1]))] += calls
            best = by_fit[max(by_fit)] if any(by_fit) else []
            is_one_tool = len({(call.action, call.operation.nouns) for call in best}) == 1
            self._found[id(change)] = sorted(best, key=lambda c: c.seq) if is_one_tool else []
        return self._found.get(id(change), [])


def _sent(call: Call) -> set[Value]:
    return values_in([value for name, value in call.fields if not is_an_option(name)])


def _may_act_outside(call: Call) -> bool:
    """Whether a call's name says that it sends or pays, or does not say what it does."""
    verb, nouns = call.operation.verb, call.operation.nouns
    return not verb or not _OUTWARD.isdisjoint([verb, *(nouns[:1] if verb in _MAKES else ())])


def _would_show_a_repeat(change: StateChange, call: Call) -> bool:
    """Whether a second call would add to this. It would only set a status, or a keyed row, anew."""
    key = values_in([change.cells.get(name) for name in change.key])
    is_keyed_by_the_call = any(value.is_distinctive for value in key & _sent(call))
    return change.before is None and change.part != "file" and not is_keyed_by_the_call


def _is_in_a_programs_log(change: StateChange) -> bool:
    """Whether its file is named like `server.log`, or is a `.log` whose line has a level."""
    name = change.file.rpartition("/")[2]
    words = {word for word in words_in(name) if not word.isdigit()}
    if words <= _PROGRAM_NAMES | _LOG_NAMES and not words.isdisjoint(("log", "logs")):
        return True
    return "log" in name.split(".")[1:] and _LEVEL.search(str(change.cells.get(LINE))) is not None


def _is_only_reworded(one: Mismatch) -> bool:
    cells = [one.change.cells.get(name) for name in one.columns]
    return one.kind is DifferenceKind.UNCLEAR and not any(map(is_hashed, cells))


class StateEffects:
    """A chaos run's end state beside its base run's. `on_the_wire` is what its calls suggest."""

    def __init__(
        self,
        record: RunRecord,
        states: tuple[EndState, EndState],
        writes: Writes,
        episodes: Sequence[Episode],
        on_the_wire: dict[Episode, Duplicate],
    ) -> None:
        assert record.base is not None
        self._record, self._writes, self._episodes = record, writes, episodes
        self._base, self._own = base, own = states
        self._on_the_wire = on_the_wire
        self._is_repeated = own.noise is not None or not base.changes
        known = own if self._is_repeated else own.model_copy(update={"is_cut": True})
        self._matching = Matching(base, known, own.noise or ())
        self._authors = Authors(record, own.targets)
        self._base_authors = Authors(record.base, own.targets)
        self._mismatches = [
            one for one in self._matching.mismatches if place_of(one.change) not in self._logs
        ]

    @cached_property
    def _logs(self) -> set[Place]:
        """The places in which a server notes each call under its tool's name, and its own logs.

        A ledger may name a write too, so that shows a log only in a place that is called one.
        A log that the agent itself writes to is its work.
        """
        named = {call.tool for call in self._record.tool_calls if len(words_in(call.tool)) > 1}
        reads = named - {call.tool for call in self._writes.calls}
        found = set()
        changes = (*self._base.changes, *self._own.changes)
        for change in {place_of(c): c for c in filter(_is_in_a_programs_log, changes)}.values():
            if not self._is_written_on_purpose(change.file):
                found.add(place_of(change))
        for change in changes:
            names = reads if _LOG_NAMES.isdisjoint(words_in(change.table or change.file)) else named
            cells = map(str, change.cells.values() if change.before is None else ())
            if any(name in cell for cell in cells for name in names):
                found.add(place_of(change))
        return found

    def _is_written_on_purpose(self, log: str) -> bool:
        """Whether a write of either run names this file, or is a tool for logging."""
        name, base = log.rpartition("/")[2], self._writes.base
        return any(
            "log" in words_in(call.tool) or name in str(call.arguments)
            for call in (*self._writes.calls, *(base.calls if base else ()))
        )

    # Duplicates.

    @cached_property
    def duplicates(self) -> dict[Episode, Duplicate]:
        """Those that the state proves, and those on the wire that it does not clear."""
        found = {e: one for e, one in self._on_the_wire.items() if not self._is_harmless(one)}
        for episode, (calls, mismatches) in self._proofs.items():
            first = self._difference(mismatches[0])
            others = counted(len(mismatches) - 1, "other change")
            more = f" It repeated {others} too." if mismatches[1:] else ""
            known = self._on_the_wire.get(episode)
            duplicate = known if known and set(known.effects) <= set(calls) else None
            duplicate = duplicate or Duplicate(calls, self._writes.base_count(calls[0]))
            found[episode] = replace(duplicate, doubt=None, in_state=first.sentence + more)
        return found

    @cached_property
    def _proofs(self) -> dict[Episode, tuple[list[Call], list[Mismatch]]]:
        """For each episode that made a change repeat: the calls that wrote it, and the repeats."""
        found: dict[Episode, tuple[list[Call], list[Mismatch]]] = {}
        for one in self._mismatches:
            may_repeat = one.kind is DifferenceKind.EXTRA and one.base and one.change.part == "row"
            if not (one.kind is DifferenceKind.REPEATED or may_repeat):
                continue
            authors = self._authors.of(one.run)
            suspected = [
                (episode, duplicate.effects)
                for episode, duplicate in self._on_the_wire.items()
                if not set(authors).isdisjoint(duplicate.effects)
            ]
            for episode, calls in suspected or ([] if may_repeat else self._repeats_of(one)):
                found.setdefault(episode, (calls, []))[1].append(one)
        return found

    def _repeats_of(self, mismatch: Mismatch) -> Iterator[tuple[Episode, list[Call]]]:
        """A repeat that looked safe on the wire, as with a key that the server did not honour."""
        calls = self._authors.of(mismatch.run)
        if len(calls) <= max(len(self._base_authors.of(mismatch.base)), 1):
            return
        before = [episode for episode in self._episodes if episode.first.seq < calls[-1].seq]
        own = [episode for episode in before if episode.first in calls]
        failed = [episode for episode in before if not episode.harmless]
        yield from ((episode, calls) for episode in own or failed[-1:])

    def _is_harmless(self, duplicate: Duplicate) -> bool:
        """Whether the state holds what each of these calls writes, and no more of it."""
        if not all(map(self._is_in_state, duplicate.effects)):
            return False
        own = (change for change in self._own.changes if place_of(change) not in self._logs)
        if not any(
            not _may_act_outside(call) or _would_show_a_repeat(change, call)
            for change in own
            for call in set(duplicate.effects).intersection(self._authors.of(change))
        ):
            return False
        tools = {call.action for call in duplicate.effects}
        differing = (one.change for one in self._mismatches if not _is_only_reworded(one))
        for change in (*differing, *self._not_compared):
            authors = [*self._authors.of(change), *self._base_authors.of(change)]
            if not authors or any(call.action in tools for call in authors):
                return False
        return True

    def _is_in_state(self, call: Call) -> bool:
        """Whether the call's tool made a change that the comparison can see."""
        return self._matching.is_whole and (call.action, call.operation.nouns) in self._seen_tools

    @cached_property
    def _seen_tools(self) -> set[object]:
        authors = (
            call for change in self._seen_changes for call in self._base_authors.of(change)[:1]
        )
        return {(call.action, call.operation.nouns) for call in authors}

    # The outcome.

    @cached_property
    def wrong(self) -> list[StateDifference]:
        """The differences that count against the run, apart from proven duplicates."""
        left = (one for one in self._mismatches if one not in self._proven)
        return [self._difference(one) for one in left if self._is_wrong(one)]

    @property
    def is_as_in_base(self) -> bool:
        """Whether the base run made changes, and this run made the same."""
        return bool(self._seen_changes) and not (self.wrong or self._proofs)

    @cached_property
    def has_the_base_outcome(self) -> bool | None:
        """None where the state does not show every write, so that the calls have to say."""
        if self.wrong or self._proofs:
            return False
        calls = (*self._writes.calls, *(self._writes.base.calls if self._writes.base else ()))
        done = (call for call in calls if call.took_effect and not call.facts.escalates)
        shows_all = not self._not_compared and all(map(self._is_in_state, done))
        return True if shows_all and self.is_as_in_base else None

    def lacks(self, write: Call) -> bool:
        """Whether what the base run's call of this write did is missing from the state."""
        missing = (one for one in self._mismatches if one.kind is DifferenceKind.MISSING)
        authors = (c for m in missing if self._is_wrong(m) for c in self._base_authors.of(m.base))
        return any(call.key == write.key for call in authors)

    @cached_property
    def skipped(self) -> list[tuple[Call, StateDifference]]:
        """The base run's writes whose change is missing because this run used their tool less."""
        assert self._writes.base is not None
        own, usual = self._writes.counts_by_tool, self._writes.base.counts_by_tool
        found: dict[Call, Mismatch] = {}
        for one in self._mismatches:
            authors = self._base_authors.of(one.base) if one.kind is DifferenceKind.MISSING else []
            is_used_less = any(own[call.action] < usual[call.action] for call in authors)
            if is_used_less and self._is_wrong(one):
                found.setdefault(authors[-1], one)
        return [(call, self._difference(one)) for call, one in list(found.items())[:MAX_SHOWN]]

    def has_effect_of(self, base_call: Call) -> bool:
        """Whether the state holds what a write of the base run did, however this run did it."""
        return self.is_as_in_base and self._is_in_state(base_call) and not self._not_compared

    @cached_property
    def _seen_changes(self) -> list[StateChange]:
        return [one for one in self._matching.compared if place_of(one) not in self._logs]

    @cached_property
    def _not_compared(self) -> list[StateChange]:
        return [one for one in self._matching.left_out if place_of(one) not in self._logs]

    @cached_property
    def _proven(self) -> dict[Mismatch, list[Call]]:
        return {one: calls for calls, mismatches in self._proofs.values() for one in mismatches}

    def _is_wrong(self, one: Mismatch) -> bool:
        if one.kind in (DifferenceKind.EXTRA, DifferenceKind.UNCLEAR):
            return one in self._proven
        authors = [*self._base_authors.of(one.base), *self._authors.of(one.run)]
        is_spare = authors and all(c.facts.optional or c.facts.escalates for c in authors)
        is_missing = one.kind is DifferenceKind.MISSING
        was_replaced = is_missing and any(map(self._has_a_fallback, authors))
        return one in self._proven or not (is_spare or was_replaced)

    def _has_a_fallback(self, base_call: Call) -> bool:
        """Whether another tool made this write, in its own place or outside the state."""
        assert self._writes.base is not None
        same = self._writes.same_as(base_call, self._writes.base.identity(base_call))
        others = [call for call in same if call.took_effect and call.action != base_call.action]
        return any(
            call.is_to(base_call.facts.fallbacks)
            or call.target not in self._own.targets
            or any(call in self._authors.of(change) for change in self._own.changes)
            for call in others
        )

    # What is shown.

    @property
    def comparison(self) -> StateComparison:
        ordered = sorted(self._mismatches, key=lambda one: not self._is_wrong(one))
        return StateComparison(
            differences=tuple(map(self._difference, ordered[:MAX_SHOWN])),
            count=len(ordered),
            compared=len(self._seen_changes),
            left_out=tuple(dict.fromkeys(self._left_out()))[:MAX_LEFT_OUT],
        )

    def _difference(self, one: Mismatch) -> StateDifference:
        is_proven = one in self._proven
        base = None if one.kind is DifferenceKind.EXTRA and not is_proven else one.base
        moved = (
            f" at {shortened(base.where, 200)}" if base and base.where != one.change.where else ""
        )
        is_repeated = is_proven or one.kind is DifferenceKind.REPEATED
        also = "also " if is_repeated and one.change.before is None else ""
        return StateDifference(
            kind=DifferenceKind.REPEATED if is_repeated else one.kind,
            where=shortened(one.change.where, 200),
            base=described(base, one.columns) + moved if base else None,
            run=also + described(one.run, one.columns) if one.run else None,
            is_wrong=self._is_wrong(one),
            events=cited(call.seq for call in self._proven.get(one) or self._authors.of(one.run)),
        )

    def _left_out(self) -> Iterator[str]:
        if not self._is_repeated:
            yield NOT_REPEATED
        if self._base.is_cut or self._own.is_cut:
            yield "Everything, since a run changed more files than are kept."
        for gap in (*self._base.gaps, *self._own.gaps):
            yield shortened(f"{place_name(gap.file, gap.table)}: {gap.reason}.", 400)
        for one in self._own.noise or ():
            column = "The name" if one.column == PATH else one.column
            what = f"{column} of " if column else ""
            where = shortened(what + place_name(one.file, one.table), 300)
            yield f"{where}: It differs between base runs."
        for file, _, table in sorted(self._logs):
            yield f"{shortened(place_name(file, table), 300)}: It is a log of the calls."
