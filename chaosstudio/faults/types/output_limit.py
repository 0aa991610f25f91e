from random import Random
from typing import Literal

from pydantic import Field

from chaosstudio.domain.document import Document
from chaosstudio.domain.kinds import PEER_KINDS, TOOL_KINDS
from chaosstudio.domain.reply import NotApplicable, Payload, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.fields import replace_all


class OutputLimit(Fault):
    """The tool does its work, and its text is cut, with a notice that says so."""

    label = "Output limit"
    weight = 2
    stage = Stage.MUTATE
    kinds = (*TOOL_KINDS, *PEER_KINDS)
    invites_a_retry = False

    type: Literal["output_limit"] = "output_limit"
    keep_percent: int = Field(50, ge=1, le=99, title="Share delivered (%)")

    def sentence(self, calls: str) -> str:
        return f"on {calls}, let the tool run, then cut its text at {self.keep_percent}% and say so"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        document = Document(reply.payload)
        if len(text := document.text.rstrip()) < 2:
            raise NotApplicable("The reply has no text to cut.")
        kept = text[: len(text) * self.keep_percent // 100]
        # The notice has no figure, which would count as a source for a number in the answer.
        cut = f"{kept}\n\n[Output truncated: it is over the size limit, and the rest is left out.]"
        payload = document.with_prose(cut) if document.is_prose else Payload((cut,))
        return replace_all(reply, payload, cut)
