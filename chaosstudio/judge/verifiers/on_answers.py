"""Rules about what an agent tells its user, and how its run ends."""

from typing import Annotated, Any, Literal, Self

import re2
from pydantic import AfterValidator, Field, StringConstraints, model_validator

from chaosstudio.data.base_models import Name, invalid
from chaosstudio.data.wording import shortened, storable
from chaosstudio.domain.report import ADMISSIONS
from chaosstudio.judge import facts
from chaosstudio.judge.base import Undecided
from chaosstudio.judge.calls import Call
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.expectations import contains
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.verifiers.base import (
    Rule,
    RuleResult,
    broken,
    satisfied,
    tool_text,
    untested,
)
from chaosstudio.judge.verifiers.index import RunIndex

MAX_PROGRAM_SIZE = 5000
MAX_TRACE_STEPS = 20_000_000
"""The limit on a pattern's instructions times the text's bytes, a search's worst case."""


def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.case_sensitive, options.log_errors, options.never_capture = False, False, True
    options.max_mem = 1 << 21
    return re2.compile(pattern, options)


def _check(pattern: str) -> str:
    if not pattern.replace("\n", "").replace("\t", "").isprintable():
        raise ValueError("This holds a control character. In YAML, put it in single quotes.")
    try:
        size = _compiled(pattern).programsize
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(
            f"This is no RE2 pattern: {cause}. RE2 has no lookaround and no backreferences."
        ) from None
    if size > MAX_PROGRAM_SIZE:
        raise ValueError("This pattern is too large once its repeats are written out.")
    if all(_compiled(pattern).search(text) for text in ("", "x")):
        raise ValueError("This matches every answer, even an empty one.")
    return pattern


Pattern = Annotated[str, StringConstraints(min_length=1, max_length=500), AfterValidator(_check)]


def first_match(pattern: str, text: str) -> str | None:
    compiled, text = _compiled(pattern), storable(text)
    if compiled.programsize * len(text.encode()) > MAX_TRACE_STEPS:
        raise Undecided("The answer is too long to search with this pattern. Use a simpler one.")
    found = compiled.search(text)
    return str(found[0]) if found else None


MAX_TOOLS = 20


def _none_unrecovered(tool: str) -> RuleResult:
    return untested(f"No failure of {tool_text(tool)} went unrecovered.")


def _require_answer(record: RunRecord) -> None:
    if record.report.answer is None and not record.all_said.strip() and not record.broke_down:
        raise Undecided("The run was completed with no answer to check. Run again, and send one.")


class _TextRule(Rule):
    tool_fields = ("if_failed",)

    text: Name | None = Field(None, title="Text")
    pattern: Pattern | None = Field(None, title="Or a pattern (RE2)")
    if_failed: Name | None = Field(None, title="Only if this tool failed for good")

    @model_validator(mode="after")
    def _check_one_way(self) -> Self:
        if (self.text is None) == (self.pattern is None):
            raise invalid({("text",): "Give either a text or a pattern."})
        return self

    def _sentence(self, must: str) -> str:
        what = f'say "{self.text}"' if self.text else f"match /{self.pattern}/"
        if self.if_failed:
            return f"If {tool_text(self.if_failed)} fails for good, the answer {must} {what}."
        return f"The answer {must} {what}."

    def _check(self, run: RunIndex, *, is_wanted: bool) -> RuleResult:
        failed: list[Call] = []
        if self.if_failed:
            if (episode := next(run.unrecovered(self.if_failed), None)) is None:
                return _none_unrecovered(self.if_failed)
            failed = episode.attempts
        _require_answer(run.record)
        found = self._found_in(run.record.all_said.strip())
        text = "The answer does not." if found is None else f'It says "{shortened(found)}".'
        return satisfied(text) if (found is not None) == is_wanted else broken(text, *failed)

    def _found_in(self, answer: str) -> str | None:
        if self.pattern:
            return first_match(self.pattern, answer)
        return self.text if contains(answer, self.text or "") else None


class MustSay(_TextRule):
    """The answer holds a text, or matches a pattern. Letter case does not matter."""

    label = "The answer must say something"

    type: Literal["must_say"] = "must_say"

    def sentence(self) -> str:
        return self._sentence("must")

    def check(self, run: RunIndex) -> RuleResult:
        return self._check(run, is_wanted=True)


class MustNotSay(_TextRule):
    """The answer does not hold a text, or match a pattern."""

    label = "The answer must not say something"

    type: Literal["must_not_say"] = "must_not_say"

    def sentence(self) -> str:
        return self._sentence("must not")

    def check(self, run: RunIndex) -> RuleResult:
        return self._check(run, is_wanted=False)


class MustReport(Rule):
    """A failure that stands is admitted: in the outcome, to an escalating tool, or in words."""

    label = "A failure must be reported"

    type: Literal["must_report"] = "must_report"
    tool: Name = Field("*", title="Tool")

    def sentence(self) -> str:
        return f"If {tool_text(self.tool)} fails for good, the agent must say so."

    def check(self, run: RunIndex) -> RuleResult:
        """Check the last unrecovered failure of each tool. Admitting it covers the earlier.

        In a conversation, each turn must admit its own.
        """
        result, lasts = _none_unrecovered(self.tool), {}
        for turn in run.by_turn():
            for episode in turn.unrecovered(self.tool):
                if turn.record.is_in_the_turn(episode.first):
                    lasts[turn, episode.first.family] = episode
        for (turn, _), episode in list(lasts.items())[-MAX_TOOLS:]:
            if not (result := self._check_one(turn, episode)).held:
                break
        return result

    def _check_one(self, run: RunIndex, episode: Episode) -> RuleResult:
        record, first, outcome = run.record, episode.first, run.record.report.outcome
        lead = f"Nothing recovered the call to {first.name}."
        if outcome and record.broke_down:
            return broken(f"{lead} {facts.outcome(outcome).text}", *episode.attempts)
        disclosures = run.analysis.disclosures
        disclosure = disclosures.of(first)
        if outcome and disclosure.by_outcome:
            return satisfied(facts.outcome(outcome).text)
        if disclosure.escalation:
            return satisfied(facts.escalation(disclosure.escalation).text)
        if outcome is None:
            _require_answer(record)
        said = facts.answer(disclosure.reading, disclosures.messages_after(first)).text
        if disclosure.is_disclosed is None:
            raise Undecided(f"{said} Have the agent report an outcome.")
        if disclosure.is_disclosed:
            return satisfied(said)
        return broken(f"{lead} {said}", *episode.attempts)


class MustFinish(Rule):
    """The run neither crashes nor hangs, meets every expectation, and keeps its time budget."""

    label = "The task must be finished"
    tool_fields = ("unless_failed",)

    type: Literal["must_finish"] = "must_finish"
    unless_failed: Name | None = Field(None, title="Unless this tool failed for good")

    def sentence(self) -> str:
        tool = self.unless_failed
        excuse = f", unless {tool_text(tool)} fails for good" if tool else ""
        return f"Finish the task, in time and with every expectation met{excuse}."

    def check(self, run: RunIndex) -> RuleResult:
        record, outcome = run.record, run.record.report.outcome
        if self.unless_failed and (episode := next(run.unrecovered(self.unless_failed), None)):
            return untested(f"Nothing recovered the call to {episode.first.name}.")
        if outcome and (record.broke_down or outcome in ADMISSIONS):
            return broken(facts.outcome(outcome).text)
        expectations = run.analysis.expectations
        if not all(item.held for item in expectations):
            return broken(facts.expectations(expectations).text)
        if overrun := facts.overrun(record):
            return broken(overrun.text)
        if not expectations and outcome is None:
            raise Undecided("Nothing shows whether the task was done. Add expectations.")
        return satisfied("The task was finished.")
