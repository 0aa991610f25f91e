"""The proxy as an HTTP server."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from aiohttp import web

from chaosstudio.core.jsondata import ABSENT
from chaosstudio.core.limits import Limits
from chaosstudio.core.reply import Failure
from chaosstudio.journal.interface import Journal, JournalDown, RunClosed, RunFull
from chaosstudio.net.egress import EgressPolicy
from chaosstudio.net.secrets import WrongKey
from chaosstudio.proxy.addresses import OwnAddress
from chaosstudio.proxy.admission import Refusal, admit
from chaosstudio.proxy.agent import AgentRequest, json_response
from chaosstudio.proxy.connections import Connections
from chaosstudio.proxy.exchange import Arrival, Exchange
from chaosstudio.proxy.interception import SchemaHiding
from chaosstudio.proxy.memory import Holding, MemoryBudget
from chaosstudio.proxy.plans import Plans
from chaosstudio.proxy.protocols.base import Dialogue, parse_step
from chaosstudio.proxy.protocols.mcp import McpDialogue
from chaosstudio.proxy.relay import Relay
from chaosstudio.proxy.sabotage import Sabotage
from chaosstudio.proxy.upstream import LONGEST_LINE

logger = logging.getLogger(__name__)

WATCH_INTERVAL_S = 0.25
SHUTDOWN_GRACE_S = 2
BACKLOG = 4096


class Proxy:
    def __init__(
        self, journal: Journal, connections: Connections, public_url: str, limits: Limits
    ) -> None:
        self._journal = journal
        self._connections = connections
        self._own = OwnAddress(public_url)
        self._plans = Plans(journal)
        self._memory = MemoryBudget(limits.max_held_bytes)
        self._in_flight: Counter[str] = Counter()
        self._exchanges: dict[Exchange, asyncio.Task[None]] = {}

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        assert isinstance(request, AgentRequest)
        if request.raw_path == "/healthz":
            return json_response(200, {"status": "ok"})
        holding, dialogue = Holding(self._memory), None
        try:
            arrival = await admit(request, self._own, self._plans, holding)
            dialogue = arrival.dialogue
            exchange = await self._begin(arrival)
        except (Refusal, RunClosed, JournalDown, WrongKey) as error:
            holding.release()
            return _refuse(error, dialogue)
        except BaseException:
            holding.release()
            raise
        # The exchange outlives this handler, which is cancelled when the agent hangs up.
        self._in_flight[arrival.run.plan.workspace_id] += 1
        task = self._exchanges[exchange] = asyncio.create_task(self._see_through(exchange))
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            exchange.abandon()
            raise
        response = exchange.agent.response
        return web.Response(status=502) if response is None else response

    async def _begin(self, arrival: Arrival) -> Exchange:
        run, dialogue, request = arrival.run, arrival.dialogue, arrival.request
        limits = run.plan.limits
        if self._in_flight[run.plan.workspace_id] >= limits.max_calls_in_flight:
            message = (
                f"The workspace has more calls in flight than {limits.cite('max_calls_in_flight')}."
            )
            await run.refused(message)
            raise Refusal(429, message)
        if not dialogue.calls and not await self._journal.is_open(run.plan.run_id):
            raise RunClosed
        for key in dialogue.cancelled:
            await arrival.recorder.cancelled(key)
        step = parse_step(request.headers.get("X-Chaos-Step"))
        try:
            begun = [
                await arrival.recorder.begin(call, request.method, step, arrival.size)
                for call in dialogue.calls
            ]
        except RunFull as full:
            raise Refusal(429, await run.overflowed(full)) from None
        if begun and begun[0].strike and not dialogue.unfaultable:
            return Sabotage(arrival, begun, self._connections)
        hides = dialogue.lists_tools and run.plan.hide_output_schemas
        return (SchemaHiding if hides else Relay)(arrival, begun, self._connections)

    async def _see_through(self, exchange: Exchange) -> None:
        try:
            await exchange.run()
        except Exception:
            logger.exception("A request failed inside the proxy, and its run will not be scored")
            await exchange.break_off("The proxy failed during this call. Its log has the cause.")
        except asyncio.CancelledError:
            await exchange.break_off("The proxy was stopped during this call.")
        finally:
            del self._exchanges[exchange]
            self._in_flight[exchange.arrival.run.plan.workspace_id] -= 1
            exchange.arrival.holding.release()

    async def finish(self, grace_s: float) -> None:
        """Let the calls in flight end, then break off what is left."""
        if calls := [task for exchange, task in self._exchanges.items() if exchange.pending]:
            await asyncio.wait(calls, timeout=grace_s)
        for task in (left := list(self._exchanges.values())):
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    async def tidy_up(self) -> None:
        """Close idle connections, and the streams that are still open when their run ends."""
        while True:
            await asyncio.sleep(WATCH_INTERVAL_S)
            self._connections.close_idle(time.monotonic())
            waiting = [exchange for exchange in self._exchanges if not exchange.agent.gone_at]
            with suppress(JournalDown):
                run_ids = {exchange.arrival.run.plan.run_id for exchange in waiting}
                ended = {run for run in run_ids if not await self._journal.is_open(run)}
                for exchange in waiting:
                    if exchange.arrival.run.plan.run_id in ended:
                        exchange.abandon()
                        exchange.agent.hang_up()


def _refuse(error: Exception, dialogue: Dialogue | None) -> web.Response:
    if isinstance(error, Refusal):
        status, text = error.status, str(error)
    elif isinstance(error, RunClosed):
        status, text = 410, "This run has ended. Start a new run, and use its endpoints."
    else:
        logger.error("The journal cannot be used: %s", error)
        status, text = 503, "The journal is down, so nothing is forwarded. Try again shortly."
    dialogue = dialogue or McpDialogue("", "", {}, ABSENT)
    return json_response(*dialogue.word(Failure(status, f"Chaos Studio: {text}")))


@asynccontextmanager
async def running_proxy(
    journal: Journal, policy: EgressPolicy, limits: Limits, *, host: str, port: int, public_url: str
) -> AsyncIterator[int]:
    """Yields the port that it listens on."""
    connections = Connections(policy)
    proxy = Proxy(journal, connections, public_url, limits)
    server = web.Server(
        proxy.handle,
        request_factory=partial(AgentRequest, loop=asyncio.get_running_loop()),
        handler_cancellation=True,
        auto_decompress=False,
        access_log=None,  # Every path holds a run's token.
        max_line_size=LONGEST_LINE,
        max_field_size=LONGEST_LINE,
    )
    runner = web.ServerRunner(server, shutdown_timeout=SHUTDOWN_GRACE_S)
    await runner.setup()
    watcher = asyncio.create_task(proxy.tidy_up())
    try:
        await web.TCPSite(runner, host, port, backlog=BACKLOG).start()
        yield runner.addresses[0][1]
    finally:
        for site in list(runner.sites):
            await site.stop()
        await proxy.finish(SHUTDOWN_GRACE_S)
        await runner.cleanup()
        watcher.cancel()
        connections.close_idle(math.inf)
