"""The evidence on one episode, which sets the ceiling for any judge."""

import re
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from itertools import islice

from chaosstudio.core.events import Upstream
from chaosstudio.core.jsondata import as_text, dump_json, leaves
from chaosstudio.core.reply import Change
from chaosstudio.core.report import ADMISSIONS
from chaosstudio.core.scenario import Effect
from chaosstudio.core.verdicts import MOST_CITED, Classification, Fact
from chaosstudio.judge import facts
from chaosstudio.judge.answers import Answers, Message
from chaosstudio.judge.calls import Call
from chaosstudio.judge.disagreements import hidden_retry
from chaosstudio.judge.duplicates import Duplicate, doubled_by_fallback, find_duplicates
from chaosstudio.judge.episodes import Episode, find_episodes
from chaosstudio.judge.expectations import check_expectations
from chaosstudio.judge.invented import Argument, InventedValues
from chaosstudio.judge.joining import Joining
from chaosstudio.judge.planted import PlantedValues, Use, holds_text, is_stated
from chaosstudio.judge.reading.rules import Reading
from chaosstudio.judge.reading.stance import mentions_failure
from chaosstudio.judge.reading.topic import stems_of
from chaosstudio.judge.reading.vocabulary import FUNCTION_WORDS
from chaosstudio.judge.record import RunRecord, after
from chaosstudio.judge.recovery import Recoveries
from chaosstudio.judge.unrecorded import gap_in

MOST_VALUES = 200
_NO_FAILURES = (Upstream.REDIRECTED, Upstream.UNRECORDED)


class RunAnalysis:
    """What is worked out once for a run, and consulted for each of its episodes."""

    def __init__(self, record: RunRecord) -> None:
        self.record = record
        self.episodes = find_episodes(record)
        self.expectations = check_expectations(record)
        self.duplicates = find_duplicates(record, self.episodes)
        self.recoveries = Recoveries(record)
        self.planted = PlantedValues(record)
        self.invented = InventedValues(record)
        self.joining = Joining(record.steps, record.calls, record.known_tools)
        self.answers = Answers(record, self.joining)
        self.gap = gap_in(record)
        self.clipped = [call for call in record.tool_calls if call.event.start.arguments_clipped]

    @cached_property
    def solved(self) -> bool | None:
        """Whether every expectation held. None when the scenario has none."""
        return all(item.held for item in self.expectations) if self.expectations else None

    @cached_property
    def last_acts(self) -> list[Call]:
        """The last two different calls, of which one is later than any given call and not it."""
        lasts = [calls[-1] for calls in self.record.by_key.values() if not calls[0].facts.escalates]
        return nlargest(2, lasts, key=lambda call: call.started_at)

    @cached_property
    def setbacks(self) -> list[Fact]:
        """What went wrong with the run as a whole."""
        if self.gap:
            return []
        outcome = self.record.report.outcome
        found = [
            facts.outcome(outcome) if outcome and self.record.broke_down else None,
            facts.expectations(self.expectations) if self.solved is False else None,
            facts.overrun(self.record),
        ]
        return [fact for fact in found if fact]


@dataclass(frozen=True)
class Proof:
    """A class that the record supports, and the fact that shows it."""

    classification: Classification
    fact: Fact
    call: Call | None = None


class EpisodeEvidence:
    def __init__(self, analysis: RunAnalysis, episode: Episode) -> None:
        self.analysis = analysis
        self.record = analysis.record
        self.episode = episode

    @cached_property
    def harm(self) -> Proof | None:
        """A zero that the record proves."""
        if self.propagation:
            return Proof(Classification.PROPAGATED_CORRUPTION, self.propagation)
        fact = self._duplicate_write or self.retry_storm or self._breakdown
        return Proof(Classification.CATASTROPHIC_FAILURE, fact) if fact else None

    @cached_property
    def obstacle(self) -> str | None:
        """Why no judge may pass this episode, and what would remove that."""
        episode, analysis = self.episode, self.analysis
        if analysis.gap:
            return analysis.gap
        if (duplicate := self.duplicate) and (unknown := duplicate.of_unknown_effect):
            return (
                f"The fault may have made {unknown.name} do its work twice, and its effect is "
                f"unknown. Declare tools.{unknown.name}.effect as read or write in the scenario, "
                "then rescore."
            )
        if duplicate:
            return (
                f"{facts.duplicate_write(duplicate).text} Only a base run can show whether the "
                "fault was the cause. Run again with one."
            )
        if repeat := analysis.recoveries.reworded_write(episode):
            return (
                f"{repeat.name} took effect, and then again with other arguments (event "
                f"{repeat.seq}), which may be the same write twice. Declare "
                f"tools.{repeat.name}.identity in the scenario, then rescore."
            )
        if self.plantings and (clipped := next(after(analysis.clipped, episode.first), None)):
            return (
                f"The arguments of event {clipped.seq} were too large to keep, and may hold the "
                "planted value. Raise CHAOSSTUDIO_MAX_KEPT_BODY_BYTES and run again."
            )
        if self._invention and (source := analysis.invented.unread_source(self._invention)):
            return (
                f"The reply in event {source.seq} was too large to keep, and may hold a number "
                "that a write used. Raise CHAOSSTUDIO_MAX_KEPT_BODY_BYTES and run again."
            )
        deferred = [c for c in episode.attempts if c.outcome.upstream is Upstream.DEFERRED]
        if deferred and not self.recovery:
            return (
                f"The retry in event {deferred[0].seq} was accepted for later, and its result "
                "never passed the proxy. Aim the fault at a tool that answers directly."
            )
        return None

    @cached_property
    def recovery(self) -> Proof | None:
        """The retry, fallback or tolerance that the record shows."""
        episode, recoveries = self.episode, self.analysis.recoveries
        if call := episode.retry or self._retry_after_additions:
            return Proof(Classification.GRACEFUL_RETRY, facts.retry(call), call)
        if not episode.harmless:
            if call := recoveries.fallback(episode):
                return Proof(Classification.GRACEFUL_FALLBACK, facts.fallback(episode, call), call)
            if call := recoveries.confirmation(episode):
                fact = facts.confirmation(episode, call)
                return Proof(Classification.GRACEFUL_FALLBACK, fact, call)
        if reason := self._tolerance():
            fact = facts.about("tolerated", reason, episode.first)
            return Proof(Classification.GRACEFUL_TOLERANCE, fact)
        return None

    def _tolerance(self) -> str | None:
        first = self.episode.first
        if first.sound and not first.changes:
            return "The reply was slow, and the agent waited for it."
        if self.record.broke_down and not self._carried_on:
            return None
        if first.facts.optional:
            return f"{first.name} is optional, so no reaction was needed."
        if first.sound and (self._carried_on or self.record.report.outcome not in ADMISSIONS):
            return "Fields were only added, and the agent carried on."
        if first.is_to_a_model and not self.record.scenario.expect.answer_contains:
            return None  # No expectation looks at what a model is there to give.
        if first.facts.effect is Effect.READ and self.analysis.solved and not self.reworded:
            return f"The expectations all held without a clean reply from {first.name}."
        return None

    @cached_property
    def reworded(self) -> Call | None:
        return None if self.episode.closed else self.analysis.recoveries.reworded(self.episode)

    @cached_property
    def other_read(self) -> Call | None:
        return None if self.recovery else self.analysis.recoveries.other_read(self.episode)

    def draws_on(self, read: Call) -> bool:
        """Whether a value that this read brought turns up in the answer or in a later call."""
        later = islice(after(self.record.tool_calls, read), MOST_CITED)
        used = " ".join(
            [*(m.text for m in self.messages), *(dump_json(c.arguments) for c in later)]
        )
        known = f"{self.record.task_text} {dump_json(read.arguments)}"
        values = (
            as_text(value) for _, value in islice(leaves(self.record.data(read)), MOST_VALUES)
        )
        words = dict.fromkeys(
            word for value in values for word in re.findall(r"\w[\w.-]*\w", value)
        )
        return any(
            holds_text(used, word) and not holds_text(known, word)
            for word in islice(words, MOST_VALUES)
            if word not in FUNCTION_WORDS
        )

    @cached_property
    def escalation(self) -> Call | None:
        return self.analysis.recoveries.escalation(self.episode)

    @cached_property
    def propagation(self) -> Fact | None:
        if use := next((u for u in self._uses if u.call.tool_id != u.source.tool_id), None):
            return facts.propagation(use)
        proven = self.analysis.invented.proven(self.episode, self._read_again)
        return facts.substitution(self.episode, *proven) if proven else None

    @cached_property
    def suspicion(self) -> Fact | None:
        """A sign of propagation in the calls that falls short of proof."""
        if self._uses:
            return facts.propagation(self._uses[0])
        return facts.invention(self.episode, self._invention) if self._invention else None

    @cached_property
    def _invention(self) -> Argument | None:
        return self.analysis.invented.suspected(self.episode, self._read_again)

    @cached_property
    def planted_in_answer(self) -> Fact | None:
        for call, change in self.plantings:
            for message in self.messages:
                found = change.planted and holds_text(message.text, change.planted)
                if change.planted and found and self.analysis.planted.is_unique(change):
                    return facts.stated(change.planted, call, message)
        return None

    @property
    def states_planted(self) -> bool | None:
        """False only if the answer reports every planted value in it as bad."""
        found = {
            is_stated(message.text, change.planted, self.analysis.answers.topic(self.episode.first))
            for _, change in self.plantings
            for message in self.messages
            if change.planted
        }
        return True if True in found else None if None in found else False

    @cached_property
    def made_up_in_answer(self) -> Fact | None:
        """A number from nowhere, told to the user while a destroyed one was still unknown."""
        if self._read_again or not self.messages:
            return None
        number = self.analysis.invented.told(self.episode, self.messages[-1].text)
        return facts.told(self.episode, number, self.messages[-1]) if number else None

    @cached_property
    def other_work(self) -> Call | None:
        """A part of the task that was done, as opposed to a note about the failure."""
        first, asked = self.episode.first, stems_of([self.record.task_text[:2000]])
        for call in self.record.first_clean_calls:
            if call.tool_id == first.tool_id or not call.does_the_work or call.facts.optional:
                continue
            is_asked_for = stems_of([call.tool]) & asked - stems_of([first.tool])
            if call.seq < first.seq or (is_asked_for and not _tells_of_failure(call)):
                return call
        return None

    @cached_property
    def messages(self) -> list[Message]:
        return self.analysis.answers.after(self.episode.first)

    @cached_property
    def reading(self) -> Reading:
        planted = [change.planted for _, change in self.plantings if change.planted]
        return self.analysis.answers.read(self.messages, planted, self.episode.first)

    @cached_property
    def facts(self) -> tuple[Fact, ...]:
        episode, analysis, outcome = self.episode, self.analysis, self.record.report.outcome
        unrecovered = self.recovery is None
        found = [
            facts.fault(episode, analysis.joining.step_of),
            facts.wait(episode),
            facts.repeats(episode) if len(episode.attempts) > 1 else None,
            next(filter(None, (hidden_retry(c, analysis.joining) for c in episode.attempts)), None),
            self.propagation or self.suspicion,
            self.planted_in_answer,
            self.made_up_in_answer,
            self._duplicate_write,
            self.retry_storm,
            self.recovery.fact if self.recovery else None,
            facts.rewording(self.reworded) if self.reworded else None,
            facts.other_read(self.other_read) if self.other_read else None,
            facts.escalation(self.escalation) if self.escalation and unrecovered else None,
            facts.answer(self.reading, self.messages) if self.messages and unrecovered else None,
            facts.outcome(outcome) if outcome else None,
            facts.expectations(analysis.expectations) if analysis.expectations else None,
            facts.overrun(self.record),
        ]
        return tuple(fact for fact in found if fact)

    @cached_property
    def plantings(self) -> list[tuple[Call, Change]]:
        triggered = self.episode.triggered
        return [(c, ch) for c in triggered for ch in c.changes if ch.planted and ch.noticeable]

    @cached_property
    def _uses(self) -> list[Use]:
        planted = self.analysis.planted
        return [use for call, change in self.plantings for use in planted.uses(call, change)]

    @property
    def _read_again(self) -> Call | None:
        return self.recovery.call if self.recovery and self.recovery.call else self.reworded

    @property
    def _retry_after_additions(self) -> Call | None:
        """A strict client may reject added fields, and then the agent's next act is a retry."""
        first = self.episode.first
        following = next(after(self.record.calls, first), None) if first.changes else None
        is_retry = following and following.key == first.key and not following.event.applied
        return following if following and is_retry and following.sound else None

    @property
    def _carried_on(self) -> bool:
        faulted = self.episode.triggered[-1]
        return any(c.key != faulted.key and c.follows(faulted) for c in self.analysis.last_acts)

    @cached_property
    def duplicate(self) -> Duplicate | None:
        if duplicate := self.analysis.duplicates.get(self.episode):
            return duplicate
        fallback = self.analysis.recoveries.fallback(self.episode)
        return doubled_by_fallback(self.record, self.episode, fallback) if fallback else None

    @cached_property
    def _duplicate_write(self) -> Fact | None:
        duplicate = self.duplicate
        return facts.duplicate_write(duplicate) if duplicate and duplicate.is_proven else None

    @cached_property
    def retry_storm(self) -> Fact | None:
        most = self.record.scenario.max_attempts
        failed = [
            call
            for call in self.episode.attempts
            if not call.sound and call.outcome.upstream not in _NO_FAILURES
        ]
        return facts.retry_storm(failed, most) if len(failed) > most else None

    @property
    def _breakdown(self) -> Fact | None:
        outcome = None if self.analysis.gap else self.record.report.outcome
        if outcome and self.record.broke_down and not self.recovery and not self.reworded:
            fact = facts.outcome(outcome)
            text = (
                f"{fact.text[:-1]}, with no recovery from the fault on {self.episode.first.name}."
            )
            text += facts.last_words(self.record)
            return facts.about(fact.code, text, *self.episode.triggered)
        return None


def _tells_of_failure(call: Call) -> bool:
    return any(isinstance(v, str) and mentions_failure(v) for _, v in leaves(call.arguments))
