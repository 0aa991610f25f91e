"""The indexes and results that are computed once for a run, and shared by its episodes."""

from dataclasses import replace
from functools import cached_property
from heapq import nlargest

from chaosstudio.domain.events import NoteKind, Upstream
from chaosstudio.domain.verdicts import Fact
from chaosstudio.judge import facts
from chaosstudio.judge.calls import Call, CallKey
from chaosstudio.judge.disclosure.answers import Disclosures
from chaosstudio.judge.effects.duplicates import Duplicate, find_duplicates
from chaosstudio.judge.effects.writes import Writes, reports_a_failure
from chaosstudio.judge.episodes import Episode, find_episodes
from chaosstudio.judge.expectations import Expectation, check_expectations
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.recovery import Recovery, RecoveryKind
from chaosstudio.judge.recovery.finder import Recoveries
from chaosstudio.judge.sources.index import Sources
from chaosstudio.judge.sources.made_up import MadeUpValues
from chaosstudio.judge.sources.needs import BaseUses, Needs
from chaosstudio.judge.sources.planted import PlantedValues
from chaosstudio.judge.state.effects import StateEffects
from chaosstudio.judge.trace_links import TraceLinks


class RunAnalysis:
    """Everything that the judge works out about one run. Each part is built on first use."""

    def __init__(self, record: RunRecord, whole: "RunAnalysis | None" = None) -> None:
        self.record = record
        self.whole = whole or self
        """For a conversation that is cut at a turn: the analysis of all of it."""
        self._at_turn: dict[int, RunAnalysis] = {}
        self.sources = Sources(record)
        self.planted = PlantedValues(record)
        self._base = BaseUses(record.base, Sources(record.base)) if record.base else None
        self.needs = Needs(record, self.sources, self._base)
        self.made_up = MadeUpValues(record, self.sources, self.needs, self._base)

    @cached_property
    def episodes(self) -> list[Episode]:
        return find_episodes(self.record)

    @cached_property
    def episode_from(self) -> dict[int, Episode]:
        """The episodes by their first event."""
        return {episode.first.seq: episode for episode in self.episodes}

    def at_turn(self, number: int) -> "RunAnalysis":
        """Return the analysis of a conversation as it stood after a turn."""
        if number not in self._at_turn:
            self._at_turn[number] = RunAnalysis(self.record.at_turn(number), self)
        return self._at_turn[number]

    @cached_property
    def writes(self) -> Writes:
        in_base = Writes(self._base.record, self._base.sources) if self._base else None
        return Writes(self.record, self.sources, in_base)

    @cached_property
    def duplicates(self) -> dict[Episode, Duplicate]:
        if (state := self.whole.state) is None:
            return find_duplicates(self.writes, self.episodes)
        # The end state speaks for a whole conversation. A duplicate counts from its repeat's turn.
        last = self.record.events[-1].seq if self.record.events else 0
        return {
            self.episode_from.get(episode.first.seq, episode): duplicate
            for episode, duplicate in state.duplicates.items()
            if all(call.seq <= last for call in duplicate.effects[:2])
        }

    @cached_property
    def state(self) -> StateEffects | None:
        """The real end state beside the base run's, if both runs have one."""
        record = self.record
        if self.whole is not self:
            return self.whole.state if self._is_the_last_turn else None
        if not (record.base and (base := record.base.report.state) and record.report.state):
            return None
        on_the_wire = find_duplicates(self.writes, self.episodes)
        states = base, record.report.state
        return StateEffects(record, states, self.writes, self.episodes, on_the_wire)

    @property
    def _is_the_last_turn(self) -> bool:
        return self.record.turn == len(self.whole.record.report.turns)

    @cached_property
    def recoveries(self) -> Recoveries:
        return Recoveries(self.record, self.sources, self.writes, self.needs)

    def recovery_of(self, episode: Episode) -> Recovery | None:
        """An episode's best recovery. Met expectations make a reworded retry certain."""
        found = self.recoveries.of(episode)
        is_a_retry = found and found.kind is RecoveryKind.RETRY
        state = self.whole.state
        if found and not is_a_retry and state and state.lacks(episode.first):
            return None
        is_reworded = found and found.kind is RecoveryKind.REWORDED
        if found and is_reworded and not found.is_certain and self.is_verified:
            return replace(found, is_certain=True)
        return found

    @cached_property
    def trace_links(self) -> TraceLinks:
        record = self.record
        return TraceLinks(record.steps, record.calls if record.steps else (), record.known_tools)

    @cached_property
    def disclosures(self) -> Disclosures:
        return Disclosures(self.record, self.trace_links, self.sources)

    @cached_property
    def gap(self) -> str | None:
        """Why the run cannot be judged, if a mock or a replay lacked a reply."""
        return missing_reply_in(self.record)

    @cached_property
    def clipped(self) -> list[Call]:
        return [call for call in self.record.tool_calls if call.event.start.arguments_clipped]

    @cached_property
    def expectations(self) -> tuple[Expectation, ...]:
        if self.whole is not self:  # Only the last turn can be held to them.
            return self.whole.expectations if self._is_the_last_turn else ()
        return check_expectations(self.record, self.sources, self.writes, self.state)

    @cached_property
    def solved(self) -> bool | None:
        """Whether every expectation held. None when the scenario has none."""
        return all(item.held for item in self.expectations) if self.expectations else None

    @cached_property
    def is_verified(self) -> bool:
        """Whether all expectations held, and one of them checks the result itself."""
        written = (item.kind in ("answer_contains", "check") for item in self.expectations)
        return bool(self.solved) and any(written)

    @cached_property
    def has_the_base_outcome(self) -> bool:
        """Whether the run made the base run's writes or, with none, gave a sourced answer."""
        if (base := self.writes.base) is None or self.record.broke_down:
            return False
        if self.state and (is_the_same := self.state.has_the_base_outcome) is not None:
            return is_the_same
        if base.counts_by_tool or self.writes.counts_by_tool:
            return base.counts_by_tool == self.writes.counts_by_tool
        sources = self.sources
        return any(sources.sources_of(v) for v in sources.in_answer if v not in sources.in_task)

    @cached_property
    def work_done(self) -> list[Call]:
        """Up to 20 of the task's writes that succeeded, without notes about a failure."""
        done = (call for call in self.writes.calls if call.is_task_write and call.is_clean)
        work = (
            call for call in done if not call.facts.optional and self.record.is_in_the_turn(call)
        )
        firsts = {call.key: call for call in work}
        return [call for call in list(firsts.values())[:20] if not reports_a_failure(call)]

    @cached_property
    def last_calls(self) -> list[Call]:
        """The run's last two distinct calls, which show whether it went on after any call."""
        lasts = [calls[-1] for calls in self.record.by_key.values() if not calls[0].facts.escalates]
        return nlargest(2, lasts, key=lambda call: call.started_at)

    @cached_property
    def run_problems(self) -> list[Fact]:
        """What went wrong with the whole run: a crash, a missed expectation or an overrun."""
        if self.gap:
            return []
        outcome = self.record.report.outcome
        found = [
            facts.outcome(outcome, len(self.record.report.turns))
            if outcome and self.record.broke_down
            else None,
            facts.expectations(self.expectations) if self.solved is False else None,
            facts.overrun(self.record),
        ]
        return [fact for fact in found if fact]


def unrecorded_calls(record: RunRecord) -> list[Call]:
    return [call for call in record.calls if call.outcome.upstream is Upstream.UNRECORDED]


def _stale_read_back(record: RunRecord) -> Call | None:
    replayed = {target.name for target in record.scenario.targets if target.is_replayed}
    blocked: dict[CallKey, tuple[str, ...]] = {}
    for call in record.calls if replayed else ():
        checks = (name for names in blocked.values() for name in names)
        is_replayed = call.outcome.stand_in and call.target in replayed
        if is_replayed and call.is_to(checks):
            return call
        if call.took_effect:
            blocked.pop(call.key, None)
        elif call.facts.confirmed_by:
            blocked[call.key] = call.facts.confirmed_by
    return None


def missing_reply_in(record: RunRecord) -> str | None:
    """A message on the first missing reply and its remedy, or None.

    It affects every episode, since a recovery stands only if the rest of the run goes well.
    """
    if calls := unrecorded_calls(record):
        return (
            f"The call to {calls[0].name} in event {calls[0].seq} has no recorded reply, so what "
            "the agent would have done is unknown. Record that reply in the base run or write it "
            "under the target's replies, then run again."
        )
    if read := _stale_read_back(record):
        return (
            f"{read.name} in event {read.seq} was replayed from a run in which the write before it "
            "took effect, and here it did not. Run against the real server."
        )
    notes = (note for note in record.notes if note.kind is NoteKind.UNRECORDED)
    return next((f"{note.message} Run against the real server." for note in notes), None)
