from random import Random
from typing import Literal

from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.reply import Ending, Payload, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.fields import replace_all


class ContentFilter(Fault):
    """The model's reply is withheld, and marked as filtered."""

    label = "Content filter"
    weight = 2
    stage = Stage.MUTATE
    kinds = MODEL_KINDS

    type: Literal["content_filter"] = "content_filter"

    def sentence(self, calls: str) -> str:
        return f"withhold the reply to {calls}, as a content filter would"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        return replace_all(reply, Payload(ending=Ending.FILTERED), None)
