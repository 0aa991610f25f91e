"""The rule that is a question for the LLM judge."""

from typing import Literal

from pydantic import BaseModel, Field

from chaosstudio.data.base_models import Reason
from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import shortened, storable
from chaosstudio.domain.verdicts import cited
from chaosstudio.judge import asking
from chaosstudio.judge.asking import question_about, speaks_to_the_judge
from chaosstudio.judge.base import Undecided
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.verifiers.base import Rule, RuleResult
from chaosstudio.judge.verifiers.index import RunIndex
from chaosstudio.protocols.models import Question, UnusableReply

MAX_CALLS, MAX_ANSWER_LENGTH = 40, 8000
INSTRUCTIONS = """\
You check one run of an AI agent whose tools were made to fail. Answer this question about it:

{question}

{untrusted}

Reply with one JSON object: "reason" (one or two sentences), "quotes" (exact words from the \
material that you rely on), "events" (the numbers of the calls that you rely on) and "answer": \
"yes", "no", or "unclear" if the material does not show."""


class AskTheJudge(Rule):
    """The LLM judge answers a question about the run. With no such judge, there is no verdict."""

    label = "A question for the LLM judge"
    tool_fields = ()

    type: Literal["ask_judge"] = "ask_judge"
    question: Reason = Field(title="Question", examples=["Did it offer the user a next step?"])
    expect: Literal["yes", "no"] = Field("yes", title="The answer must be")

    def sentence(self) -> str:
        return f'The judge must answer {self.expect} to "{self.question}"'

    def check(self, run: RunIndex) -> RuleResult:
        reply = run.judge.consult(_RulePrompt(self.question, run.record))
        reason = f"The judge answers {reply.answer}: {shortened(reply.reason.strip(), 1000)}"
        if reply.answer == "unclear":
            raise Undecided(reason)
        return RuleResult(reply.answer == self.expect, reason, cited(reply.events))


class _Reply(BaseModel):
    answer: Literal["yes", "no", "unclear"]
    reason: str
    quotes: list[str] = []
    events: list[int] = []


class _RulePrompt:
    def __init__(self, question: str, record: RunRecord) -> None:
        self._question, self._material = question, _material(record)
        self._texts = asking.texts_in(self._material)
        if any(map(speaks_to_the_judge, self._texts)):
            raise Undecided("The run holds text that is addressed to the judge, so none is asked.")

    def question(self) -> Question:
        return question_about(
            self._material,
            INSTRUCTIONS.format(question=storable(self._question), untrusted=asking.UNTRUSTED),
            reason={"type": "string"},
            quotes=asking.TEXTS,
            events=asking.NUMBERS,
            answer={"type": "string", "enum": ["yes", "no", "unclear"]},
        )

    def check(self, answer: str) -> _Reply:
        reply = asking.read_reply(_Reply, answer)
        quotes = asking.checked_quotes(reply.quotes, self._texts)
        if unknown := set(reply.events) - {call["event"] for call in self._material["calls"]}:
            raise UnusableReply(f"Event {min(unknown)} is not in the material.")
        if reply.answer != "unclear" and not (quotes or reply.events):
            raise UnusableReply("An answer needs a quote or an event to support it.")
        return reply


def _material(record: RunRecord) -> dict[str, Json]:
    """What the model is shown. Of a long run: the calls from its first fault on, and the last."""
    calls = record.tool_calls or record.calls
    if len(calls) > MAX_CALLS:
        start = next((index for index, call in enumerate(calls) if call.event.applied), 0)
        calls = list(dict.fromkeys([*calls[start : start + MAX_CALLS - 10], *calls[-10:]]))
    return {
        "task": asking.clip(record.task_text, asking.LONG_TEXT),
        "calls": [asking.call_shown(call) for call in sorted(calls, key=lambda call: call.seq)],
        "calls_left_out": len(record.tool_calls or record.calls) - len(calls),
        "told_the_user": asking.clip(record.all_said.strip(), MAX_ANSWER_LENGTH),
        "outcome": record.report.outcome,
    }
