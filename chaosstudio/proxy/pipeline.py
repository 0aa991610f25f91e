"""A request's whole way through the proxy: route, decide, forward, mutate, record."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace

from chaosstudio.data.jsondata import json_bytes, json_or_absent
from chaosstudio.domain.events import Body, NoteKind, Upstream
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.reply import Delivery, Failure, Reply
from chaosstudio.faults.chain import FaultChain, Firing
from chaosstudio.journal.interface import JournalDown, RunClosed, RunFull
from chaosstudio.net.decoding import Undecodable
from chaosstudio.protocols.base import CallRequest, FollowUp, ProtocolAdapter, Rewrite, parse_step
from chaosstudio.protocols.models import ModelAdapter
from chaosstudio.protocols.sse import event_bytes
from chaosstudio.proxy import headers, mutate
from chaosstudio.proxy.addresses import RECEIVER
from chaosstudio.proxy.conversation import Conversation
from chaosstudio.proxy.decide import NO_FAULTS, decide
from chaosstudio.proxy.deferred import DeferredCalls
from chaosstudio.proxy.exchange import Call, Exchange, Overdue, outcome_now
from chaosstudio.proxy.expiry import apply_expiry, renewable_in
from chaosstudio.proxy.http1.client import UpstreamResponse
from chaosstudio.proxy.http1.message import ConnectionLost
from chaosstudio.proxy.http1.pool import ConnectionPool, Unreachable, UpstreamRequest
from chaosstudio.proxy.http1.server import ClientRequest
from chaosstudio.proxy.memory import MemoryBudget, Reservation
from chaosstudio.proxy.metrics import Metrics
from chaosstudio.proxy.oauth import challenges
from chaosstudio.proxy.oauth import endpoints as oauth
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.receiver import is_for_the_receiver, receive_spans, refuse_export
from chaosstudio.proxy.recorder import Recorder
from chaosstudio.proxy.relay import FramedResponse, TrueReply, relay
from chaosstudio.proxy.replay import replay
from chaosstudio.proxy.requests import read_body, read_request
from chaosstudio.proxy.responder import REFUSALS, Refusal, failure_of, refusal_reply
from chaosstudio.proxy.routing import Route, Router
from chaosstudio.proxy.run_state import Crash, RunState
from chaosstudio.proxy.tool_changes import ToolChanges
from chaosstudio.proxy.tracker import ExchangeTracker

logger = logging.getLogger(__name__)

NO_RESPONSE = Body(status=0, text="", size=0)


class Pipeline:
    def __init__(
        self, router: Router, tracker: ExchangeTracker, pool: ConnectionPool, budget: MemoryBudget
    ) -> None:
        self._router, self._tracker, self._pool, self._budget = router, tracker, pool, budget
        self.metrics = Metrics()

    async def serve(self, request: ClientRequest) -> None:
        """Route an HTTP request and handle it, or tell the agent why it is refused."""
        router, memory, exchange = self._router, Reservation(self._budget), None
        try:
            # 1. Route: the token names the plan, and the path names the target.
            if request.path.startswith(oauth.PREFIXES) and router.has_own_address:
                await oauth.serve_oauth(request, router, self._pool, memory)
                return
            endpoint, path = await router.endpoint_of(request, request.path)
            memory.workspace = endpoint.plan.workspace_id
            if path.target == RECEIVER:
                body = await read_body(request, endpoint, memory)
                await receive_spans(request, path.rest, body, endpoint, router)
                return
            route = router.route(request, endpoint, path)
            adapter, size = await read_request(request, endpoint, path, memory)
            if route.keeps_address:
                adapter.reply_has_urls = False
            if route.is_stable:
                route = route.to(await self._run_behind(route, request, adapter) or endpoint)
            redactor = await route.run.redactor_for(request.headers, adapter.credentials)
            recorder = Recorder(route.run, route.target, redactor, route.via)
            exchange = Exchange(route, adapter, request, recorder, self._send, memory, size)
            await self._handle_routed(exchange)
        except REFUSALS as error:
            if isinstance(error, JournalDown):
                self._tracker.on_journal_down()
            self.metrics.refusals[await _refuse(request, error, exchange)] += 1
        except ConnectionLost:
            request.hang_up()
        except Exception:
            logger.exception("A request could not be admitted")
        finally:
            memory.release()
            if not request.started:
                request.hang_up()

    def _handle_routed(self, exchange: Exchange) -> Awaitable[None]:
        """A model's exchange may also carry calls to the agent's function tools."""
        route, adapter = exchange.route, exchange.adapter
        functions = route.run.functions_of.get(route.target.name)
        if functions and adapter.calls and isinstance(adapter, ModelAdapter):
            return Conversation(exchange, adapter, functions).answer(self.handle)
        return self.handle(exchange)

    async def _run_behind(
        self, stable: Route, request: ClientRequest, adapter: ProtocolAdapter
    ) -> OpenRun | None:
        """Return the run that a request to a stable endpoint belongs to, if it concerns one."""
        if not (adapter.concerns_a_run or adapter.method_call or adapter.awaits_tool_changes):
            return None
        run = await self._router.active_run(request, stable.endpoint, has_calls=bool(adapter.calls))
        is_aimed_at = run is not None and stable.target.name in run.methods
        return run if adapter.concerns_a_run or is_aimed_at else None

    async def handle(self, exchange: Exchange) -> None:
        """Take a routed exchange through the other steps. Stdio enters here.

        Raises one of REFUSALS, and then nothing has been forwarded or answered.
        """
        tracker, run = self._tracker, exchange.route.run
        try:
            if tracker.add(exchange) > run.plan.limits.max_calls_in_flight:
                limit = run.plan.limits.cite("max_calls_in_flight")
                message = f"The workspace has more calls in flight than {limit}."
                await run.note_refused(message)
                raise Refusal(429, message)
            # 2. Decide: record each call's start, and see which faults fire on it.
            calls = await self._begin_calls(exchange)
            crash = await _apply_crash(exchange, calls) if exchange.route.run.may_crash else None
            if exchange.route.run.may_expire:
                expired = await apply_expiry(exchange, calls)
                crash = crash or (Crash(expired, is_over=False) if expired else None)
            asked = exchange.adapter.follow_up
            if asked and exchange.route.run.plan.injections and not (calls or crash):
                calls = await _continue_call(exchange, asked)
            exchange.calls, exchange.is_admitted = calls, True
            self.metrics.calls += len(exchange.adapter.calls)
            if faulted := _faulted_call(exchange):
                self.metrics.faulted += bool(faulted.decision.reply_faults)
            try:
                await _answer_or_give_up(exchange, faulted, crash)
                await exchange.responder.complete()
            except JournalDown:  # The agent must not get an answer that the record lacks.
                tracker.on_journal_down()
                exchange.responder.hang_up()
            except Exception:
                logger.exception(
                    "A request failed inside the proxy, and its run will not be scored"
                )
                await _abort(exchange, "The proxy failed during this call. Its log has the cause.")
            except asyncio.CancelledError:
                await _abort(exchange, exchange.why_cancelled)
        finally:
            tracker.remove(exchange)

    async def _begin_calls(self, exchange: Exchange) -> list[Call]:
        route, adapter = exchange.route, exchange.adapter
        run = route.run
        if run.plan.standing:  # A stable endpoint records nothing between runs.
            return []
        if run.methods:
            exchange.adapter = adapter = await _as_aimed_at(exchange)
        try:
            if not adapter.calls and not await run.journal.is_open(run.plan.run_id):
                raise RunClosed
            await _note_client(exchange)
            calls = [await _begin_call(exchange, request) for request in adapter.calls]
            calls = calls or await _begin_again(exchange)
        except RunFull as full:
            raise Refusal(429, await run.note_overflow(full)) from None
        except RunClosed:
            if not route.is_stable:
                raise
            # The run has just ended, so this is the stable endpoint's plain traffic.
            exchange.route = route = route.to(route.endpoint)
            exchange.recorder = Recorder(route.run, route.target, route.run.redactor)
            return []
        except JournalDown:
            self._tracker.refused_runs.add(run)
            raise
        if self._tracker.refused_runs:
            await self._tracker.record_refused_calls()
        return calls

    def _send(self, exchange: Exchange, rewrite: Rewrite | None) -> UpstreamRequest:
        """Build the HTTP request to a live target."""
        request, target, path = exchange.adapter.request, exchange.route.target, exchange.route.path
        assert path is not None
        head, body = headers.for_upstream(request.headers, target.headers or {}), request.raw
        if exchange.route.keeps_address:
            headers.keep_address(head, request.headers)
        if isinstance(exchange.adapter, ModelAdapter):
            headers.drop_other_keys(head, target.headers or {})
            rest = exchange.adapter.path_under(target.address)
            if rest != request.path and not exchange.route.keeps_address:
                path = path._replace(rest=rest)
        if rewrite:
            if rewrite.body != body:
                headers.drop_body_headers(head)
            path, body = path._replace(query=rewrite.query), rewrite.body
        url = path.upstream_url(target.url or "")
        return UpstreamRequest(self._pool, request.method, url, head, body)


async def _as_aimed_at(exchange: Exchange) -> ProtocolAdapter:
    """Return the request with a call for a method that the run aims at, and a tool's true name."""
    run, target, adapter = exchange.route.run, exchange.route.target.name, exchange.adapter
    adapter.count_as_call(run.methods.get(target, ()))
    if target in run.changing_targets and (name := adapter.tool_named):
        true_name = await ToolChanges(run, target).true_name(name)
        if true_name != name:
            return adapter.with_tool_named(true_name)
    return adapter


async def _continue_call(exchange: Exchange, asked: FollowUp) -> list[Call]:
    """Return the deferred call whose result a request asks for, with the faults that wait."""
    run = exchange.route.run
    waiting = DeferredCalls(run)
    if (deferred := await waiting.find(asked.key)) is None:
        return []
    if asked.request_key and deferred.firings:
        await waiting.link_request(asked.request_key, deferred)
    call = Call(deferred.request(asked), deferred.seq, deferred.step, deferred.decision(run))
    call.follow_up_key, call.is_continued = asked.key, True
    return [call]


async def _begin_again(exchange: Exchange) -> list[Call]:
    """Begin a new call, if a request asks once more for a result that a fault has spoilt."""
    run, asked = exchange.route.run, exchange.adapter.follow_up
    if asked is None or not run.plan.injections:
        return []
    deferred = await DeferredCalls(run).find(asked.key)
    if deferred is None or not deferred.is_spoilt:
        return []
    request = replace(deferred.request(asked), fetches_again=not asked.runs_the_tool)
    call = await _begin_call(exchange, request)
    call.follow_up_key = asked.key
    return [call]


async def _note_client(exchange: Exchange) -> None:
    """Record what the agent's client says besides its calls: its name, and what it gives up on."""
    adapter, recorder = exchange.adapter, exchange.recorder
    if adapter.client:
        await recorder.client_seen(exchange.route.caller, adapter.client)
    for key in adapter.cancelled:
        await recorder.cancelled(key)


async def _refuse(request: ClientRequest, error: Exception, exchange: Exchange | None) -> int:
    """Tell the agent why its request is refused, in that request's protocol. Return the status."""
    if is_for_the_receiver(request):
        return await refuse_export(request, failure_of(error))
    status, message = refusal_reply(error, exchange.adapter if exchange else None)
    wait = [("Retry-After", "1")] if status in (429, 503) else []
    await request.send(status, headers.json_headers(*wait), json_bytes(message))
    return status


async def _begin_call(exchange: Exchange, call: CallRequest) -> Call:
    route, request, size = exchange.route, exchange.adapter.request, exchange.request_size
    if call.fetches_again:  # It stands for the call, which was a POST.
        request, size = request._replace(method="POST"), len(json_bytes(call.arguments))
    if (step := parse_step(request.headers.get("X-Chaos-Step"))) is None:
        step = call.step
    if step is None and route.run.has_a_model:
        step = await RunState(route.run).step_of(route.target.name, call)
    seq, counts = await exchange.recorder.begin(
        call, request.method, step, route.caller, size, renewable_in(exchange)
    )
    step = seq if step is None else step
    if route.run.has_wrappers and route.target.kind not in MODEL_KINDS:
        await RunState(route.run).note_tool_call(route.target, request.method, call)
    decision = await decide(route.run, counts, step)
    if route.target.name in route.run.changing_targets:
        is_spared = bool(call.called_as) or call.fetches_again or call.is_method
        changes = ToolChanges(route.run, route.target.name)
        decision = await changes.decide(decision, call.tool, is_spared=is_spared)
    return Call(call, seq, step, decision)


async def _apply_crash(exchange: Exchange, calls: list[Call]) -> Crash | None:
    """Return the earlier crash that hits these calls, or note that one of them is a crash."""
    state, target = RunState(exchange.route.run), exchange.route.target.name
    crash = await state.crash_of(target, exchange.adapter.session)
    for call in calls:
        if crash:
            call.decision = call.decision.after(crash)
        elif firing := call.decision.reply_faults.outage:
            await state.record_crash(target, firing)
    return crash


def _faulted_call(exchange: Exchange) -> Call | None:
    """Return the call whose reply faults may change. Only an exchange of one call has such."""
    for call in exchange.calls:
        decision = call.decision
        if exchange.adapter.why_no_faults:  # All its faults are recorded as skipped.
            faults = FaultChain([*decision.request_faults.firings, *decision.reply_faults.firings])
            call.decision = decision._replace(request_faults=NO_FAULTS, reply_faults=faults)
        elif decision.reply_faults or decision.part_injections:
            return call
    return None


async def _answer_or_give_up(exchange: Exchange, faulted: Call | None, crash: Crash | None) -> None:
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
    if exchange.route.target.name in run.recordings:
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
    adapter, route = exchange.adapter, exchange.route
    data = adapter.encode(adapter.unknown_tool(call.request))
    reply = replace(reply, data=data, recorded=(reply.status, data))
    is_news = await ToolChanges(route.run, route.target.name).record(change, call.request.tool)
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


async def _abort(exchange: Exchange, cause: str) -> None:
    """End the calls as interrupted by the proxy, so that the agent is not scored for it."""
    with suppress(JournalDown):
        outcome = outcome_now(Upstream.NO_REPLY, interrupted=True, proxy_error=cause)
        while exchange.calls:
            call = exchange.calls.pop()
            if call.is_continued and call.follow_up_key:
                await exchange.recorder.followed_up(call.follow_up_key, outcome, call.seq)
            else:
                await exchange.recorder.end(call.seq, outcome)
    exchange.responder.hang_up()
