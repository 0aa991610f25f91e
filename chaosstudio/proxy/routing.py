"""The first step: which run and which target a request belongs to.

The token in a URL names an endpoint. A run's own endpoint leads to that run. A scenario's stable
endpoint leads to whichever of its runs is active, and with none its requests pass unrecorded.
"""

import re
from dataclasses import dataclass, replace
from urllib.parse import unquote

from chaosstudio.data.wording import did_you_mean, shortened
from chaosstudio.domain.events import Via
from chaosstudio.domain.scenario import Target
from chaosstudio.journal.interface import RunClosed
from chaosstudio.proxy.addresses import EndpointPath, OwnAddress
from chaosstudio.proxy.http1.server import ClientRequest
from chaosstudio.proxy.plans import OpenRun, PlanCache
from chaosstudio.proxy.responder import Refusal


@dataclass(slots=True)
class Route:
    run: OpenRun
    target: Target
    endpoint: OpenRun
    """The plan whose token let the request in: its run's, or a stable endpoint's."""
    caller: str = ""
    """The agent's name, where there are several."""
    path: EndpointPath | None = None
    """None on stdio, which has no URLs."""
    proxy_url: str = ""
    via: Via = Via.ENDPOINT

    @property
    def is_stable(self) -> bool:
        return self.endpoint.plan.standing

    @property
    def keeps_address(self) -> bool:
        """Whether the agent called the target's own address, so that no URL is changed."""
        return self.via is Via.HTTPS_PROXY

    def to(self, run: OpenRun) -> "Route":
        """Return the route to the same target in another plan."""
        return replace(self, run=run, target=_target_in(run, self.target.name))

    def redirect_url(self, location: str) -> str:
        """Return the address on the proxy for a redirect within the target."""
        if self.path is None or self.keeps_address:
            return location
        return self.path.public_location(location, self.target.url or "", self.proxy_url)

    def public_url(self, address: str) -> str:
        """Return the address on the proxy for one at which the target says that it listens."""
        if self.path is None or self.keeps_address:
            return address
        return self.path.public_address(address, self.target.url or "", self.proxy_url)


class Router:
    has_own_address = True
    """Whether the request was sent to the proxy itself, whose own paths it may then ask for."""

    def __init__(self, own: OwnAddress, plans: PlanCache) -> None:
        self._own, self._plans = own, plans

    async def endpoint_of(
        self, request: ClientRequest, raw_path: str
    ) -> tuple[OpenRun, EndpointPath]:
        """Return the plan that the token in this path names, and the parsed path."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not self._own.accepts_host(host):
            name = shortened(host)
            raise Refusal(421, f"This proxy is not {name!a}. If it is, set CHAOSSTUDIO_PROXY_URL.")
        if origin is not None and not self._own.accepts_origin(origin, host):
            raise Refusal(403, f"Requests from pages on {shortened(origin)!a} are not accepted.")
        path = EndpointPath.parse(raw_path)
        if path is None or (endpoint := await self._plans.get(path.token)) is None:
            message = "No run has this URL. Use one from the `endpoints` of an active run."
            raise Refusal(404, message)
        return endpoint, path

    def route(self, request: ClientRequest, endpoint: OpenRun, path: EndpointPath) -> Route:
        """Return the route to a target in the endpoint's own plan."""
        target = _target_in(endpoint, path.target)
        if path.leaves_the_target:
            raise Refusal(400, "A path under a target must not hold '.' or '..'.")
        if caller := request.headers.get("X-Chaos-Agent") or path.caller:
            # Spelt like a target's name, so that a peer's calls can be told to be that peer's.
            caller = re.sub(r"[^a-z0-9]+", "_", unquote(caller).strip().lower())[:64]
        proxy_url = self._own.url_for(request.headers.get("Host", ""))
        return Route(endpoint, target, endpoint, caller, path, proxy_url)

    async def recall(self, run_id: str, key: str) -> bytes | None:
        """Return what a run remembers, for a request that carries no token."""
        return await self._plans.journal.recall(run_id, key)

    async def active_run(
        self, request: ClientRequest, endpoint: OpenRun, *, has_calls: bool
    ) -> OpenRun | None:
        """Return the run that a stable endpoint leads to. A call is refused if that is unclear."""
        active = await endpoint.journal.open_runs(endpoint.plan.scenario_id)
        if named := request.headers.get("X-Chaos-Run", "").strip().lower():
            active = [run_id for run_id in active if run_id == named]
        if len(active) == 1:
            return await self._plans.for_stable_endpoint(endpoint, active[0])
        if has_calls and named:
            raise Refusal(410, "X-Chaos-Run names no active run of this scenario.")
        if has_calls and active:
            message = f"The scenario has {len(active)} active runs. Name one in X-Chaos-Run."
            raise Refusal(409, message)
        return None


class FixedRouter(Router):
    """Routes one request that an agent sent to a target's own address, by the HTTPS proxy."""

    has_own_address = False

    def __init__(self, plans: PlanCache, path: EndpointPath) -> None:
        super().__init__(OwnAddress(""), plans)
        self._path = path

    async def endpoint_of(
        self, request: ClientRequest, raw_path: str
    ) -> tuple[OpenRun, EndpointPath]:
        if (run := await self._plans.get(self._path.token)) is None:
            raise RunClosed
        return run, self._path

    def route(self, request: ClientRequest, endpoint: OpenRun, path: EndpointPath) -> Route:
        return replace(super().route(request, endpoint, path), via=Via.HTTPS_PROXY)


def _target_in(run: OpenRun, name: str) -> Target:
    if (target := run.targets.get(name)) is None or not target.has_endpoint:
        hint = did_you_mean(name, [t.name for t in run.plan.targets if t.has_endpoint])
        raise Refusal(404, f"This run has no target '{shortened(name)}'. {hint}")
    return target
