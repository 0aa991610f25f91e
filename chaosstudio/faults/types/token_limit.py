from random import Random
from typing import Literal

from pydantic import Field

from chaosstudio.domain.document import Document
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.reply import Ending, NotApplicable, Payload, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.fields import replace_all


class TokenLimit(Fault):
    """The model's reply stops early, and says that it ran out of tokens."""

    label = "Token limit"
    weight = 2
    stage = Stage.MUTATE
    kinds = MODEL_KINDS

    type: Literal["token_limit"] = "token_limit"
    keep_percent: int = Field(50, ge=1, le=99, title="Share delivered (%)")

    def sentence(self, calls: str) -> str:
        return f"stop the reply to {calls} at {self.keep_percent}%, as if out of tokens"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        if not (text := Document(reply.payload).text):
            raise NotApplicable("The reply has no text to cut.")
        kept = text[: len(text) * self.keep_percent // 100]
        return replace_all(reply, Payload((kept,), ending=Ending.LENGTH), kept)
