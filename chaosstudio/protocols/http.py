"""Plain HTTP: every request is a call, named by its path, and its body is the reply."""

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import cached_property
from http.client import responses
from itertools import chain, repeat
from urllib.parse import parse_qs, unquote, urlencode

from chaosstudio.credentials.search import credentials_in_data, credentials_in_query
from chaosstudio.data.jsondata import (
    ABSENT,
    Json,
    as_text,
    is_container,
    json_bytes,
    json_or_absent,
)
from chaosstudio.domain.events import Body, Upstream
from chaosstudio.domain.identity import IDEMPOTENCY_KEY
from chaosstudio.domain.mocks import MockReply
from chaosstudio.domain.operations import Operation, http_operation
from chaosstudio.domain.operations.names import nouns_in, words_in
from chaosstudio.domain.operations.statements import tool_operation
from chaosstudio.domain.recording import RecordedReply, Recording
from chaosstudio.domain.reply import Ask, Delivery, Failure, Part, Payload
from chaosstudio.domain.tools import Tool, name_matches
from chaosstudio.protocols.base import (
    CallRequest,
    KnownReplies,
    ProtocolAdapter,
    Request,
    Response,
    Rewrite,
    span_id_in,
)
from chaosstudio.protocols.sse import SseEvent, SseParser

_BOUNDARY = re.compile(r'boundary="?([^";]+)')
_PATH_ID = re.compile(r"(?<=/)(?!v\d+(?:/|$))[^/]*\d[^/]*")
_STREAM_START = re.compile(r"\ufeff?\s*[\w-]*:")
_KEY_HEADERS = (
    *("Idempotency-Key", "X-Idempotency-Key", "IdempotencyKey", "Idempotence-Key"),
    *("Idempotency-Token", "X-Idempotency-Token", "Repeatability-Request-ID", "PayPal-Request-Id"),
)
"""The usual spellings of an idempotency key."""
FORM = "application/x-www-form-urlencoded"
WHOLE_BODY = "body"
"""The argument that holds a body with no fields of its own."""


class HttpAdapter(ProtocolAdapter):
    """A message is the body as text, since it need not be JSON."""

    label, sample_write = "HTTP API", "POST /"
    url_hint = "The URL under which its paths are, such as `https://shop.example.com/api`."
    key_advice = "Most HTTP APIs take the key in an `Idempotency-Key` header."
    calls_are_paths = stream_is_one_reply = accepts_any_body = True

    @staticmethod
    def tool_name(method: str, tool: str) -> str:
        return f"{method} {tool}"

    @staticmethod
    def tool_matches(pattern: str, target: str, name: str) -> bool:
        path = name.partition(" ")[2]
        return any(name_matches(pattern, one) for one in (name, path, target + path))

    @staticmethod
    def ids_in(name: str) -> list[str]:
        return _PATH_ID.findall(name)

    @staticmethod
    def without_ids(name: str, placeholder: str = "{id}") -> str:
        return _PATH_ID.sub(placeholder, name)

    @staticmethod
    def implied_operation(name: str) -> Operation:
        method, _, path = name.partition(" ")
        if not path.startswith("/"):  # A scenario may name a tool by its path alone.
            return tool_operation(name)
        return http_operation(method, nouns_in(words_in(_PATH_ID.sub("", path))))

    @staticmethod
    def implied_facts(name: str) -> dict[str, object]:
        return {"idempotent": True} if name.startswith(("PUT ", "DELETE ")) else {}

    @staticmethod
    def recorded_reply(reply: Body) -> RecordedReply | None:
        """Leave out a redirect, which is nothing without its headers."""
        is_redirect = reply.status // 100 == 3
        return None if is_redirect else RecordedReply(status=reply.status, text=reply.text)

    @classmethod
    def snippets(cls, urls: Mapping[str, str], tools: Sequence[Tool]) -> list[tuple[str, str]]:
        return [(f"curl, for {n}", f"curl {shlex.quote(f'{url}/PATH')}") for n, url in urls.items()]

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        headers = request.headers
        sent = next(filter(None, map(headers.get, _KEY_HEADERS)), None)
        key = {IDEMPOTENCY_KEY: sent} if sent else {}
        self._query = _fields_in(request.query)
        arguments = {**self._query, **self._body, **key}
        path = unquote(request.path, errors="backslashreplace") or "/"
        span_id = span_id_in(headers.get("traceparent"))
        self.calls = [CallRequest(None, path, arguments, span_id=span_id)]
        self.closing_cancels = request.method in ("GET", "HEAD")

    @cached_property
    def _is_a_form(self) -> bool:
        content_type = self.request.headers.get("Content-Type", "").lower()
        return self.request.body is ABSENT and content_type.startswith(FORM)

    @cached_property
    def _body(self) -> dict[str, Json]:
        body, raw = self.request.body, self.request.raw
        if isinstance(body, dict):
            return body
        text = raw.decode(errors="backslashreplace")
        if self._is_a_form:
            return _fields_in(text)
        # A boundary is drawn afresh for each attempt.
        if boundary := _BOUNDARY.search(self.request.headers.get("Content-Type", "")):
            text = text.replace(boundary[1], "boundary")
        return {WHOLE_BODY: text if body is ABSENT else body} if raw else {}

    def ask(self, call: CallRequest) -> Ask:
        """Leave out a body that is neither JSON nor a form, which could not be rebuilt."""
        is_raw = self.request.body is ABSENT and not self._is_a_form
        return Ask({k: v for k, v in call.arguments.items() if not (is_raw and k in self._body)})

    def rewrite_request(self, arguments: Json) -> Rewrite:
        request = self.request
        body = {name: arguments.get(name, was) for name, was in self._body.items()}
        if body == self._body:
            query = {name: arguments[name] for name in self._query}
            return Rewrite(request.raw, urlencode(query, doseq=True))
        if self._is_a_form:
            return Rewrite(urlencode(body, doseq=True).encode(), request.query)
        whole = body if isinstance(request.body, dict) else body[WHOLE_BODY]
        return Rewrite(json_bytes(whole), request.query)

    def decode(self, data: bytes) -> Json:
        return data.decode(errors="surrogateescape")

    def encode(self, message: Json) -> bytes:
        try:
            return as_text(message).encode(errors="surrogateescape")
        except UnicodeEncodeError:  # JSON may spell a surrogate that stands for no byte.
            return as_text(message).encode(errors="backslashreplace")

    def messages(self, data: Json) -> list[Json]:
        return [data]

    def join_stream(self, events: Sequence[bytes], raw: bytes) -> Json:
        return self.decode(raw)

    def as_stream(self, message: Json) -> bytes:
        return self.encode(message)

    def result_of(self, message: Json, status: int = 200) -> Upstream:
        sees_other = status in (302, 303) and not self.closing_cancels
        if status < 300 or status == 304 or sees_other:
            return Upstream.OK
        return {3: Upstream.REDIRECTED, 4: Upstream.TOOL_ERROR}.get(status // 100, Upstream.ERROR)

    @staticmethod
    def payload_of(message: Json) -> Payload:
        return Payload((as_text(message),))

    @staticmethod
    def credentials_in(arguments: Json) -> list[str]:
        return credentials_in_data(arguments) + credentials_in_query(arguments)

    def payload_to_damage(self, message: Json) -> Payload:
        """Of a stream of JSON events, return each one's data, so that faults spare the rest."""
        texts = [self.decode(event.data) for event in self._events_in(message) if _has_json(event)]
        return Payload(tuple(texts)) if texts else self.payload_of(message)

    def _events_in(self, message: Json) -> list[SseEvent]:
        may_have_some = isinstance(message, str) and _STREAM_START.match(message)
        return SseParser().feed(self.encode(message)) if may_have_some else []

    def with_payload(self, message: Json, payload: Payload, part: Part | None = None) -> Json:
        events = self._events_in(message)
        places = [n for n, event in enumerate(events) if _has_json(event)]
        if not places:
            return "".join(payload.texts)
        texts, written = payload.texts, [event.raw for event in events]
        rest = self.encode(message)[sum(map(len, written)) :]
        if len(texts) != len(places):  # A fault on the whole reads it as one event to a line.
            lines = list(filter(None, "\n".join(texts).split("\n")))
            texts = (*lines[: len(places) - 1], "\n".join(lines[len(places) - 1 :]))
        for place, text in zip(places, chain(texts, repeat("")), strict=False):
            if (data := self.encode(text)) != events[place].data:
                written[place] = events[place].with_data(data).raw if data else b""
        return self.decode(b"".join(written) + rest)

    def success(self, payload: Payload) -> Json:
        return self.with_payload(None, payload)

    def error_reply(self, failure: Failure) -> tuple[int, Json]:
        status = failure.status if failure.delivery is Delivery.TRANSPORT else 200
        title = responses.get(failure.status, "Error")
        return status, {"error": title, "message": failure.message, "status": failure.status}

    def replay(self, recording: Recording, replies: KnownReplies) -> Response:
        [(call, reply)] = replies.items()
        if reply is None:
            status, message = self.unrecorded_reply(call, Delivery.TRANSPORT)
            return Response(status, json_bytes(message))
        if not isinstance(reply, MockReply):
            status, text = reply.status, reply.text
        elif reply.error is not None:
            status, text = reply.status or 500, as_text({"error": reply.error})
        else:
            status = reply.status or 200
            text = "" if reply.result is None else as_text(reply.result)
        return Response(status, self.encode(text), _guess_content_type(text))


def _has_json(event: SseEvent) -> bool:
    return is_container(json_or_absent(event.data))


def _guess_content_type(text: str) -> str:
    """Tell a body's type from its text, since the record keeps no headers."""
    if json_or_absent(text) is not ABSENT:
        return "application/json"
    start = text[:100].lstrip().lower()
    if start.startswith(("data:", "event:", "id:")) and text.endswith(("\n\n", "\r\n\r\n")):
        return "text/event-stream"
    if start.startswith(("<!doctype html", "<html")):
        return "text/html; charset=utf-8"
    return "application/xml" if start.startswith("<?xml") else "text/plain; charset=utf-8"


def _fields_in(encoded: str) -> dict[str, Json]:
    fields = parse_qs(encoded, keep_blank_values=True, errors="backslashreplace")
    return {name: values if values[1:] else values[0] for name, values in fields.items()}
