"""From a raw request to one that may go through, or to the reason why it may not."""

from json import detect_encoding

from chaosstudio.core.jsondata import ABSENT, Json, TooDeep, load_json
from chaosstudio.core.wording import did_you_mean, shortened
from chaosstudio.proxy.addresses import OwnAddress, Route
from chaosstudio.proxy.agent import AgentRequest
from chaosstudio.proxy.decoding import Decoder, ExpandsTooFar, Undecodable
from chaosstudio.proxy.exchange import Arrival
from chaosstudio.proxy.memory import Holding
from chaosstudio.proxy.plans import OpenRun, Plans
from chaosstudio.proxy.protocols import PROTOCOLS
from chaosstudio.proxy.recorder import Recorder


class Refusal(Exception):
    """The proxy's own answer to a request that it does not forward."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


async def admit(request: AgentRequest, own: OwnAddress, plans: Plans, holding: Holding) -> Arrival:
    host = request.headers.get("Host", "")
    _check_names(own, host, request.headers.get("Origin"))
    route = Route.parse(request.raw_path)
    run = await plans.get(route.token) if route else None
    if route is None or run is None:
        raise Refusal(404, "No run has this URL. Use one from the `endpoints` of an active run.")
    if (target := run.targets.get(route.target)) is None:
        hint = did_you_mean(route.target, run.targets)
        raise Refusal(404, f"This run has no target '{shortened(route.target)}'. {hint}")
    if route.leaves_the_target:
        raise Refusal(400, "A path under a target must not hold '.' or '..'.")
    try:
        body = await _read_body(request, run, holding)
        parsed, size = _parse_body(body, request.headers.get("Content-Encoding", ""), run)
    except Refusal as refusal:
        await run.refused(str(refusal))
        raise
    return Arrival(
        request=request,
        body=body,
        size=size,
        route=route,
        run=run,
        target=target,
        dialogue=PROTOCOLS[target.kind](target.name, request.method, request.headers, parsed),
        recorder=Recorder(run, target.name, await run.redactor_for(request.headers)),
        holding=holding,
        own_address=own,
    )


def _check_names(own: OwnAddress, host: str, origin: str | None) -> None:
    if not own.accepts_host(host):
        name = shortened(host)
        raise Refusal(421, f"This proxy is not {name!a}. If it is, set CHAOSSTUDIO_PROXY_URL.")
    if origin is not None and not own.accepts_origin(origin, host):
        raise Refusal(403, f"Requests from pages on {shortened(origin)!a} are not accepted.")


async def _read_body(request: AgentRequest, run: OpenRun, holding: Holding) -> bytes:
    limits = run.plan.limits
    if (request.content_length or 0) > limits.max_request_bytes:
        raise _too_large(run)
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    while not request.content.at_eof():
        chunk = await request.content.readany()
        body += chunk
        if len(body) > limits.max_request_bytes:
            raise _too_large(run)
        if not holding.grow(len(chunk)):
            raise Refusal(503, f"The proxy holds more bytes than {limits.cite('max_held_bytes')}.")
    return bytes(body)


def _parse_body(body: bytes, encoding: str, run: OpenRun) -> tuple[Json, int]:
    """What cannot be read could hide a call from the record, unless it is plainly not JSON."""
    try:
        decoded = Decoder(encoding).feed(body, run.plan.limits.max_request_bytes)
        # A lenient server would run a call with bytes that are not UTF-8, so it must be recorded.
        return load_json(decoded.decode(detect_encoding(decoded), "replace")), len(decoded)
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
