"""The fourth step: applying a call's faults, and working out the bytes that the agent gets.

Faults act on a `Reply`, which has no protocol in it. The adapter turns the result back into a
message. Nothing here writes to the agent.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from multidict import CIMultiDict

from chaosstudio.data.jsondata import Json
from chaosstudio.domain.events import FaultEffect
from chaosstudio.domain.reply import Delivery, Part, Payload, Reply
from chaosstudio.faults.base import Stage
from chaosstudio.faults.chain import FaultChain, Firing
from chaosstudio.protocols.base import ProtocolAdapter, Rewrite
from chaosstudio.protocols.models import ModelAdapter
from chaosstudio.protocols.sse import SseEvent
from chaosstudio.proxy.decide import NO_FAULTS, decide_on_parts
from chaosstudio.proxy.exchange import Call, Exchange
from chaosstudio.proxy.headers import json_headers
from chaosstudio.proxy.oauth import challenges
from chaosstudio.proxy.relay import TrueReply

_REPLACEMENT_CHARACTER, _NOT_UTF8 = "\ufffd".encode(), b"\xff"
Effects = tuple[FaultEffect, ...]


@dataclass(frozen=True)
class FaultedReply:
    """What the agent gets for a call on which faults fired."""

    effects: Effects
    delay_ms: float
    status: int = 0
    head: CIMultiDict[str] | None = None
    """None if `data` goes on the end of the target's own response."""
    data: bytes = b""
    recorded: tuple[int, bytes] | None = None
    """The status and body that the record shows as delivered. None for the true reply."""
    is_damaged: bool = False
    """It is the true reply with changes, and may hold a falsified secret."""
    stall_ms: float = 0
    hangs_up: bool = False
    resets: bool = False
    goes_on: bool = False
    """Whether the rest of the target's stream follows `data`."""


def apply_request_faults(adapter: ProtocolAdapter, call: Call) -> Rewrite | None:
    """Return the request as the call's faults leave it, or None if they change nothing."""
    request = call.request
    # One at a time, since one may move the turns that the next looks for.
    for firing in call.decision.request_faults.firings:
        altered, effects = FaultChain([firing]).apply(Reply(ask=adapter.ask(request)))
        call.effects += effects
        if altered.changes:
            request = replace(request, arguments=altered.ask.arguments)
    call.decision = call.decision._replace(request_faults=NO_FAULTS)
    return None if request is call.request else adapter.rewrite_request(request.arguments)


def apply_faults_unforwarded(exchange: Exchange, call: Call) -> FaultedReply:
    """Make up the reply to a call that a fault keeps from its target."""
    reply, effects = call.decision.reply_faults.apply(_reply_to(exchange, call, Payload()))
    return _substitute(exchange, reply, effects, None)


async def apply_faults(exchange: Exchange, call: Call, true: TrueReply) -> FaultedReply:
    """Apply a call's faults to the target's reply, with those aimed at a part that it has."""
    adapter, run = exchange.adapter, exchange.route.run
    injections, tool_calls = run.plan.injections, _tool_calls_of(adapter, true.message)
    possible = [
        index
        for index in call.decision.part_injections
        if (injections[index].call_number or 0) <= len(tool_calls)
    ]
    decision = call.decision._replace(part_injections=possible)
    aimed = await decide_on_parts(run, decision, adapter.parts_of(true.message), call.step)
    # One part of a reply can be changed, and the first mutation picks it.
    mutations = [firing for firing in aimed if firing.fault.stage is Stage.MUTATE]
    aims = [
        (one.part, one.call_number) for one in (injections[m.moment.injection] for m in mutations)
    ]
    part, number = aims[0] if aims else (None, None)
    others = [firing for firing, its in zip(mutations, aims, strict=True) if its != aims[0]]
    firings = [*call.decision.reply_faults.firings, *(one for one in aimed if one not in others)]

    payloads = _payloads_of(adapter, true.message, part)
    earlier = (await exchange.earlier_replies(call, true.message)).get(part)
    recalled = [] if earlier is None else _payloads_of(adapter, earlier, part)
    asked, chain = _reply_to(exchange, call, Payload()), FaultChain(firings)
    for position in [number - 1] if number else _drawn_order(len(payloads), firings):
        before = replace(asked, payload=payloads[position])
        if recalled:
            payload = recalled[min(position, len(recalled) - 1)]
            before = replace(before, earlier=replace(payload, origin=None if part else earlier))
        reply, effects = chain.apply(before)
        if reply.changes:
            break
    reason = "Another fault on the same call is aimed at the other part of the reply."
    effects += tuple(firing.skipped(reason) for firing in others)

    if reply.failure or reply.resets:
        return _substitute(exchange, reply, effects, true)
    if replace(reply, delay_ms=0) == before and not adapter.reply_has_urls:
        is_stream = true.response.is_stream
        return FaultedReply(effects, reply.delay_ms, data=true.frame.raw, goes_on=is_stream)
    message = true.message
    if reply.is_blank or reply.page is not None:
        return _damaged(exchange, reply, effects, true, None)
    if reply.payload != before.payload:
        message = reply.payload.origin or message
        if isinstance(adapter, ModelAdapter):
            message = adapter.with_payload(message, reply.payload, part, position)
        else:
            message = adapter.with_payload(message, reply.payload, part)
    if not exchange.route.keeps_address:
        message = adapter.with_proxy_urls(message, exchange.route.public_url)
    return _damaged(exchange, reply, effects, true, message)


def _drawn_order(count: int, firings: Sequence[Firing]) -> list[int]:
    """Return the order in which to try a reply's tool calls, until the faults change one."""
    mutation = next((firing for firing in firings if firing.fault.stage is Stage.MUTATE), None)
    return mutation.moment.dice("tool call").sample(range(count), count) if mutation else [0]


def _reply_to(exchange: Exchange, call: Call, payload: Payload) -> Reply:
    plan, target = exchange.route.run.plan, exchange.route.target.name
    return Reply(
        payload=payload,
        output_schema=plan.output_schemas.get(target, {}).get(call.request.tool),
        schema_hidden=plan.hide_output_schemas,
        ask=exchange.adapter.ask(call.request),
        session_lost=call.decision.session_lost,
    )


def _tool_calls_of(adapter: ProtocolAdapter, message: Json) -> list[Payload]:
    return adapter.tool_calls_of(message) if isinstance(adapter, ModelAdapter) else []


def _payloads_of(adapter: ProtocolAdapter, message: Json, part: Part | None) -> list[Payload]:
    """Return what a fault may be aimed at: each tool call of a model, or else the one payload."""
    if part is not Part.CONTENT and (tool_calls := _tool_calls_of(adapter, message)):
        return tool_calls
    return [adapter.parts_of(message)[part] if part else adapter.payload_to_damage(message)]


def _substitute(
    exchange: Exchange, reply: Reply, effects: Effects, true: TrueReply | None
) -> FaultedReply:
    """Answer with nothing of the target's: an error, a made-up success, or a reset."""
    adapter, has_started = exchange.adapter, exchange.responder.started
    if failure := reply.failure:
        # After a question from the server, the status has gone out and cannot be taken back.
        if has_started and failure.delivery is Delivery.TRANSPORT:
            failure = replace(failure, delivery=Delivery.PROTOCOL)
        status, message = adapter.error_reply(failure)
    elif reply.is_lost:
        return FaultedReply(effects, reply.delay_ms, resets=True)
    else:
        status, message = 200, adapter.success(reply.payload)
    data, head = adapter.encode(message), json_headers(*failure.headers if failure else ())
    challenges.add_metadata(head, exchange.route)
    faulted = FaultedReply(effects, reply.delay_ms, status, head, data, recorded=(status, data))
    if true and (has_started or (status == 200 and not adapter.stream_is_one_reply)):
        response = true.response
        if response.is_stream:
            data = response.framed_like(true.frame, message)
            return replace(faulted, head=None, data=data, goes_on=not adapter.stream_is_one_reply)
        return replace(faulted, status=response.status, head=response.head_for(len(data)))
    if status == 200 and adapter.wants_stream:
        head["Content-Type"] = "text/event-stream"
        return replace(faulted, data=adapter.as_stream(message))
    return faulted


def _damaged(
    exchange: Exchange, reply: Reply, effects: Effects, true: TrueReply, message: Json
) -> FaultedReply:
    """Encode a changed message, or with None a page or a blank, and then damage its bytes."""
    adapter, response = exchange.adapter, true.response
    is_page = reply.page is not None and not exchange.responder.started
    stays_a_stream = response.is_stream and not is_page and not reply.is_blank
    is_whole_stream = stays_a_stream and adapter.stream_is_one_reply
    if reply.is_blank or reply.page is not None:
        whole = (reply.page or "").encode()
    else:
        if message is true.message:
            whole = true.frame.raw if is_whole_stream else true.frame.data or b""
        elif reply.payload.origin:  # Another reply stands in for the whole of this one.
            whole = adapter.as_stream(message) if is_whole_stream else adapter.encode(message)
        elif is_whole_stream:
            whole = adapter.edit_stream(true.frame.raw, true.message, message)
        else:
            whole = adapter.edit_body(true.frame.data or b"", true.message, message)
        if reply.invalid_bytes:
            whole = whole.replace(_REPLACEMENT_CHARACTER, _NOT_UTF8)
        whole = _start_of(whole, reply.truncate_at)
    if reply.cut_at and len(whole.rstrip()) < 2:  # Only the head is left to withhold.
        return FaultedReply(effects, reply.delay_ms + reply.stall_ms, resets=True)

    data = recorded = _start_of(whole, reply.cut_at)
    if is_whole_stream and message is not None:
        # In a stream's small pieces, a secret would go unrecognised.
        recorded = _start_of(_start_of(adapter.encode(message), reply.truncate_at), reply.cut_at)
    head = None if stays_a_stream else response.head_for(len(whole))
    if head and is_page:
        head["Content-Type"] = "text/html; charset=utf-8"
    if stays_a_stream and not is_whole_stream:
        event = SseEvent(true.frame.raw).with_data(data)
        data = event.without(b"id").up_to_end_of_data() if reply.cut_at else event.raw
    is_replaced = is_whole_stream and bool(reply.is_lost or reply.payload.origin)
    return FaultedReply(
        effects,
        reply.delay_ms,
        response.status,
        head,
        data,
        (response.status, recorded),
        is_damaged=True,
        stall_ms=reply.stall_ms,
        hangs_up=bool(reply.cut_at),
        goes_on=stays_a_stream and not (reply.cut_at or is_replaced),
    )


def _start_of(data: bytes, share: float | None) -> bytes:
    """Return this share of the bytes, but at least one and never all. With None, return all."""
    length = len(data.rstrip())
    return data if share is None else data[: min(max(int(length * share), 1), length - 1)]
