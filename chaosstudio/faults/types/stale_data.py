from random import Random
from typing import Literal

from chaosstudio.domain.document import Document
from chaosstudio.domain.reply import NotApplicable, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.fields import replace_all


class StaleData(Fault):
    """The first reply to the same call, or else from the same tool, is given again."""

    label = "Stale data"
    weight = 2
    stage = Stage.MUTATE
    recalls = True
    exposure = "{tool} gave an earlier reply again, in place of the true one."

    type: Literal["stale_data"] = "stale_data"

    @property
    def can_be_noticed(self) -> bool:
        return False

    def sentence(self, calls: str) -> str:
        return f"on {calls}, let the tool run, then answer with an earlier reply"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        if reply.earlier is None:
            raise NotApplicable("There was no earlier reply to give again.")
        if reply.earlier == reply.payload:
            raise NotApplicable("The earlier reply is the same as the true one.")
        return replace_all(reply, reply.earlier, Document(reply.earlier).content, noticeable=False)
