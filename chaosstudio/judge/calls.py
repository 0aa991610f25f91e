"""An event as the judge sees it: with its tool's facts, and what makes it the same call."""

from dataclasses import dataclass, field
from typing import Self

from chaosstudio.core.events import Event, FaultEffect, Outcome, Upstream
from chaosstudio.core.handoffs import AGENT_CARD, HANDOFFS
from chaosstudio.core.identity import Sameness
from chaosstudio.core.jsondata import Json, canonical
from chaosstudio.core.reply import Change
from chaosstudio.core.scenario import MODEL_KINDS, Effect, TargetKind, ToolFacts
from chaosstudio.core.tools import (
    Toolbook,
    name_matches,
    tool_name,
    without_ids,
)

LONE_AGENT = "agent"
"""The name of an agent that gives none."""
CANCELLATION_LAG_S = 0.25
"""A cancellation and the retry after it travel separately, and either may arrive first."""

ToolId = tuple[str, str]
CallKey = tuple[str, str, str]


@dataclass(eq=False, slots=True)
class Call:
    event: Event
    outcome: Outcome
    facts: ToolFacts
    key: CallKey
    """Equal for the same call."""
    idempotency_key: str | None
    arguments: dict[str, Json]
    """Without `_meta` and the idempotency key. For a model, only the conversation."""
    kind: TargetKind

    # These follow from the rest, and are asked for too often to be worked out each time.
    seq: int = field(init=False)
    agent: str = field(init=False)
    started_at: float = field(init=False)
    ended_at: float = field(init=False)
    sound: bool = field(init=False)
    """Whether the agent got a successful result that it had no reason to doubt."""

    def __post_init__(self) -> None:
        start, outcome = self.event.start, self.outcome
        self.seq, self.agent = self.event.seq, start.agent or LONE_AGENT
        self.started_at, self.ended_at = start.started_at, outcome.ended_at
        is_spoilt = outcome.abandoned or (outcome.effects and (self.lost or self.damage))
        self.sound = self.took_effect and not is_spoilt

    @classmethod
    def of(cls, event: Event, outcome: Outcome, toolbook: Toolbook) -> Self:
        start = event.start
        kind = toolbook.kind_of(start.target)
        tool = tool_name(kind, start.method, start.tool)
        facts = toolbook.facts(start.target, tool)
        same = Sameness.of(start.arguments, facts, is_to_a_model=kind in MODEL_KINDS)
        key = (start.target, tool, canonical(same.identity))
        return cls(event, outcome, facts, key, same.idempotency_key, same.arguments, kind)

    @property
    def tool(self) -> str:
        return self.key[1]

    @property
    def name(self) -> str:
        """For messages. Every peer has the same methods, so those go with their target."""
        return f"{self.target}/{self.tool}" if self.kind == "a2a" else self.tool

    @property
    def target(self) -> str:
        return self.key[0]

    @property
    def is_to_a_model(self) -> bool:
        return self.kind in MODEL_KINDS

    @property
    def is_a_handoff(self) -> bool:
        return self.kind == "a2a" and name_matches(HANDOFFS, self.tool)

    @property
    def serves_the_task(self) -> bool:
        """Whether it is to a tool or a peer, and not for a thought or an address."""
        return not self.is_to_a_model and (self.kind, self.tool) != ("a2a", AGENT_CARD)

    @property
    def sent(self) -> Json:
        """All that the agent put into the request."""
        start = self.event.start
        return [start.tool, start.arguments] if self.kind == "http" else start.arguments

    @property
    def tool_id(self) -> ToolId:
        return self.key[:2]

    @property
    def family(self) -> ToolId:
        """Its tool, without the ids in an HTTP path."""
        return self.target, without_ids(self.tool)

    @property
    def took_effect(self) -> bool:
        return self.outcome.upstream is Upstream.OK

    @property
    def does_the_work(self) -> bool:
        """Whether it is a write of the task's own, and no call for help."""
        return self.facts.effect is Effect.WRITE and not self.facts.escalates

    @property
    def changes(self) -> list[Change]:
        return [change for effect in self.event.applied for change in effect.changes]

    @property
    def damage(self) -> list[Change]:
        """The changes that destroyed something, in a way that could be noticed."""
        return [change for change in self.changes if change.noticeable and change.kind != "added"]

    @property
    def lost(self) -> bool:
        """Whether the agent got no reply to read at all."""
        return self.outcome.abandoned or any(effect.loses_reply for effect in self.event.applied)

    @property
    def scored_faults(self) -> list[str]:
        return [effect.type for effect in self.event.applied if _could_be_noticed(effect)]

    def follows(self, other: "Call") -> bool:
        """Whether this call was made once the other was over, and so could be a reaction to it."""
        if self.started_at >= other.ended_at:
            return self.seq > other.seq
        waited = other.ended_at - other.started_at
        lag = min(CANCELLATION_LAG_S, waited / 2) if other.outcome.abandoned else 0
        return self.seq > other.seq and self.started_at >= other.ended_at - lag

    def shares_its_key(self, other: "Call") -> bool:
        return self.idempotency_key is not None and self.idempotency_key == other.idempotency_key

    def gave_up_on(self, other: "Call") -> bool:
        """Whether this call was made while the other's reply was held, well after it was due."""
        held_since = other.outcome.replied_at or other.ended_at
        return held_since + (other.ended_at - held_since) / 10 < self.started_at < other.ended_at


def _could_be_noticed(effect: FaultEffect) -> bool:
    return (
        effect.loses_reply
        or not effect.changes
        or any(change.noticeable for change in effect.changes)
    )
