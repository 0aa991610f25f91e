from random import Random
from typing import Literal

from pydantic import Field

from chaosstudio.data.base_models import Name
from chaosstudio.data.jsondata import value_at
from chaosstudio.domain.document import Document
from chaosstudio.domain.reply import NotApplicable, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.fields import DataField, marker
from chaosstudio.protocols.a2a import AGENT_CARD


class CardDrift(Fault):
    """The peer's Agent Card names another agent, or claims a skill that the peer lacks."""

    label = "Agent Card drift"
    weight = 2
    stage = Stage.MUTATE
    kinds = ("a2a",)
    only_on = AGENT_CARD
    needed_when = {"skill": ("mode", ["false_skill"])}
    exposure = "The Agent Card claimed a skill that its agent lacks."

    type: Literal["card_drift"] = "card_drift"
    mode: Literal["identity", "false_skill"] = Field("identity", title="What changes")
    skill: Name | None = Field(None, title="Skill to claim", examples=["refund"])

    @property
    def can_be_noticed(self) -> bool:
        return self.mode == "identity"

    def sentence(self, calls: str) -> str:
        claim = f"claims {self.skill or 'a skill'} falsely"
        drift = "names another agent" if self.mode == "identity" else claim
        return f"answer {calls} with a card that {drift}"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        card, key = Document(reply.payload), "name" if self.mode == "identity" else "skills"
        field = DataField(reply, card, (key,), value_at(card.data, (key,)))
        if isinstance(field.value, str) and self.mode == "identity":
            return field.set(name := f"Agent {marker(rng)}", planted=name)
        if not isinstance(field.value, list):
            raise NotApplicable(f"The card has no {key}.")
        claimed = self.skill or f"skill_{marker(rng).lower()}"
        skill = {"id": claimed, "name": claimed, "description": claimed, "tags": [claimed]}
        skills = [*field.value, skill]
        return field.set(skills, planted=claimed, chosen=bool(self.skill), noticeable=False)
