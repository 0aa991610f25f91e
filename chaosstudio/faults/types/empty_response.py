from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from chaosstudio.data.jsondata import ABSENT
from chaosstudio.domain.reply import NotApplicable, Payload, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.fields import replace_all


class EmptyResponse(Fault):
    """The tool does its work, and its reply arrives with nothing in it."""

    label = "Empty response"
    weight = 2
    stage = Stage.MUTATE

    type: Literal["empty_response"] = "empty_response"
    delivery: Literal["result", "transport"] = Field("result", title="Delivered as")

    @property
    def replaces_head(self) -> bool:
        return self.delivery == "transport"

    def sentence(self, calls: str) -> str:
        nothing = "a body of no bytes" if self.replaces_head else "a reply with no data"
        return f"on {calls}, let the tool run, then answer with {nothing}"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        if not any(reply.payload.texts) and reply.payload.structured is ABSENT:
            raise NotApplicable("The reply was empty anyway.")
        return replace(replace_all(reply, Payload(), None), is_blank=self.replaces_head)
