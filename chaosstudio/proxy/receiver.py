"""A run's OTLP/HTTP receiver. Spans go into the journal, redacted like everything else."""

import asyncio
import time
from collections.abc import Iterator, Sequence

from multidict import CIMultiDict

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.credentials.search import credentials_said_in
from chaosstudio.data.base_models import pack
from chaosstudio.data.jsondata import Json, json_bytes, load_json, nodes, with_value
from chaosstudio.data.wording import both_ends, shortened
from chaosstudio.domain.events import Note, NoteKind
from chaosstudio.domain.limits import MIB, Limits
from chaosstudio.domain.reply import Failure
from chaosstudio.journal.interface import RunClosed
from chaosstudio.net.decoding import Decoder, ExpandsTooFar, Undecodable
from chaosstudio.proxy.addresses import RECEIVER, EndpointPath
from chaosstudio.proxy.http1.server import ClientRequest
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.responder import Refusal
from chaosstudio.proxy.routing import Router
from chaosstudio.traces import otlp
from chaosstudio.traces.spans import Span

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_TRACES, _IGNORED = ("", "/", "/v1/traces"), ("/v1/metrics", "/v1/logs")
_INVALID_ARGUMENT = 3
_CODES = {403: 7, 404: 5, 405: 12, 410: 9, 413: 8, 429: 8, 503: 14}
"""The `google.rpc.Code` for an HTTP status."""
_RETRIED = (429, 502, 503, 504)
"""An exporter sends its spans again after these, and drops them after any other error."""


def is_for_the_receiver(request: ClientRequest) -> bool:
    path = EndpointPath.parse(request.path)
    return path is not None and path.target == RECEIVER


async def refuse_export(request: ClientRequest, failure: Failure) -> int:
    """Answer with a `google.rpc.Status`, encoded as the request was. Return the HTTP status."""
    code, is_protobuf = _CODES.get(failure.status, _INVALID_ARGUMENT), _is_protobuf(request)
    head = CIMultiDict({"Content-Type": PROTOBUF if is_protobuf else JSON})
    if failure.status in _RETRIED:
        head["Retry-After"] = "1"
    if failure.status == 405:
        head["Allow"] = "POST"
    if is_protobuf:
        body = _status_as_protobuf(code, failure.message)
    else:
        body = json_bytes({"code": code, "message": failure.message})
    await request.send(failure.status, head, body)
    return failure.status


def _status_as_protobuf(code: int, message: str) -> bytes:
    """Encode the fields 1 and 2. The class for them is in a package that nothing else needs."""
    text = message.encode(errors="backslashreplace")
    return b"\x08" + _varint(code) + b"\x12" + _varint(len(text)) + text


def _varint(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + _varint(rest) if rest else bytes([low])


def _is_protobuf(request: ClientRequest) -> bool:
    return "protobuf" in request.headers.get("Content-Type", "").lower()


async def receive_spans(
    request: ClientRequest, path: str, body: bytes, endpoint: OpenRun, router: Router
) -> None:
    """Record an OTLP export. On a stable endpoint between runs, it is dropped."""
    headers, is_stable = request.headers, endpoint.plan.standing
    run = await router.active_run(request, endpoint, has_calls=False) if is_stable else endpoint
    if request.method != "POST" or path not in (*_TRACES, *_IGNORED):
        status = 405 if path in (*_TRACES, *_IGNORED) else 404
        raise Refusal(status, "The OTLP receiver takes a POST to /v1/traces.")
    is_protobuf = _is_protobuf(request)
    if run and path in _TRACES:
        if not await run.journal.is_open(run.id):
            raise RunClosed
        reading = body, headers.get("Content-Encoding", ""), is_protobuf, run.limits
        redactor = await run.redactor_for(headers)
        # In a thread, or a large export would hold up every call in flight.
        for note in await asyncio.to_thread(lambda: list(_notes(_read(*reading), redactor, run))):
            await run.note(note)
    kind, empty = (PROTOBUF, b"") if is_protobuf else (JSON, b"{}")
    await request.send(200, CIMultiDict({"Content-Type": kind}), empty)


def _read(body: bytes, encoding: str, is_protobuf: bool, limits: Limits) -> list[Span]:
    try:
        plain = Decoder(encoding).feed(body, limits.max_request_bytes)
        export = _from_protobuf(plain) if is_protobuf else load_json(plain)
        return list(otlp.spans_in(export)) if export else []
    except ExpandsTooFar:
        raise Refusal(413, f"The spans are over {limits.cite('max_request_bytes')}.") from None
    except (Undecodable, ValueError) as error:
        cause = shortened(str(error), 200)
        raise Refusal(400, f"This is no OTLP export, as {PROTOBUF} or {JSON}. {cause}") from None


def _from_protobuf(body: bytes) -> Json:
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        return MessageToDict(TracesData.FromString(body))
    except DecodeError as error:
        raise ValueError(error) from None


def _notes(spans: Sequence[Span], redactor: Redactor, run: OpenRun) -> Iterator[Note]:
    batch, size = [], 0
    for number, span in enumerate(spans, start=1):
        fields = span.model_dump()
        if found := credentials_said_in(fields):
            redactor = redactor.knowing(run.in_clear.without(found))
        batch.append(kept := _kept(redactor.json(fields), run.limits.max_kept_body_bytes))
        size += len(pack(kept))
        if size > MIB or number == len(spans):
            yield Note(kind=NoteKind.SPANS, key=NoteKind.SPANS, at=time.time(), spans=tuple(batch))
            batch, size = [], 0


def _kept(fields: Json, longest: int) -> Span:
    for location, value in list(nodes(fields)):
        if isinstance(value, str) and len(value) > longest:
            fields = with_value(fields, location, both_ends(value, longest))
    return Span.model_validate(fields)
