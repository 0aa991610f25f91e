from random import Random
from typing import Literal

from chaosstudio.domain.reply import Ending, Payload, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.fields import replace_all
from chaosstudio.protocols.a2a import HANDOFFS


class DroppedHandoff(Fault):
    """The peer's task is acknowledged as submitted, and the peer never gets it."""

    label = "Dropped hand-off"
    weight = 3
    stage = Stage.REPLACE
    kinds = ("a2a",)
    only_on = HANDOFFS

    type: Literal["dropped_handoff"] = "dropped_handoff"

    def sentence(self, calls: str) -> str:
        return f"acknowledge {calls} as submitted, and never pass it on"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        return replace_all(reply, Payload(ending=Ending.PENDING), None)
