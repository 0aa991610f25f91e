"""A request's whole way through the proxy: route, decide, forward, mutate, record."""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress

from chaosstudio.data.jsondata import json_bytes
from chaosstudio.domain.events import Upstream
from chaosstudio.journal.interface import JournalDown, RunClosed, RunFull
from chaosstudio.protocols.base import ProtocolAdapter, Rewrite
from chaosstudio.protocols.models import ModelAdapter
from chaosstudio.proxy import headers
from chaosstudio.proxy.addresses import RECEIVER
from chaosstudio.proxy.admission import (
    apply_crash,
    as_aimed_at,
    begin_again,
    begin_call,
    continue_call,
    faulted_call,
    note_client,
)
from chaosstudio.proxy.answering import answer_or_give_up
from chaosstudio.proxy.conversation.turn import Conversation
from chaosstudio.proxy.exchange import Call, Exchange, outcome_now
from chaosstudio.proxy.expiry import apply_expiry
from chaosstudio.proxy.http1.message import ConnectionLost
from chaosstudio.proxy.http1.pool import ConnectionPool, UpstreamRequest
from chaosstudio.proxy.http1.server import ClientRequest
from chaosstudio.proxy.memory import MemoryBudget, Reservation
from chaosstudio.proxy.metrics import Metrics
from chaosstudio.proxy.oauth import endpoints as oauth
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.receiver import is_for_the_receiver, receive_spans, refuse_export
from chaosstudio.proxy.recorder import Recorder
from chaosstudio.proxy.requests import read_body, read_request
from chaosstudio.proxy.responder import REFUSALS, Refusal, failure_of, refusal_reply
from chaosstudio.proxy.routing import Route, Router
from chaosstudio.proxy.run_state import Crash
from chaosstudio.proxy.tracker import ExchangeTracker

logger = logging.getLogger(__name__)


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
            redactor = await route.run.redactor_for(request.headers, adapter)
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
            if tracker.add(exchange) > run.limits.max_calls_in_flight:
                limit = run.limits.cite("max_calls_in_flight")
                message = f"The workspace has more calls in flight than {limit}."
                await run.note_refused(message)
                raise Refusal(429, message)
            # 2. Decide: record each call's start, and see which faults fire on it.
            calls = await self._begin_calls(exchange)
            crash = await apply_crash(exchange, calls) if exchange.route.run.may_crash else None
            if exchange.route.run.may_expire:
                expired = await apply_expiry(exchange, calls)
                crash = crash or (Crash(expired, is_over=False) if expired else None)
            asked = exchange.adapter.follow_up
            if asked and exchange.route.run.plan.injections and not (calls or crash):
                calls = await continue_call(exchange, asked)
            exchange.calls, exchange.is_admitted = calls, True
            self.metrics.calls += len(exchange.adapter.calls)
            if faulted := faulted_call(exchange):
                self.metrics.faulted += bool(faulted.decision.reply_faults)
            try:
                await answer_or_give_up(exchange, faulted, crash)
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
            exchange.adapter = adapter = await as_aimed_at(exchange)
        try:
            if not adapter.calls and not await run.journal.is_open(run.id):
                raise RunClosed
            if adapter.client or adapter.cancelled:
                await note_client(exchange)
            calls = [await begin_call(exchange, request) for request in adapter.calls]
            calls = calls or await begin_again(exchange)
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


async def _refuse(request: ClientRequest, error: Exception, exchange: Exchange | None) -> int:
    """Tell the agent why its request is refused, in that request's protocol. Return the status."""
    if is_for_the_receiver(request):
        return await refuse_export(request, failure_of(error))
    status, message = refusal_reply(error, exchange.adapter if exchange else None)
    wait = [("Retry-After", "1")] if status in (429, 503) else []
    await request.send(status, headers.json_headers(*wait), json_bytes(message))
    return status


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
