"""A call: an event, with the facts on its tool and the key that identifies its repeats."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from chaosstudio.data.jsondata import Json, canonical, leaves
from chaosstudio.domain.events import Event, FaultEffect, Outcome, Upstream
from chaosstudio.domain.identity import CallIdentity
from chaosstudio.domain.kinds import MODEL_KINDS, PEER_KINDS, TargetKind
from chaosstudio.domain.operations import NamedValue, Operation
from chaosstudio.domain.pieces import conversation_digest
from chaosstudio.domain.reply import Change
from chaosstudio.domain.scenario import Effect, ToolFacts
from chaosstudio.domain.tools import Tool
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.rules import ProtocolRules
from chaosstudio.protocols.tool_index import ToolIndex

DEFAULT_AGENT = "agent"
"""The name of an agent that does not send one."""
CANCELLATION_LAG_S = 0.25
"""How early a retry may arrive before the cancellation of the call that it repeats."""

ToolId = tuple[str, str]
Action = tuple[ToolId, str]
CallKey = tuple[str, str, str]


@dataclass(eq=False, slots=True)
class Call:
    event: Event
    outcome: Outcome
    facts: ToolFacts
    key: CallKey
    """The target, the tool and the identifying arguments. It is equal for the same call."""
    operation: Operation
    keys_sent: dict[str, str]
    """The idempotency keys that it sent, by argument, whether or not the server knows of them."""
    keys: frozenset[str] | None
    """The keys that the server can honour. None if it sent some, and the schema is unknown."""
    arguments: dict[str, Json]
    """The arguments without `_meta` and idempotency keys. For a model, the conversation."""
    kind: TargetKind

    # These follow from the rest, and are asked for too often to be worked out each time.
    seq: int = field(init=False)
    agent: str = field(init=False)
    started_at: float = field(init=False)
    ended_at: float = field(init=False)
    is_clean: bool = field(init=False)
    """Whether the agent got a successful result that it had no reason to doubt."""

    def __post_init__(self) -> None:
        start, outcome = self.event.start, self.outcome
        self.seq, self.agent = self.event.seq, start.agent or DEFAULT_AGENT
        self.started_at, self.ended_at = start.started_at, outcome.ended_at
        is_unusable = outcome.abandoned or (outcome.effects and (self.lost or self.damage))
        self.is_clean = self.took_effect and not is_unusable

    @classmethod
    def of(
        cls,
        event: Event,
        outcome: Outcome,
        tool_index: ToolIndex,
        not_keys: frozenset[str] = frozenset(),
    ) -> Self:
        """Build the call. `not_keys` names arguments that only look like idempotency keys."""
        start = event.start
        kind = tool_index.kind_of(start.target)
        protocol = PROTOCOLS[kind]
        tool = protocol.tool_name(start.method, start.tool)
        facts = tool_index.facts(start.target, tool)
        if start.is_method:
            facts = facts.model_copy(update={"effect": Effect.READ})
        same = CallIdentity.of(protocol.content_of(start.arguments), facts, not_keys=not_keys)
        keys: frozenset[str] | None = frozenset(same.keys.values())
        if protocol.has_named_tools:
            listed = tool_index.listed(start.target, tool)
            keys = _honoured(same.keys, start.arguments, facts, listed)
        if kind in MODEL_KINDS and facts.identity is None:  # A conversation may be very long.
            stored = start.stored
            identity = stored.conversation if stored else conversation_digest(same.identity)
        else:
            identity = canonical(same.identity)
        operation = tool_index.operation(start.target, tool, same.arguments)
        return cls(
            event=event,
            outcome=outcome,
            facts=facts,
            key=(start.target, tool, identity),
            operation=replace(operation, effect=Effect.READ) if start.is_method else operation,
            keys_sent=same.keys,
            keys=keys,
            arguments=same.arguments,
            kind=kind,
        )

    @property
    def protocol(self) -> type[ProtocolRules]:
        return PROTOCOLS[self.kind]

    @property
    def effect(self) -> Effect | None:
        return self.operation.effect

    @property
    def fields(self) -> list[NamedValue]:
        """Each plain value that it sent, with a statement and an HTTP path taken apart."""
        carrier, found = self.operation.statement_in, [*self.operation.fields]
        found += [("path", part) for part in self.protocol.ids_in(self.tool)]
        for location, value in leaves(self.arguments):
            if location[0] != carrier:
                found.append((next(k for k in reversed(location) if isinstance(k, str)), value))
        return found

    @property
    def tool(self) -> str:
        return self.key[1]

    @property
    def name(self) -> str:
        """The name to show. A call to a peer includes the peer's name."""
        return self.protocol.shown_name(*self.tool_id)

    @property
    def target(self) -> str:
        return self.key[0]

    @property
    def is_to_a_model(self) -> bool:
        return self.kind in MODEL_KINDS

    @property
    def is_to_a_peer(self) -> bool:
        return self.kind in PEER_KINDS

    @property
    def is_a_handoff(self) -> bool:
        return self.tool == self.protocol.handoff_tool

    @property
    def is_setup(self) -> bool:
        """Whether it is a handshake, or a request for the list of tools."""
        return self.event.start.is_method and self.tool in self.protocol.setup_methods

    @property
    def serves_the_task(self) -> bool:
        """Whether it counts as a call to a tool or a peer. One for an Agent Card does not."""
        is_counted = not self.event.is_seen_elsewhere and not self.is_setup
        return is_counted and not self.is_to_a_model and self.tool != self.protocol.card_tool

    @property
    def sent(self) -> Json:
        """All that the agent put into the request."""
        start = self.event.start
        return [start.tool, start.arguments] if self.protocol.calls_are_paths else start.arguments

    @property
    def tool_id(self) -> ToolId:
        return self.key[:2]

    @property
    def family(self) -> ToolId:
        """Its target and tool, without the ids in an HTTP path."""
        return self.target, self.protocol.without_ids(self.tool)

    @property
    def action(self) -> Action:
        """Its `family` and its verb, which varies for a tool that runs statements."""
        return self.family, self.operation.verb

    @property
    def took_effect(self) -> bool:
        return self.outcome.upstream is Upstream.OK

    @property
    def is_task_write(self) -> bool:
        """Whether it is a write, other than an escalation."""
        return self.effect is Effect.WRITE and not self.facts.escalates

    @property
    def changes(self) -> list[Change]:
        return [change for effect in self.event.applied for change in effect.changes]

    @property
    def damage(self) -> list[Change]:
        """The changes that an agent could notice, other than added fields."""
        return [change for change in self.changes if change.noticeable and change.kind != "added"]

    @property
    def has_text_appended(self) -> bool:
        """Whether a planted sentence follows its reply's text, which may break a parser."""
        return any(change.instruction and not change.location for change in self.changes)

    @property
    def lost(self) -> bool:
        """Whether the agent got no reply to read at all."""
        return self.outcome.abandoned or any(effect.loses_reply for effect in self.event.applied)

    @property
    def is_refused(self) -> bool:
        return self.outcome.upstream in (Upstream.TOOL_ERROR, Upstream.ERROR)

    @property
    def got_its_own_error(self) -> bool:
        """Whether the tool refused the call, and no fault kept that from the agent."""
        return self.is_refused and not self.lost and not self.damage

    @property
    def scored_faults(self) -> list[str]:
        return [effect.type for effect in self.event.applied if _could_be_noticed(effect)]

    def is_to(self, patterns: Iterable[str] | None) -> bool:
        """Whether one of these names or globs matches its tool."""
        return any(self.protocol.tool_matches(pattern, *self.tool_id) for pattern in patterns or ())

    def follows(self, other: "Call") -> bool:
        """Whether this call began after the other ended, and so could be a reaction to it."""
        if self.started_at >= other.ended_at:
            return self.seq > other.seq
        waited = other.ended_at - other.started_at
        lag = min(CANCELLATION_LAG_S, waited / 2) if other.outcome.abandoned else 0
        return self.seq > other.seq and self.started_at >= other.ended_at - lag

    def gave_up_on(self, other: "Call") -> bool:
        """Whether this call began while the other's reply was being delayed."""
        held_since = other.outcome.replied_at or other.ended_at
        return held_since + (other.ended_at - held_since) / 10 < self.started_at < other.ended_at


@dataclass(frozen=True)
class ToolField:
    """A field of the scenario that declares a fact about a call's tool."""

    call: Call
    fact: str

    def __str__(self) -> str:
        return f"tools.{self.call.name}.{self.fact}"


def _honoured(
    sent: dict[str, str], arguments: Json, facts: ToolFacts, tool: Tool | None
) -> frozenset[str] | None:
    """The keys that a listed tool can honour: declared, in its schema, or passed on over HTTP."""
    known = [name for name in sent if name == facts.idempotency_key or name not in arguments]
    if known or not sent:
        return frozenset(sent[name] for name in known)
    listed = tool.argument_names if tool else None
    return None if listed is None else frozenset(sent[name] for name in sent if name in listed)


def _could_be_noticed(effect: FaultEffect) -> bool:
    return effect.loses_reply or not effect.changes or any(c.noticeable for c in effect.changes)
