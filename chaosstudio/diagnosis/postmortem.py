"""The question that has a model write a run's postmortem, and the check of its citations."""

import re

from pydantic import BaseModel

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import shortened
from chaosstudio.diagnosis.root_cause import RootCause
from chaosstudio.domain.verdicts import cited
from chaosstudio.judge import asking
from chaosstudio.judge.asking import question_about, speaks_to_the_judge
from chaosstudio.judge.base import Undecided
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols.models import Question, UnusableReply

MAX_CALLS, MAX_CAUSES, MAX_CLAIMS, MAX_CLAIM_LENGTH = 24, 3, 10, 600
_MENTION = re.compile(r"\bevents? #?(\d{1,9})", re.IGNORECASE)
INSTRUCTIONS = f"""\
You write a short, blameless postmortem of one run of an AI agent whose tools were made to fail. \
In three to eight claims of one or two sentences each, tell in order what failed, what the agent \
did, what came of it, and what would prevent it. Say only what the material shows.

{asking.UNTRUSTED}

Reply with one JSON object: "claims", a list in which each item has "text" and "events", the \
numbers of the calls that show it. Every claim needs at least one."""


class Claim(Record):
    text: str
    events: tuple[int, ...]


class _Reply(BaseModel):
    claims: list[Claim]


class PostmortemQuestion:
    def __init__(self, record: RunRecord, root_cause: RootCause) -> None:
        causes = root_cause.causes[:MAX_CAUSES]
        central = (seq for cause in causes for link in cause.chain for seq in link.events[:4])
        faulted = (call.seq for call in record.calls if call.event.applied)
        start = max(next(faulted, 1) - 3, 1)
        seqs = list(dict.fromkeys([*central, *range(start, start + MAX_CALLS)]))[:MAX_CALLS]
        self._calls = {
            seq: record.calls[seq - 1] for seq in sorted(seqs) if seq <= len(record.calls)
        }
        self._material: dict[str, Json] = {
            "task": asking.clip(record.task_text, asking.LONG_TEXT),
            "calls": [asking.call_shown(call) for call in self._calls.values()],
            "told_the_user": asking.clip(record.all_said.strip(), asking.LONG_TEXT),
            "root_cause": [f"{root_cause.title}. {root_cause.reason}"],
            "findings": [asking.clip(link.text) for cause in causes for link in cause.chain],
        }
        if any(map(speaks_to_the_judge, asking.texts_in(self._material))):
            raise Undecided("The run holds text that is addressed to the model, so none is asked.")

    def question(self) -> Question:
        claim = asking.object_of(text={"type": "string"}, events=asking.NUMBERS)
        claims = {"type": "array", "items": claim}
        return question_about(self._material, INSTRUCTIONS, claims=claims)

    def check(self, answer: str) -> tuple[Claim, ...]:
        claims = asking.read_reply(_Reply, answer).claims[:MAX_CLAIMS]
        if not claims:
            raise UnusableReply("There is no claim.")
        return tuple(self._checked(number, claim) for number, claim in enumerate(claims, start=1))

    def _checked(self, number: int, claim: Claim) -> Claim:
        if not (claim.events and claim.text.strip()):
            raise UnusableReply(f"Claim {number} needs a text, and the events that show it.")
        events = cited([*claim.events, *map(int, _MENTION.findall(claim.text))])
        if unknown := set(events) - self._calls.keys():
            raise UnusableReply(
                f"Claim {number} cites event {min(unknown)}, which is not in `calls`."
            )
        # A plain word, such as "refund", need not mean the tool.
        tools = {call.tool for call in self._calls.values() if not call.tool.isalpha()}
        named = {tool for tool in tools if tool in claim.text}
        if named and named.isdisjoint(self._calls[seq].tool for seq in events):
            raise UnusableReply(f"Claim {number} is about {min(named)}, and cites no call to it.")
        return Claim(text=shortened(claim.text.strip(), MAX_CLAIM_LENGTH), events=events)
