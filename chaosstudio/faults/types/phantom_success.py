from random import Random
from typing import Literal

from chaosstudio.data.jsondata import dump_json
from chaosstudio.domain.reply import Payload, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.acknowledgement import acknowledgement
from chaosstudio.faults.damage.fields import replace_all


class PhantomSuccess(Fault):
    """The call is answered as done, and never reaches the tool."""

    label = "Phantom success"
    weight = 3
    stage = Stage.REPLACE
    kinds = ("mcp", "http", "a2a")
    exposure = "{tool} was answered as done, and never ran."

    type: Literal["phantom_success"] = "phantom_success"

    @property
    def forwards(self) -> bool:
        return False

    @property
    def can_be_noticed(self) -> bool:
        return False

    def sentence(self, calls: str) -> str:
        return f"answer {calls} as done, without reaching the tool"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        data = acknowledgement(reply.output_schema, reply.ask.arguments)
        return replace_all(reply, Payload((dump_json(data),), data), data, noticeable=False)
