"""The sample shop behind a proxy of its own, so that it works wherever the studio runs."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_network

from anyio.from_thread import start_blocking_portal

from chaosstudio.core.limits import Limits
from chaosstudio.core.report import Report
from chaosstudio.core.scenario import Target
from chaosstudio.core.tools import Catalog
from chaosstudio.demo.agents import AGENTS
from chaosstudio.demo.shop import Shop, serving
from chaosstudio.journal.interface import Journal
from chaosstudio.net.discovery import discover
from chaosstudio.net.egress import EgressPolicy
from chaosstudio.proxy.addresses import endpoint
from chaosstudio.proxy.server import running_proxy

_ONLY_LOOPBACK = EgressPolicy([ip_network("127.0.0.1/32")])


@dataclass(frozen=True)
class Stage:
    shop: Shop
    target: Target
    catalog: Catalog
    proxy_url: str

    def play(self, agent: str, token: str) -> Report:
        self.shop.reset()
        url = endpoint(self.proxy_url, token, self.target.name)
        return Report.model_validate(asyncio.run(AGENTS[agent](url)))


@contextmanager
def sample_stage(journal: Journal, limits: Limits) -> Iterator[Stage]:
    shop = Shop()
    proxy = running_proxy(journal, _ONLY_LOOPBACK, limits, host="127.0.0.1", port=0, public_url="")
    with (
        serving(shop.server().streamable_http_app()) as origin,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(proxy) as port,
    ):
        target = Target(name="shop", url=f"{origin}/mcp")
        [tools] = discover([target], _ONLY_LOOPBACK, limits.max_reply_bytes)
        if not isinstance(tools, list):
            raise tools
        catalog = Catalog(targets=(target.name,), tools=tuple(tools))
        yield Stage(shop, target, catalog, f"http://127.0.0.1:{port}")
