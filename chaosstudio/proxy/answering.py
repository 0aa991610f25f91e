"""The last three steps in their order: forward, mutate and record, whatever the target does."""

import time
from collections.abc import Awaitable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

from chaosstudio.data.jsondata import json_or_absent
from chaosstudio.domain.events import Body, NoteKind, Upstream
from chaosstudio.domain.reply import Delivery, Failure, Reply
from chaosstudio.faults.chain import FaultChain, Firing
from chaosstudio.net.decoding import Undecodable
from chaosstudio.protocols.models import ModelAdapter
from chaosstudio.protocols.sse import event_bytes
from chaosstudio.proxy import headers, mutate
from chaosstudio.proxy.decide import NO_FAULTS
from chaosstudio.proxy.exchange import Call, Exchange, Overdue, outcome_now
from chaosstudio.proxy.http1.client import UpstreamResponse
from chaosstudio.proxy.http1.message import ConnectionLost
from chaosstudio.proxy.http1.pool import Unreachable
from chaosstudio.proxy.model_calls import ModelCall
from chaosstudio.proxy.oauth import challenges
from chaosstudio.proxy.relay import FramedResponse, TrueReply, relay
from chaosstudio.proxy.replay import replay
from chaosstudio.proxy.run_state import Crash

NO_RESPONSE = Body(status=0, text="", size=0)


async def answer_or_give_up(exchange: Exchange, faulted: Call | None, crash: Crash | None) -> None:
    """Answer an exchange. If the target fails or the agent goes, end its calls all the same."""
    try:
        with exchange.deadline:
            if exchange.responder.gone_at:
                exchange.agent_has_gone()
            if crash and not exchange.calls:
                await _answer_as_crashed(exchange, crash)
            else:
                await _answer(exchange, faulted)
    except Overdue:
        await exchange.end_all(Upstream.NO_REPLY if exchange.is_forwarded else Upstream.NOT_CALLED)
    except Unreachable as error:
        if not exchange.calls:
            cause = f"The target '{exchange.route.target.name}' was down. {error}"
            await exchange.route.run.note_once(NoteKind.UNREACHABLE, cause)
        await _answer_bad_gateway(exchange, Upstream.UNREACHABLE, str(error))
    except ConnectionLost as error:
        await _answer_bad_gateway(exchange, exchange.result_without_reply, str(error))
    except Undecodable as error:
        await _answer_bad_gateway(exchange, Upstream.ERROR, f"The reply cannot be read. {error}")


async def _answer(exchange: Exchange, faulted: Call | None) -> None:
    adapter, run, calls = exchange.adapter, exchange.route.run, exchange.calls
    if faulted and not faulted.decision.reply_faults.forwards:
        made_up = mutate.apply_faults_unforwarded(exchange, faulted)
        if change := faulted.decision.reply_faults.tool_change:
            made_up = await _as_unknown_tool(exchange, faulted, change, made_up)
        await _deliver(exchange, faulted, made_up)
        return

    # 3. Forward: to the live target, or to its recording.
    exchange.is_forwarded, rewrite = True, None
    if calls and calls[0].decision.request_faults and not calls[0].request.fetches_again:
        rewrite = mutate.apply_request_faults(adapter, calls[0])
    forward: AbstractAsyncContextManager[UpstreamResponse]
    if isinstance(adapter, ModelAdapter):
        is_watched = bool(calls) and run.watches_models
        forward = (
            ModelCall(exchange, adapter).forward(rewrite)
            if is_watched
            else exchange.send(exchange, rewrite)
        )
    elif exchange.route.target.name in run.recordings:
        replayed, exchange.unrecorded = await replay(run, adapter, exchange.recorder, rewrite)
        exchange.is_replayed, forward = True, nullcontext(replayed)
    else:
        forward = exchange.send(exchange, rewrite)

    async with forward as upstream:
        if faulted is None:
            # With no fault there is nothing to mutate, and the calls are recorded as they pass.
            await _relay_unfaulted(exchange, upstream)
        elif _is_only_late(exchange, faulted):
            if upstream.status < 300:
                await _delay_start(exchange, faulted)
            await relay(exchange, upstream)
        elif true := await FramedResponse(exchange, upstream).relay_until_reply(faulted):
            # 4. Mutate.
            reply = await mutate.apply_faults(exchange, faulted, true)
            await _deliver(exchange, faulted, reply, true)


def _relay_unfaulted(exchange: Exchange, upstream: UpstreamResponse) -> Awaitable[None]:
    adapter, route = exchange.adapter, exchange.route
    if adapter.awaits_tool_changes and route.target.name in route.run.changing_targets:
        return FramedResponse(exchange, upstream).relay_with_tool_changes()
    if adapter.reply_has_urls or exchange.edits_description:
        return FramedResponse(exchange, upstream).relay_edited()
    return relay(exchange, upstream)


async def _deliver(
    exchange: Exchange, call: Call, reply: mutate.FaultedReply, true: TrueReply | None = None
) -> None:
    """Record a faulted call and send its reply. One that stalls is recorded after the stall."""
    responder, recorder = exchange.responder, exchange.recorder
    if reply.is_damaged:
        recorder.learn_planted(reply.effects)
    delivered = NO_RESPONSE if reply.resets else None
    if reply.recorded:
        delivered = await exchange.body(*reply.recorded, damaged=reply.is_damaged)

    # 5. Record.
    async def record() -> None:
        outcome = outcome_now(
            Upstream.OK if true else Upstream.NOT_CALLED,
            true.body if true else None,
            replied_at=true.at if true else None,
            altered_response=delivered,
            effects=recorder.effects(reply.effects),
        )
        await exchange.end(call, outcome)

    await exchange.delay(reply.delay_ms)
    if not reply.stall_ms:
        await record()
    if reply.resets:
        responder.reset()
    elif reply.head is not None and not responder.started:
        await responder.send(reply.status, reply.head, reply.data)
    elif true:
        await true.response.replace_reply(reply.data, goes_on=reply.goes_on)
    if reply.stall_ms:
        await exchange.delay(reply.stall_ms)
        await record()
    if reply.hangs_up:
        responder.hang_up()


async def _as_unknown_tool(
    exchange: Exchange, call: Call, change: Firing, reply: mutate.FaultedReply
) -> mutate.FaultedReply:
    """Refuse a call as a server does that lacks the tool. The first refusal announces that."""
    adapter = exchange.adapter
    data = adapter.encode(adapter.unknown_tool(call.request))
    reply = replace(reply, data=data, recorded=(reply.status, data))
    is_news = await exchange.tool_changes.record(change, call.request.tool)
    exchange.has_changed_tools = is_news
    if is_news and adapter.takes_notices:
        head = headers.json_headers()
        head["Content-Type"] = "text/event-stream"
        events = event_bytes(adapter.tools_changed()) + adapter.as_stream(json_or_absent(data))
        return replace(reply, head=head, data=events)
    return reply


def _is_only_late(exchange: Exchange, call: Call) -> bool:
    """Whether only delays fired on a reply that may stream, which then need not be buffered."""
    adapter, decision = exchange.adapter, call.decision
    may_change = decision.part_injections or adapter.reply_has_urls
    if call.is_continued:  # Only the reply can tell whether it is the result.
        return False
    return adapter.stream_is_one_reply and decision.reply_faults.only_delays and not may_change


async def _delay_start(exchange: Exchange, call: Call) -> None:
    reply, effects = call.decision.reply_faults.apply(Reply())
    call.decision = call.decision._replace(reply_faults=NO_FAULTS)
    call.effects, call.replied_at = call.effects + effects, time.time()
    await exchange.delay(reply.delay_ms)


async def _answer_as_crashed(exchange: Exchange, crash: Crash) -> None:
    """Fail a request that holds no call, since a fault has ended its target or its access."""
    reply, _ = FaultChain([crash.firing]).apply(Reply(session_lost=crash.is_over))
    if reply.failure is None:
        exchange.responder.reset()
        return
    failure = replace(reply.failure, delivery=Delivery.TRANSPORT)
    status, message = exchange.adapter.error_reply(failure)
    head = headers.json_headers(*failure.headers)
    challenges.add_metadata(head, exchange.route)
    await exchange.responder.send(status, head, exchange.adapter.encode(message))


async def _answer_bad_gateway(exchange: Exchange, result: Upstream, cause: str) -> None:
    """End the calls of an exchange whose target failed by itself, and tell the agent."""
    if exchange.responder.started:
        await exchange.end_all(result, proxy_error=cause)
        exchange.responder.hang_up()
        return
    text = f"Chaos Studio could not get a reply from the target '{exchange.route.target.name}'."
    status, message = exchange.adapter.error_reply(Failure(502, f"{text} {cause}"))
    data = exchange.adapter.encode(message)
    delivered = await exchange.body(status, data)
    await exchange.end_all(result, proxy_error=cause, altered_response=delivered)
    await exchange.responder.send(status, headers.json_headers(), data)
