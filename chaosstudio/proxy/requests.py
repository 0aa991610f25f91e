"""Reading an agent's request, within the run's limits."""

import time

from chaosstudio.data.jsondata import ABSENT, Json, TooDeep, load_json
from chaosstudio.net.decoding import Decoder, ExpandsTooFar, Undecodable
from chaosstudio.protocols import ADAPTERS
from chaosstudio.protocols.base import ProtocolAdapter, Request
from chaosstudio.proxy.addresses import NO_SLASH, EndpointPath
from chaosstudio.proxy.http1.server import ClientRequest
from chaosstudio.proxy.memory import Reservation
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.responder import Refusal


async def read_request(
    request: ClientRequest, run: OpenRun, path: EndpointPath, memory: Reservation
) -> tuple[ProtocolAdapter, int]:
    """Return the request as its target's protocol reads it, and the size of its decoded body."""
    protocol, headers = ADAPTERS[run.targets[path.target].kind], request.headers
    try:
        body = await read_body(request, run, memory)
        try:
            data, size = parse_body(body, headers.get("Content-Encoding", ""), run)
        except Refusal:
            if not protocol.accepts_any_body:
                raise
            data, size = ABSENT, len(body)
    except Refusal as refusal:
        refusal.adapter = protocol(Request(path.target, request.method, headers, ABSENT))
        await run.note_refused(str(refusal))
        raise
    rest = "" if path.rest == NO_SLASH else path.rest
    read = Request(path.target, request.method, headers, data, rest, path.query, body, time.time())
    return protocol(read), size


async def read_body(request: ClientRequest, run: OpenRun, memory: Reservation) -> bytes:
    limits = run.limits
    if int(request.headers.get("Content-Length", 0)) > limits.max_request_bytes:
        raise _too_large(run)
    if request.headers.get("Expect", "").lower() == "100-continue":
        request.send_continue()
    body, last = bytearray(), False
    while not last:
        chunk, last = await request.message.read()
        body += chunk
        if len(body) > limits.max_request_bytes:
            raise _too_large(run)
        if not memory.grow(len(chunk)):
            raise Refusal(503, f"The proxy holds more bytes than {limits.cite('max_held_bytes')}.")
    return bytes(body)


def parse_body(body: bytes, encoding: str, run: OpenRun) -> tuple[Json, int]:
    """Return a body's JSON, or ABSENT if it plainly has none, and its decoded size.

    Any other body that cannot be read is refused, since it could hide a call from the record.
    """
    max_bytes = run.limits.max_request_bytes
    try:
        decoded = Decoder(encoding).feed(body, max_bytes) if encoding else body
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
    return Refusal(413, f"A request body is over {run.limits.cite('max_request_bytes')}.")
