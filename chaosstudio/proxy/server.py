"""The proxy as an HTTP server."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from multidict import CIMultiDict

from chaosstudio.core.jsondata import json_bytes
from chaosstudio.core.limits import Limits
from chaosstudio.journal.interface import Journal, JournalDown
from chaosstudio.net import scraping
from chaosstudio.net.egress import EgressPolicy
from chaosstudio.proxy.addresses import OwnAddress
from chaosstudio.proxy.admission import Admission
from chaosstudio.proxy.connections import Connections
from chaosstudio.proxy.dispatcher import Dispatcher
from chaosstudio.proxy.headers import json_headers
from chaosstudio.proxy.http_agent import AgentConnection, HttpAgent
from chaosstudio.proxy.incoming import BrokeOff
from chaosstudio.proxy.memory import Holding, MemoryBudget
from chaosstudio.proxy.metrics import Snapshot
from chaosstudio.proxy.plans import Plans
from chaosstudio.proxy.refusal import REFUSALS, word_refusal

logger = logging.getLogger(__name__)

WATCH_INTERVAL_S, READY_TIMEOUT_S = 0.25, 1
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
        self.plans = Plans(journal)
        self.dispatcher = Dispatcher(journal)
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
            arrival = await self._admission.admit(agent, holding)
            await self.dispatcher.see_through(arrival)
        except REFUSALS as error:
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

    async def _probe(self, agent: HttpAgent) -> None:
        if agent.path == "/metrics":
            snapshot = Snapshot(self.dispatcher.counts, self.dispatcher.in_flight, self.memory.held)
            given = agent.request.headers.get("Authorization", "")
            status, body = scraping.scrape(snapshot, self.metrics_token, given)
            await agent.send(status, CIMultiDict({"Content-Type": scraping.CONTENT_TYPE}), body)
            return
        try:
            if agent.path == "/readyz":
                await asyncio.wait_for(self._journal.is_open(""), READY_TIMEOUT_S)
        except (JournalDown, TimeoutError):
            await agent.send(503, json_headers(), b'{"status":"unready","down":["journal"]}')
        else:
            await agent.send(200, json_headers(), b'{"status":"ok"}')

    async def tidy_up(self) -> None:
        while True:
            await asyncio.sleep(WATCH_INTERVAL_S)
            self.connections.close_idle(now := time.monotonic())
            for agent in [a for a in self.agents if now - (a.idle_since or now) > LONGEST_IDLE_S]:
                agent.retire()
            await self.dispatcher.let_go_of_ended_runs()


@asynccontextmanager
async def running_proxy(
    journal: Journal, policy: EgressPolicy, limits: Limits, *, host: str, port: int, public_url: str
) -> AsyncIterator[Proxy]:
    proxy, loop = Proxy(journal, policy, public_url, limits), asyncio.get_running_loop()
    connection = partial(AgentConnection, proxy.answer, proxy.dispatcher.abandon, proxy.agents)
    server = await loop.create_server(connection, host, port, backlog=BACKLOG)
    proxy.port, watcher = server.sockets[0].getsockname()[1], loop.create_task(proxy.tidy_up())
    try:
        yield proxy
    finally:
        server.close()
        for agent in list(proxy.agents):
            agent.retire()
        await proxy.dispatcher.finish(proxy.shutdown_grace_s)
        watcher.cancel()
        proxy.connections.close_idle(math.inf)
        await asyncio.sleep(0)  # The last answers leave their buffers.
