"""The proxy as an HTTP server."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import count

from multidict import CIMultiDict

from chaosstudio.data.jsondata import json_bytes
from chaosstudio.domain.limits import Limits
from chaosstudio.journal.interface import Journal, JournalDown
from chaosstudio.net import scraping
from chaosstudio.net.egress import EgressPolicy
from chaosstudio.proxy.addresses import RECEIVER, OwnAddress
from chaosstudio.proxy.admission import Admission, read_body
from chaosstudio.proxy.attendance import Attendance
from chaosstudio.proxy.connections import Connections
from chaosstudio.proxy.dispatcher import Dispatcher
from chaosstudio.proxy.headers import json_headers
from chaosstudio.proxy.http_agent import AgentConnection, HttpAgent
from chaosstudio.proxy.incoming import BrokeOff
from chaosstudio.proxy.memory import Holding, MemoryBudget
from chaosstudio.proxy.metrics import Snapshot
from chaosstudio.proxy.plans import OpenRun, Plans
from chaosstudio.proxy.receiver import receive
from chaosstudio.proxy.refusal import REFUSALS, word_refusal

logger = logging.getLogger(__name__)

WATCH_INTERVAL_S, READY_TIMEOUT_S, PLAN_IDLE_S = 0.25, 1, 30
LONGEST_IDLE_S = 3600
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
        self.attendance = Attendance(journal)
        self.plans = Plans(journal)
        self.dispatcher = Dispatcher(journal, self.attendance.refused_a_request)
        self.memory = MemoryBudget(limits.max_held_bytes)
        self.connections = Connections(policy)
        self.agents: set[AgentConnection] = set()
        self._admission = Admission(OwnAddress(public_url), self.plans, self.connections)

    async def answer(self, agent: HttpAgent) -> None:
        if agent.path in PROBES:
            await self._probe(agent)
            return
        holding, arrival = Holding(self.memory), None
        try:
            route, door = await self._admission.door_for(agent)
            holding.workspace = door.plan.workspace_id
            if route.target == RECEIVER:
                await self._receive(agent, route.rest, door, await read_body(agent, door, holding))
                return
            arrival = await self._admission.admit(agent, route, door, holding)
            await self.dispatcher.see_through(arrival)
        except REFUSALS as error:
            if isinstance(error, JournalDown):
                self.attendance.refused_a_request()
            status, message = word_refusal(error, arrival.dialogue if arrival else None)
            self.dispatcher.counts.refusals[status] += 1
            wait = [("Retry-After", "1")] if status in (429, 503) else []
            await agent.send(status, json_headers(*wait), json_bytes(message))
        except BrokeOff:
            agent.hang_up()
        except Exception:
            logger.exception("A request could not be admitted")
        finally:
            holding.release()
            if not agent.started:
                agent.hang_up()

    async def _receive(self, agent: HttpAgent, path: str, door: OpenRun, body: bytes) -> None:
        behind = self._admission.run_behind
        run = await behind(door, agent, is_a_call=False) if door.plan.standing else door
        await receive(agent, path, body, run)

    async def _probe(self, agent: HttpAgent) -> None:
        if agent.path == "/metrics":
            snapshot = Snapshot(self.dispatcher.counts, self.dispatcher.in_flight, self.memory.held)
            given = agent.request.headers.get("Authorization", "")
            status, body = scraping.scrape(snapshot, self.metrics_token, given)
            await agent.send(status, CIMultiDict({"Content-Type": scraping.CONTENT_TYPE}), body)
            return
        try:
            if agent.path == "/readyz":
                # A write, since a full Redis still answers reads.
                await asyncio.wait_for(self._journal.count("", "probes"), READY_TIMEOUT_S)
        except (JournalDown, TimeoutError):
            await agent.send(503, json_headers(), b'{"status":"unready","down":["journal"]}')
        else:
            await agent.send(200, json_headers(), b'{"status":"ok"}')

    async def tidy_up(self) -> None:
        for turn in count(1):
            await asyncio.sleep(WATCH_INTERVAL_S)
            if turn % round(PLAN_IDLE_S / WATCH_INTERVAL_S) == 0:
                self.plans.forget_unused()
            self.connections.close_idle(now := time.monotonic())
            for agent in [a for a in self.agents if now - (a.idle_since or now) > LONGEST_IDLE_S]:
                agent.retire()
            await self.dispatcher.record_refused_calls()
            await self.dispatcher.let_go_of_ended_runs()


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
    connection = partial(AgentConnection, proxy.answer, proxy.dispatcher.abandon, proxy.agents)
    if reports:
        await proxy.attendance.report()
    server = await loop.create_server(connection, host, port, backlog=BACKLOG)
    reporter = loop.create_task(proxy.attendance.keep_reporting()) if reports else None
    proxy.port, watcher = server.sockets[0].getsockname()[1], loop.create_task(proxy.tidy_up())
    try:
        yield proxy
    finally:
        if reporter:
            reporter.cancel()
            await proxy.attendance.report(stopped=True)
        server.close()
        for agent in list(proxy.agents):
            agent.retire()
        deadline = loop.time() + proxy.shutdown_grace_s
        for _ in range(proxy.shutdown_grace_s * 50):
            if not any(agent.is_awaiting_an_answer for agent in proxy.agents):
                break
            await asyncio.sleep(1 / 50)
        await proxy.dispatcher.finish(max(deadline - loop.time(), 0))
        watcher.cancel()
        proxy.connections.close_idle(math.inf)
        await asyncio.sleep(0)  # The last answers leave their buffers.
