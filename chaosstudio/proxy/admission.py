"""From a raw request to one that may go through, or to the reason why it may not."""

import re
from functools import partial
from urllib.parse import unquote

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.jsondata import ABSENT, Json, TooDeep, load_json
from chaosstudio.data.wording import did_you_mean, shortened
from chaosstudio.domain.scenario import MODEL_KINDS, Target
from chaosstudio.net.decoding import Decoder, ExpandsTooFar, Undecodable
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.base import Dialogue, Request, Rewrite, parse_step
from chaosstudio.proxy.addresses import NO_SLASH, OwnAddress, Route
from chaosstudio.proxy.connections import Connections
from chaosstudio.proxy.exchange import Arrival, Forward
from chaosstudio.proxy.headers import for_upstream, forget_body, forget_other_keys
from chaosstudio.proxy.http_agent import HttpAgent
from chaosstudio.proxy.memory import Holding
from chaosstudio.proxy.plans import OpenRun, Plans
from chaosstudio.proxy.recorder import Recorder
from chaosstudio.proxy.refusal import Refusal
from chaosstudio.proxy.stand_ins import stand_in_for
from chaosstudio.proxy.upstream import UpstreamRequest


class Admission:
    def __init__(self, own: OwnAddress, plans: Plans, connections: Connections) -> None:
        self._own, self._plans, self._connections = own, plans, connections

    async def door_for(self, agent: HttpAgent) -> tuple[Route, OpenRun]:
        headers = agent.request.headers
        _check_names(self._own, headers.get("Host", ""), headers.get("Origin"))
        route = Route.parse(agent.path)
        door = await self._plans.get(route.token) if route else None
        if route is None or door is None:
            raise Refusal(
                404, "No run has this URL. Use one from the `endpoints` of an active run."
            )
        return route, door

    async def admit(
        self, agent: HttpAgent, route: Route, door: OpenRun, holding: Holding
    ) -> Arrival:
        headers, host = agent.request.headers, agent.request.headers.get("Host", "")
        target = _target_of(door, route)
        protocol = PROTOCOLS[target.kind]
        try:
            body = await read_body(agent, door, holding)
            parsed, size = _parsed(protocol, body, headers.get("Content-Encoding", ""), door)
        except Refusal as refusal:
            refusal.dialogue = protocol(Request(target.name, agent.method, headers, ABSENT))
            await door.refused(str(refusal))
            raise
        path = "" if route.rest == NO_SLASH else route.rest
        request = Request(target.name, agent.method, headers, parsed, path, route.query, body)
        dialogue = protocol(request)
        caller = headers.get("X-Chaos-Agent") or route.caller

        def arrival_in(run: OpenRun, redactor: Redactor) -> Arrival:
            target = _target_of(run, route)
            url = target.url or ""
            recorder = Recorder(run, target.name, redactor)
            forward: Forward = partial(self._forward, agent, route, target, body)
            if run.recordings and (stand_in := stand_in_for(run, dialogue, recorder)):
                forward = stand_in.forward
            return Arrival(
                agent=agent,
                forward=forward,
                address_of=lambda at: route.public_address(at, url, self._own.as_dialled(host)),
                caller=caller and _agent_name(caller),
                relocate=lambda to: route.public_location(to, url, self._own.as_dialled(host)),
                method=agent.method,
                step=parse_step(headers.get("X-Chaos-Step")),
                size=size,
                run=run,
                door=door.plan.run_id,
                target=target,
                dialogue=dialogue,
                recorder=recorder,
                holding=holding,
                without_run=None if run is door else lambda: arrival_in(door, redactor),
            )

        run = door
        if door.plan.standing and dialogue.bears_on_a_run:
            run = await self.run_behind(door, agent, is_a_call=bool(dialogue.calls)) or door
        return arrival_in(run, await run.redactor_for(headers, dialogue.credentials))

    def _forward(
        self, agent: HttpAgent, route: Route, target: Target, body: bytes, rewrite: Rewrite | None
    ) -> UpstreamRequest:
        headers = for_upstream(agent.request.headers, target.headers or {})
        if target.kind in MODEL_KINDS:
            forget_other_keys(headers, target.headers or {})
        if rewrite:
            if rewrite.body != body:
                forget_body(headers)
            route, body = route._replace(query=rewrite.query), rewrite.body
        url = route.upstream_url(target.url or "")
        return UpstreamRequest(self._connections, agent.method, url, headers, body)

    async def run_behind(
        self, door: OpenRun, agent: HttpAgent, *, is_a_call: bool
    ) -> OpenRun | None:
        """The run that a stable endpoint applies."""
        active = await door.journal.open_runs(door.plan.scenario_id)
        if named := agent.request.headers.get("X-Chaos-Run", "").strip().lower():
            active = [run_id for run_id in active if run_id == named]
        if len(active) == 1:
            return await self._plans.behind(door, active[0])
        if is_a_call and named:
            raise Refusal(410, "X-Chaos-Run names no active run of this scenario.")
        if is_a_call and active:
            message = f"The scenario has {len(active)} active runs. Name one in X-Chaos-Run."
            raise Refusal(409, message)
        return None


def _agent_name(given: str) -> str:
    """Like a target's name, so that a peer's calls can be told to be that peer's."""
    return re.sub(r"[^a-z0-9]+", "_", unquote(given).strip().lower())[:64]


def _target_of(run: OpenRun, route: Route) -> Target:
    if (target := run.targets.get(route.target)) is None or not target.has_endpoint:
        hint = did_you_mean(route.target, [t.name for t in run.plan.targets if t.has_endpoint])
        raise Refusal(404, f"This run has no target '{shortened(route.target)}'. {hint}")
    if route.leaves_the_target:
        raise Refusal(400, "A path under a target must not hold '.' or '..'.")
    return target


def _check_names(own: OwnAddress, host: str, origin: str | None) -> None:
    if not own.accepts_host(host):
        name = shortened(host)
        raise Refusal(421, f"This proxy is not {name!a}. If it is, set CHAOSSTUDIO_PROXY_URL.")
    if origin is not None and not own.accepts_origin(origin, host):
        raise Refusal(403, f"Requests from pages on {shortened(origin)!a} are not accepted.")


async def read_body(agent: HttpAgent, run: OpenRun, holding: Holding) -> bytes:
    limits, request = run.plan.limits, agent.request
    if int(request.headers.get("Content-Length", 0)) > limits.max_request_bytes:
        raise _too_large(run)
    if request.headers.get("Expect", "").lower() == "100-continue":
        agent.invite_the_body()
    body, last = bytearray(), False
    while not last:
        chunk, last = await request.read()
        body += chunk
        if len(body) > limits.max_request_bytes:
            raise _too_large(run)
        if not holding.grow(len(chunk)):
            raise Refusal(503, f"The proxy holds more bytes than {limits.cite('max_held_bytes')}.")
    return bytes(body)


def _parsed(protocol: type[Dialogue], body: bytes, encoding: str, run: OpenRun) -> tuple[Json, int]:
    try:
        return parse_body(body, encoding, run)
    except Refusal:
        if protocol.is_opaque:
            return ABSENT, len(body)
        raise


def parse_body(body: bytes, encoding: str, run: OpenRun) -> tuple[Json, int]:
    """What cannot be read could hide a call from the record, unless it is plainly not JSON."""
    try:
        decoded = (
            Decoder(encoding).feed(body, run.plan.limits.max_request_bytes) if encoding else body
        )
        try:
            return load_json(decoded), len(decoded)
        except UnicodeDecodeError:  # A lenient server would run it, so it must be recorded.
            return load_json(decoded.decode(errors="replace")), len(decoded)
    except ExpandsTooFar:
        raise _too_large(run) from None
    except Undecodable as error:
        raise Refusal(400, f"A request body cannot be read. {error}") from None
    except TooDeep as error:
        raise Refusal(400, f"A request body cannot be read: {error}.") from None
    except ValueError:
        return ABSENT, len(body)


def _too_large(run: OpenRun) -> Refusal:
    return Refusal(413, f"A request body is over {run.plan.limits.cite('max_request_bytes')}.")
