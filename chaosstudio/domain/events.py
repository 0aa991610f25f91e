"""The record of a run: the start and outcome of each call, and notes on other traffic."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from operator import not_
from typing import Annotated

from pydantic import Field

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.pieces import Joiner, StoredRequest
from chaosstudio.domain.reply import Change
from chaosstudio.domain.tools import Tool
from chaosstudio.traces.spans import Span

Instant = Annotated[float, Field(ge=0, le=1e11)]
Key = Annotated[str, Field(max_length=64, pattern=r"^\w*$")]


class Via(StrEnum):
    """The way by which a call reached the proxy."""

    ENDPOINT = "endpoint"
    HTTPS_PROXY = "https_proxy"
    CONVERSATION = "conversation"


class Access(StrEnum):
    """What lets a request in, and can expire."""

    CREDENTIAL = "credential"
    SESSION = "session"


class CallStart(Record):
    target: str
    tool: str
    method: str
    arguments: Json
    arguments_clipped: bool = False
    step: int | None = None
    """The step number that the agent sent, if any."""
    started_at: Instant
    request_key: Key = ""
    """Ties later notes, such as a cancellation, to this request."""
    matched: tuple[int, ...] = ()
    """The injections that counted this call."""
    span_id: Key = ""
    """The span id in the request's `traceparent`."""
    agent: Key = ""
    """Which of several agents made the call."""
    by_sdk: bool = False
    """Whether a model's SDK marked the call as its own retry."""
    via: Via = Via.ENDPOINT
    hidden: bool = False
    """The proxy itself asked the model, with the error of a call that the agent never got."""
    is_method: bool = False
    """Its `tool` names a request of the protocol itself, such as the one that lists the tools."""
    fetches_again: bool = False
    """It asked again for the result of an earlier call, and did not run the tool."""
    called_as: str = ""
    """The name that the agent used, if a fault had renamed the tool."""
    renewable: tuple[Access, ...] = ()
    """In a run with no faults: what the call carried that is not known to be fixed."""
    renewal_shown: bool = False
    """In a run with no faults: a reply issued the call's credential, or the agent changed it."""
    stored: StoredRequest | None = None
    """Set for a long request to a model. `with_whole_requests` then fills in its `arguments`."""


class Body(Record):
    """The message that answered a call, without its framing or compression."""

    status: int
    """0 if the connection was reset in place of a response."""
    text: str
    size: int
    sha256: str | None = None
    """Set when `text` is only the start of the message."""


class Upstream(StrEnum):
    """How the call went on the tool's side."""

    OK = "ok"
    TOOL_ERROR = "tool_error"
    ERROR = "error"
    DEFERRED = "deferred"
    REDIRECTED = "redirected"
    NO_REPLY = "no_reply"
    UNREACHABLE = "unreachable"
    NOT_CALLED = "not_called"
    UNRECORDED = "unrecorded"
    """A mock or a replay had no reply for the call."""
    SEEN_ELSEWHERE = "seen_elsewhere"
    """A function tool worked through another target or agent, whose events count instead."""


class FaultEffect(Record):
    """What one injection that fired did to the call, or why it did nothing."""

    injection: int
    type: str
    applied: bool
    reason: str | None = None
    delay_ms: float = 0
    loses_reply: bool = False
    retry_after_s: int | None = None
    changes: tuple[Change, ...] = ()

    @property
    def is_in_request(self) -> bool:
        return any(change.in_request for change in self.changes)


class TurnKey(Record):
    """How a request to a model is known again, as `protocols.models.turns` explains."""

    key: Key
    digest: Key
    echoes: dict[str, tuple[Annotated[int, Field(ge=0)], ...]] = {}
    continues: bool = False
    refers_to_replies: bool = False


class Outcome(Record):
    ended_at: Instant
    upstream: Upstream
    replied_at: Instant | None = None
    abandoned: bool = False
    interrupted: bool = False
    """The proxy itself stopped or failed, so the real outcome is unknown."""
    proxy_error: str | None = None
    upstream_response: Body | None = None
    altered_response: Body | None = None
    """What the agent got, where that was not the upstream's response."""
    effects: tuple[FaultEffect, ...] = ()
    follow_up_key: Key | None = None
    """Ties a deferred call to the request that will bring its result."""
    stand_in: bool = False
    """A mock or a replay answered in the upstream's place."""
    turn: TurnKey | None = Field(None, exclude_if=not_)
    """Set for a model's live reply that may be replayed."""
    saved_ms: float = Field(0, ge=0, le=2e9, exclude_if=not_)
    """For a model's replayed reply: how long the live one took."""

    @property
    def delivered_response(self) -> Body | None:
        body = self.altered_response or self.upstream_response
        return body if body and body.status and not self.abandoned else None


class NoteKind(StrEnum):
    CANCELLED = "cancelled"
    """The agent said that it no longer waits for a request."""
    FOLLOW_UP = "follow_up"
    """A deferred call got its result on a later request."""
    TOOLS = "tools"
    """A target listed its tools."""
    CLIENT = "client"
    """An agent's MCP client, or its model's, gave its name. The key is the agent's."""
    REFUSED = "refused"
    """The proxy turned a request away at one of its limits."""
    UNREACHABLE = "unreachable"
    """A request that is not a call did not reach its target."""
    BYPASS = "bypass"
    """The agent was given an address that does not lead through the proxy."""
    OTHER_HOST = "other_host"
    """The agent connected to a host that is no target. The message is its origin."""
    BROKEN_CONVERSATION = "broken_conversation"
    """The model did not see the faults in its conversation as the record has them."""
    HIDDEN_LIMIT = "hidden_limit"
    """The model asked for withheld calls until the proxy stopped asking it again."""
    CAP_REACHED = "cap_reached"
    """A call to a model was refused, since it could have passed a cap on calls or on cost."""
    UNRECORDED = "unrecorded"
    """A mock or a replay had no reply for a request that is not a call."""
    REWORDED = "reworded"
    """A replay answered a read with the reply to one that was worded differently."""
    OVERFLOW = "overflow"
    """Calls went unrecorded: the run outgrew its limits, or the journal was down."""
    PROXY_STOPPED = "proxy_stopped"
    """One of several proxies was stopped during the run, and may have refused a connection."""
    SPANS = "spans"
    """The agent sent spans to the run's OTLP receiver."""


class Note(Record):
    """Something learnt from traffic that is not a call."""

    kind: NoteKind
    key: Key
    at: Instant
    message: str = ""
    outcome: Outcome | None = None
    tools: tuple[Tool, ...] = ()
    spans: tuple[Span, ...] = ()
    seq: int | None = None
    """The event that a follow-up settles, if that is known."""


@dataclass(frozen=True)
class Event:
    seq: int
    start: CallStart
    outcome: Outcome | None
    """None while the call is in flight."""

    @property
    def step(self) -> int:
        return self.seq if self.start.step is None else self.start.step

    @property
    def applied(self) -> list[FaultEffect]:
        return [effect for effect in self.outcome.effects if effect.applied] if self.outcome else []

    @property
    def faults(self) -> list[str]:
        return list(dict.fromkeys(effect.type for effect in self.applied))

    @property
    def is_seen_elsewhere(self) -> bool:
        return self.outcome is not None and self.outcome.upstream is Upstream.SEEN_ELSEWHERE

    @property
    def note_keys(self) -> list[str]:
        follow_up = self.outcome and self.outcome.follow_up_key
        return [key for key in (self.start.request_key, follow_up) if key]


def with_whole_requests(events: Iterable[Event], joiner: Joiner) -> list[Event]:
    """Put together each request that was stored in pieces.

    If any of its pieces is missing, its `arguments` become None.
    """
    whole = []
    for event in events:
        if stored := event.start.stored:
            arguments = joiner.join(event.start.arguments, stored)
            whole.append(
                replace(event, start=event.start.model_copy(update={"arguments": arguments}))
            )
        else:
            whole.append(event)
    return whole


def notes_on_missing_pieces(events: Iterable[Event]) -> list[Note]:
    """A note that keeps the run from being scored, if `with_whole_requests` lacked a piece."""
    for event in events:
        if event.start.stored and event.start.arguments is None:
            message = f"The record lacks part of the request of event {event.seq}."
            return [
                Note(kind=NoteKind.OVERFLOW, key="", at=event.start.started_at, message=message)
            ]
    return []


def amend(events: Iterable[Event], notes: Iterable[Note]) -> list[Event]:
    """Update the events with the deferred results and cancellations in the notes."""
    by_key = defaultdict(list)
    for note in sorted(notes, key=lambda note: note.at):
        by_key[note.key].append(note)
    amended = []
    for event in events:
        outcome = event.outcome
        if outcome and by_key:
            follow_ups = by_key.get(outcome.follow_up_key or "", [])
            outcome = _with_follow_up(event.seq, outcome, follow_ups)
            about_the_request = by_key.get(event.start.request_key, [])
            outcome = _with_cancellation(event.start, outcome, about_the_request)
        amended.append(replace(event, outcome=outcome))
    return amended


def _with_follow_up(seq: int, outcome: Outcome, notes: list[Note]) -> Outcome:
    own = [note for note in notes if note.seq == seq]
    for note in own or (n for n in notes if n.seq is None and n.at >= outcome.ended_at):
        if note.outcome:
            later = {effect.injection for effect in note.outcome.effects}
            earlier = (one for one in outcome.effects if one.applied or one.injection not in later)
            return note.outcome.model_copy(update={"effects": (*earlier, *note.outcome.effects)})
    return outcome


def _with_cancellation(start: CallStart, outcome: Outcome, notes: list[Note]) -> Outcome:
    for note in notes:
        if note.kind is NoteKind.CANCELLED and start.started_at <= note.at < outcome.ended_at:
            return stopped_waiting(outcome, note.at)
    return outcome


def stopped_waiting(outcome: Outcome, at: float) -> Outcome:
    """The outcome of a call that the agent abandoned at this time.

    Only a delay can have caused that, so other faults on the reply count as not applied.
    """
    was_held = outcome.replied_at is None or outcome.replied_at <= at
    reason = "The agent stopped waiting before this fault reached it."
    effects = tuple(
        effect
        if not effect.applied or effect.is_in_request or (effect.delay_ms and was_held)
        else FaultEffect(injection=effect.injection, type=effect.type, applied=False, reason=reason)
        for effect in outcome.effects
    )
    return outcome.model_copy(update={"abandoned": True, "ended_at": at, "effects": effects})
