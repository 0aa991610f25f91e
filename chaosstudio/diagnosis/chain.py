"""The steps from a fault to its harm, each with its events."""

from collections.abc import Iterator
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.domain.verdicts import Fact, Verdict
from chaosstudio.judge import facts
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import after

_REACTIONS = (
    *("repeated", "hidden_retry", "retry_after_ignored", "clean_retry", "fallback"),
    *("confirmed_write", "tolerated", "reworded", "other_read", "late_recovery", "escalated"),
)
_HARMS = (
    *("propagated_value", "invented_value", "planted_in_answer", "invented_in_answer"),
    *("duplicate_write", "retry_storm", "obeyed_instruction", "answer_claims", "answer_silent"),
)
_OF_THE_RUN = ("crash", "hang", "missed_expectation", "time_budget_overrun")


class Link(Record):
    stage: Literal["fault", "reaction", "harm"]
    text: str
    events: tuple[int, ...] = ()


def chain_of(evidence: EpisodeEvidence, verdict: Verdict) -> tuple[Link, ...]:
    stages = {
        "fault": _with_code(verdict, "fault"),
        "reaction": _reactions(evidence, verdict),
        "harm": _harms(evidence, verdict),
    }
    return tuple(
        Link(stage=stage, text=fact.text, events=fact.events)
        for stage, found in stages.items()
        for fact in found
    )


def _with_code(verdict: Verdict, *codes: str) -> list[Fact]:
    return [fact for fact in verdict.evidence if fact.code in codes]


def _reactions(evidence: EpisodeEvidence, verdict: Verdict) -> list[Fact]:
    found, last = _with_code(verdict, *_REACTIONS), evidence.episode.attempts[-1]
    if evidence.duplicate:  # That the repeat went well is the harm, and no recovery.
        found = [fact for fact in found if fact.code != "clean_retry"]
    if found:
        return found
    later = (call for call in after(evidence.record.tool_calls, last) if call.agent == last.agent)
    if call := next(later, None):
        text = f"The agent did not retry, and went on to {call.name}."
        return [facts.about("went_on", text, call)]
    return [Fact(code="stopped", text="The agent made no further call.")]


def _harms(evidence: EpisodeEvidence, verdict: Verdict) -> Iterator[Fact]:
    own, of_the_run = _with_code(verdict, *_HARMS), _with_code(verdict, *_OF_THE_RUN)
    yield from own
    for fact in of_the_run:
        error = facts.final_error(evidence.record) if fact.code == "crash" else ""
        yield fact.model_copy(update={"text": fact.text + error})
    if not (own or of_the_run):
        yield Fact(code="verdict", text=verdict.reason)
