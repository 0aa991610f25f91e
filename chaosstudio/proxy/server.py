"""The proxy as an HTTP server."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from chaosstudio.core.limits import Limits
from chaosstudio.journal.interface import Journal, RunClosed
from chaosstudio.net.egress import EgressPolicy
from chaosstudio.proxy.addresses import OwnAddress
from chaosstudio.proxy.admission import Admission
from chaosstudio.proxy.connections import Connections
from chaosstudio.proxy.dispatcher import Dispatcher
from chaosstudio.proxy.exchange import Arrival, Exchange
from chaosstudio.proxy.http_agent import AgentRequest, HttpAgent, json_response
from chaosstudio.proxy.memory import Holding, MemoryBudget
from chaosstudio.proxy.plans import Plans
from chaosstudio.proxy.refusal import REFUSALS, word_refusal
from chaosstudio.proxy.upstream import LONGEST_LINE

WATCH_INTERVAL_S = 0.25
SHUTDOWN_GRACE_S = 2
BACKLOG = 4096


class Proxy:
    port: int

    def __init__(
        self, journal: Journal, policy: EgressPolicy, public_url: str, limits: Limits
    ) -> None:
        self.plans = Plans(journal)
        self.dispatcher = Dispatcher(journal)
        self.memory = MemoryBudget(limits.max_held_bytes)
        self.connections = Connections(policy)
        self._admission = Admission(OwnAddress(public_url), self.plans, self.connections)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        assert isinstance(request, AgentRequest)
        if request.raw_path == "/healthz":
            return json_response(200, {"status": "ok"})
        agent, holding, dialogue = HttpAgent(request), Holding(self.memory), None
        try:
            arrival = await self._admission.admit(request, agent, holding)
            dialogue = arrival.dialogue
            exchange, task = await self._dispatch(arrival)
        except REFUSALS as error:
            holding.release()
            return json_response(*word_refusal(error, dialogue))
        except BaseException:
            holding.release()
            raise
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:  # The agent has hung up.
            exchange.abandon()
            raise
        return web.Response(status=502) if agent.response is None else agent.response

    async def _dispatch(self, arrival: Arrival) -> tuple[Exchange, asyncio.Task[None]]:
        try:
            return await self.dispatcher.dispatch(arrival)
        except RunClosed:
            if arrival.without_run is None:
                raise
        return await self.dispatcher.dispatch(arrival.without_run())

    async def tidy_up(self) -> None:
        while True:
            await asyncio.sleep(WATCH_INTERVAL_S)
            self.connections.close_idle(time.monotonic())
            await self.dispatcher.let_go_of_ended_runs()


@asynccontextmanager
async def running_proxy(
    journal: Journal, policy: EgressPolicy, limits: Limits, *, host: str, port: int, public_url: str
) -> AsyncIterator[Proxy]:
    proxy = Proxy(journal, policy, public_url, limits)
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
        proxy.port = runner.addresses[0][1]
        yield proxy
    finally:
        for site in list(runner.sites):
            await site.stop()
        await proxy.dispatcher.finish(SHUTDOWN_GRACE_S)
        await runner.cleanup()
        watcher.cancel()
        proxy.connections.close_idle(math.inf)
