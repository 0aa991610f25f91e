"""Starting and stopping the proxy, its health probes, and its housekeeping."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from functools import partial
from itertools import count

from multidict import CIMultiDict

from chaosstudio.domain.limits import Limits
from chaosstudio.journal.interface import Journal, JournalDown
from chaosstudio.net import scraping
from chaosstudio.net.egress import EgressPolicy
from chaosstudio.proxy.addresses import OwnAddress
from chaosstudio.proxy.headers import json_headers
from chaosstudio.proxy.heartbeat import Heartbeat
from chaosstudio.proxy.http1.pool import ConnectionPool
from chaosstudio.proxy.http1.server import ClientConnection, ClientRequest
from chaosstudio.proxy.memory import MemoryBudget
from chaosstudio.proxy.pipeline import Pipeline
from chaosstudio.proxy.plans import PlanCache
from chaosstudio.proxy.routing import Router
from chaosstudio.proxy.tracker import ExchangeTracker

WATCH_INTERVAL_S, READY_TIMEOUT_S, PLAN_IDLE_S = 0.25, 1, 30
MAX_IDLE_S = 3600
"""Over any client's own limit, or a call could be sent down a closing connection."""
PROBES = frozenset(("/healthz", "/readyz", "/metrics"))
BACKLOG = 4096


class Proxy:
    port: int
    metrics_token: str | None = None
    shutdown_grace_s = 2

    def __init__(
        self, journal: Journal, policy: EgressPolicy, public_url: str, limits: Limits
    ) -> None:
        self._journal = journal
        self.heartbeat = Heartbeat(journal)
        self.plans = PlanCache(journal)
        self.dispatcher = ExchangeTracker(journal, self.heartbeat.note_refusal)
        self.memory = MemoryBudget(limits.max_held_bytes)
        self.pool = ConnectionPool(policy)
        self.clients: set[ClientConnection] = set()
        router = Router(OwnAddress(public_url), self.plans)
        self.pipeline = Pipeline(router, self.dispatcher, self.pool, self.memory)

    def answer(self, request: ClientRequest) -> Awaitable[None]:
        return self._probe(request) if request.path in PROBES else self.pipeline.serve(request)

    async def _probe(self, request: ClientRequest) -> None:
        if request.path == "/metrics":
            metrics, given = self.pipeline.metrics, request.headers.get("Authorization", "")
            metrics.in_flight, metrics.held_bytes = len(self.dispatcher.in_flight), self.memory.held
            status, body = scraping.scrape(metrics, self.metrics_token, given)
            await request.send(status, CIMultiDict({"Content-Type": scraping.CONTENT_TYPE}), body)
            return
        try:
            if request.path == "/readyz":
                # A write, since a full Redis still answers reads.
                await asyncio.wait_for(self._journal.count("", "probes"), READY_TIMEOUT_S)
        except (JournalDown, TimeoutError):
            await request.send(503, json_headers(), b'{"status":"unready","down":["journal"]}')
        else:
            await request.send(200, json_headers(), b'{"status":"ok"}')

    async def tidy_up(self) -> None:
        """Keep dropping idle plans and connections, and the exchanges of ended runs."""
        for turn in count(1):
            await asyncio.sleep(WATCH_INTERVAL_S)
            if turn % round(PLAN_IDLE_S / WATCH_INTERVAL_S) == 0:
                self.plans.forget_unused()
            self.pool.close_idle(now := time.monotonic())
            for client in [a for a in self.clients if now - (a.idle_since or now) > MAX_IDLE_S]:
                client.close_when_idle()
            await self.dispatcher.record_refused_calls()
            await self.dispatcher.release_ended_runs()


@asynccontextmanager
async def running_proxy(
    journal: Journal,
    policy: EgressPolicy,
    limits: Limits,
    *,
    host: str,
    port: int,
    public_url: str,
    reports: bool = False,
) -> AsyncIterator[Proxy]:
    """Serve until the block ends. One that `reports` tells the journal when it was serving."""
    proxy, loop = Proxy(journal, policy, public_url, limits), asyncio.get_running_loop()
    connection = partial(
        ClientConnection, proxy.answer, proxy.dispatcher.agent_has_gone, proxy.clients
    )
    if reports:
        await proxy.heartbeat.report()
    server = await loop.create_server(connection, host, port, backlog=BACKLOG)
    reporter = loop.create_task(proxy.heartbeat.keep_reporting()) if reports else None
    proxy.port, watcher = server.sockets[0].getsockname()[1], loop.create_task(proxy.tidy_up())
    try:
        yield proxy
    finally:
        if reporter:
            reporter.cancel()
            await proxy.heartbeat.report(stopped=True)
        server.close()
        for client in list(proxy.clients):
            client.close_when_idle()
        deadline = loop.time() + proxy.shutdown_grace_s
        for _ in range(proxy.shutdown_grace_s * 50):
            if not any(client.is_awaiting_an_answer for client in proxy.clients):
                break
            await asyncio.sleep(1 / 50)
        await proxy.dispatcher.shut_down(max(deadline - loop.time(), 0))
        watcher.cancel()
        proxy.pool.close_idle(math.inf)
        await asyncio.sleep(0)  # The last answers leave their buffers.
