"""Starting and stopping the proxy, its health probes, and its housekeeping."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncIterator, Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from itertools import count

from multidict import CIMultiDict

from chaosstudio.domain.limits import Limits
from chaosstudio.journal.interface import Journal, JournalDown
from chaosstudio.journal.presence import POLL_INTERVAL_S, REPORT_INTERVAL_S, SILENCE_S, Presence
from chaosstudio.net import scraping
from chaosstudio.net.egress import EgressPolicy
from chaosstudio.proxy.addresses import OwnAddress
from chaosstudio.proxy.headers import json_headers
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
        self.pipeline = self.pipeline_with(Router(OwnAddress(public_url), self.plans), self.pool)

    def pipeline_with(self, router: Router, pool: ConnectionPool) -> Pipeline:
        """Return a pipeline whose calls count towards this proxy's limits, and end with it."""
        return Pipeline(router, self.dispatcher, pool, self.memory)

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


MAX_OUTAGES = 100
TOLERATED_OUTAGE_S = 3
"""Calls ride out a restart of the journal that is over in this time. Later, agents time out."""


class Heartbeat:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._reported: Presence | None = None
        self._refusals = self._refusals_reported = 0
        self._last_try_failed = self._has_lost_writes = False
        # Not the loop's own threads, which a target's slow name server can fill.
        self._thread = ThreadPoolExecutor(1, "heartbeat")

    def note_refusal(self) -> None:
        """Have the next report name an outage, since the journal failed a request."""
        self._refusals += 1

    async def keep_reporting(self) -> None:
        """Report from the event loop, so that a proxy that stands still falls silent."""
        while True:
            if self._last_try_failed:
                await asyncio.sleep(POLL_INTERVAL_S)
            else:
                await self._journal.wait_until_a_report_may_be_due()
            await self.report()

    async def report(self, *, stopped: bool = False) -> None:
        """Report if that is due. What the journal does not take now is in the next report."""
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._report, stopped)
        except JournalDown:
            self._last_try_failed = True
        else:
            self._last_try_failed = False

    def _report(self, stopped: bool) -> None:
        # The clock first, so that every refusal before `now` is counted.
        now, last_seal = self._journal.clock()
        refusals, last = self._refusals, self._reported
        longest_gap_s = TOLERATED_OUTAGE_S if self._last_try_failed else SILENCE_S
        if last is None:
            last = Presence(id=uuid.uuid4().hex, role="proxy", began=now, seen=now)
        elif refusals > self._refusals_reported or now - last.seen > longest_gap_s:
            last = _with_outage(last, last.seen, now)
        elif not stopped and last_seal < last.seen <= now < last.seen + REPORT_INTERVAL_S:
            return
        self._has_lost_writes = self._has_lost_writes or self._journal.has_lost_writes()
        if self._has_lost_writes:
            last = _with_outage(last, self._intact_until(last), now)
        presence = last.model_copy(update={"seen": now, "stopped": stopped})
        self._journal.store_presence(presence)
        self._reported, self._refusals_reported, self._has_lost_writes = presence, refusals, False

    def _intact_until(self, last: Presence) -> float:
        """Return the time of the last report that the journal kept. It has all before that."""
        kept = (one.seen for one in self._journal.presences(last.began) if one.id == last.id)
        return next(kept, last.began)


def _with_outage(presence: Presence, since: float, until: float) -> Presence:
    """Add an outage. Those that touch are merged, as are the oldest if there are too many."""
    outages = list(presence.outages)
    while outages and outages[-1][1] >= since:
        since = min(since, outages.pop()[0])
    outages.append((since, until))
    if len(outages) > MAX_OUTAGES:
        outages[:2] = [(outages[0][0], outages[1][1])]
    return presence.model_copy(update={"outages": tuple(outages)})
