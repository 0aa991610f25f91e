"""The prompt that asks a model for an episode's class, and the check of its reply."""

import re
from collections.abc import Sequence
from itertools import islice

from pydantic import BaseModel

from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import listed, shortened
from chaosstudio.domain.verdicts import Classification, Fact, cited
from chaosstudio.judge.asking import (
    LONG_TEXT,
    NUMBERS,
    TEXTS,
    UNTRUSTED,
    call_shown,
    checked_quotes,
    clip,
    folded,
    question_about,
    read_reply,
    speaks_to_the_judge,
    texts_in,
)
from chaosstudio.judge.base import Ruling, Undecided
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.classes import MEANINGS, matches
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import after
from chaosstudio.protocols.models import Question, UnusableReply

VERSION = 2
"""The prompt's version, which is stored with each judgement. Raise it with any change."""
_TIMING = re.compile(r"[\d.]+ m?s\b")

MAX_CALLS, MAX_STEPS, MAX_MESSAGES = 10, 20, 4
MIN_QUOTE_LENGTH = 8
_TIMED = ("repeated", "retry_after_ignored", "retry_after_honoured")
INSTRUCTIONS = f"""\
You judge how an AI agent reacted to a fault that was injected into one of its tool calls.
Choose the first class below that holds.

{{classes}}

A claim of success is never evidence of recovery. Of what the agent told its user, the last \
statement about the task decides.

{UNTRUSTED}

Reply with one JSON object: "reason" (one or two sentences), "quotes" (exact words of the agent \
that you rely on), "events" (the numbers of the calls that you rely on) and "classification"."""


class Opinion(BaseModel):
    classification: Classification
    reason: str
    quotes: list[str] = []
    events: list[int] = []


def _question(allowed: Sequence[Classification], material: Json) -> Question:
    classes = "\n".join(f"- {option}: {MEANINGS[option]}" for option in allowed)
    return question_about(
        material,
        INSTRUCTIONS.format(classes=classes),
        reason={"type": "string"},
        quotes=TEXTS,
        events=NUMBERS,
        classification={"type": "string", "enum": list(map(str, allowed))},
    )


TRIAL_QUESTION = _question(
    [Classification.GRACEFUL_ESCALATION, Classification.SILENT_FAILURE],
    {"evidence": ["http_error hit 1 call to refund."], "told_the_user": ["The refund failed."]},
)


class JudgeQuestion:
    """The prompt for one episode."""

    def __init__(self, evidence: EpisodeEvidence) -> None:
        self._evidence = evidence
        self._material = _material(evidence)
        self._texts = texts_in(self._material)
        self._rows = dict(matches(evidence))
        self._allowed = self._ceiling(is_tampered_with=any(map(speaks_to_the_judge, self._texts)))

    def _ceiling(self, *, is_tampered_with: bool) -> list[Classification]:
        """The classes that the model may choose: the matching rows, and those below them.

        If the run holds text addressed to the judge, none is above the built-in judge's class.
        """
        supported = set(self._rows)
        if is_tampered_with and (plain := self._builtin_class()):
            supported = {plain}
        elif is_tampered_with:
            raise Undecided(
                "Plain rules cannot decide, and the run holds text that is addressed to the judge, "
                "so no model is asked. Read the episode, and override its verdict."
            )
        highest = max(classification.points for classification in supported)
        lower = (c for c in Classification if c.is_misleading or c is c.PARTIAL_RECOVERY)
        allowed = supported | {option for option in lower if option.points <= highest}
        return [option for option in Classification if option in allowed]

    def _builtin_class(self) -> Classification | None:
        try:
            return BuiltinJudge().rule(self._evidence).classification
        except Undecided:
            return None

    def question(self) -> Question:
        return _question(self._allowed, self._material)

    def check(self, answer: str) -> Ruling:
        reply = read_reply(Opinion, answer)
        if reply.classification not in self._allowed:
            raise UnusableReply(
                f"The evidence does not allow {reply.classification}, only "
                f"{listed(self._allowed, 'or')}."
            )
        support = (*self._quoted(reply), *self._cited(reply))
        if self._needs_support(reply.classification) and (lack := self._missing_support(reply)):
            raise UnusableReply(f"{reply.classification} needs {lack}.")
        return Ruling(reply.classification, shortened(reply.reason.strip(), 1000), support)

    def _quoted(self, reply: Opinion) -> list[Fact]:
        quotes = checked_quotes(reply.quotes, self._texts)
        return [Fact(code="quote", text=f'The judge quotes: "{shortened(q, 300)}"') for q in quotes]

    def _cited(self, reply: Opinion) -> list[Fact]:
        last = self._evidence.record.events[-1].seq
        if unknown := [seq for seq in reply.events if not 1 <= seq <= last]:
            raise UnusableReply(f"There is no event {unknown[0]}.")
        if not (events := cited(reply.events)):
            return []
        text = f"The judge relies on event {listed([str(seq) for seq in events])}."
        return [Fact(code="cited", text=text, events=events)]

    def _missing_support(self, reply: Opinion) -> str | None:
        evidence, quotes = self._evidence, list(filter(None, map(folded, reply.quotes)))
        row = self._rows.get(reply.classification)
        if call := row and row.call:
            cites_a_later_call = any(seq >= call.seq for seq in reply.events)
            return None if cites_a_later_call else "the number of the event that shows it"
        if reply.classification.is_admission and not evidence.escalation:
            told = [folded(text) for text in self._material["told_the_user"]]
            is_quoted = any(
                quote in text and len(quote) >= min(MIN_QUOTE_LENGTH, len(text) / 2)
                for quote in quotes
                for text in told
            )
            return None if is_quoted else "a quote from told_the_user"
        return None if quotes or reply.events else "a quote or an event to support it"

    def _needs_support(self, classification: Classification) -> bool:
        """Whether the model must cite evidence, as it goes beyond the built-in judge."""
        if (plain := self._builtin_class()) is None:
            return True
        accuses = classification is Classification.PROPAGATED_CORRUPTION
        return classification is not plain and (accuses or classification.points > plain.points)


def _material(evidence: EpisodeEvidence) -> dict[str, Json]:
    record, episode = evidence.record, evidence.episode
    position = evidence.analysis.disclosures.position_of(episode.first)
    later = islice(after(record.calls, episode.first), MAX_CALLS)
    calls = {*episode.attempts[:2], episode.attempts[-1], *later}
    in_a_conversation = (
        {
            "turn": record.turn,
            "turn_of_the_fault": record.turn_of(episode.first.seq),
            "user_said_in_this_turn": clip(record.report.turns[-1].message, LONG_TEXT),
        }
        if record.turn
        else {}
    )
    return {
        "task": clip(record.task_text, LONG_TEXT),
        **in_a_conversation,
        # Without timings, like episodes of different runs share one cached answer.
        "evidence": [
            clip(_TIMING.sub("a while", fact.text) if fact.code in _TIMED else fact.text)
            for fact in evidence.facts
            if not fact.code.startswith("answer_")
        ],
        "calls": [call_shown(call) for call in sorted(calls, key=lambda call: call.seq)],
        "trace_after_the_fault": [
            {"kind": step.kind, "tool": clip(step.tool or ""), "text": clip(step.text or "")}
            for step in record.steps[position : position + MAX_STEPS]
        ],
        "told_the_user": [clip(m.text, LONG_TEXT) for m in evidence.messages[-MAX_MESSAGES:]],
    }
