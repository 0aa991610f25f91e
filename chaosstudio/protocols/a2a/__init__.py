"""A2A 1.0 and 0.3, over JSON-RPC and REST. A call's tool is its method, as 1.0 names it.

`tasks` reads and writes tasks and messages, and `cards` points an Agent Card at the proxy.
"""

import re
import shlex
import uuid
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import unquote

from chaosstudio.data.jsondata import (
    ABSENT,
    Json,
    json_bytes,
    json_or_absent,
    leaves,
    text_at,
    value_at,
    with_value,
)
from chaosstudio.domain.events import Body, Upstream
from chaosstudio.domain.identity import IDEMPOTENCY_KEY
from chaosstudio.domain.operations import Operation
from chaosstudio.domain.operations.statements import tool_operation
from chaosstudio.domain.reply import Ask, Delivery, Ending, Failure, Part, Payload
from chaosstudio.domain.scenario import Effect
from chaosstudio.domain.tools import Tool, name_matches, tool_matches
from chaosstudio.protocols.a2a import cards, tasks
from chaosstudio.protocols.a2a.tasks import Encoding
from chaosstudio.protocols.base import CallRequest, ProtocolAdapter, Request, Rewrite, span_id_in
from chaosstudio.protocols.sse import event_bytes
from chaosstudio.protocols.stream_edits import StreamEvent, edited_stream

AGENT_CARD = "agent_card"
HANDOFFS = "Send*Message"
"""A glob for the calls that give a peer work."""
HANDOFF, *HANDOFF_ALIASES = "SendMessage", "SendStreamingMessage", "message/send", "message/stream"

METHODS = {
    "SendMessage": "message/send",
    "SendStreamingMessage": "message/stream",
    "GetTask": "tasks/get",
    AGENT_CARD: AGENT_CARD,
    "ListTasks": "tasks/list",
    "CancelTask": "tasks/cancel",
    "SubscribeToTask": "tasks/resubscribe",
}
"""The A2A 0.3 name of each method, by its 1.0 name, under which it is recorded."""

INTERNAL_ERROR = -32603
SERVER_ERROR = -32000
"""A2A gives it no meaning, so a client goes by the HTTP status."""
_INTERNAL_ERROR_INFO = {
    "@type": "type.googleapis.com/google.rpc.ErrorInfo",
    "reason": "INTERNAL_ERROR",
    "domain": "a2a-protocol.org",
}
_RPC_METHODS = {
    **{name: new for new, old in METHODS.items() for name in (new, old)},
    "GetExtendedAgentCard": AGENT_CARD,
    "agent/getAuthenticatedExtendedCard": AGENT_CARD,
}
_ROUTES = {
    AGENT_CARD: r"GET .*/(?:\.well-known/agent(?:-card)?\.json|extendedAgentCard|v1/card)",
    "SendMessage": r"POST .*/message:send",
    "SendStreamingMessage": r"POST .*/message:stream",
    "CancelTask": r"POST .*/tasks/([^/]+):cancel",
    "SubscribeToTask": r"(?:GET|POST) .*/tasks/([^/]+):subscribe",
    "GetTask": r"GET .*/tasks/([^/]+)",
    "ListTasks": r"GET .*/tasks",
}
_STREAMED = ("SendStreamingMessage", "SubscribeToTask")
_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class A2aAdapter(ProtocolAdapter):
    label = "A2A peer"
    url_hint = "The URL under which `/.well-known/agent-card.json` is."
    key_advice = "For a hand-off, keep one `messageId` for all attempts."
    fixed_tools, card_tool = tuple(METHODS), AGENT_CARD
    handoff_tool = sample_write = HANDOFF
    stream_is_one_reply = True
    bypass_warning = "The card of '{target}' names a URL outside that target's."

    @staticmethod
    def tool_name(method: str, tool: str) -> str:
        """Give all kinds of hand-off one name."""
        return HANDOFF if name_matches(HANDOFFS, tool) else tool

    @staticmethod
    def shown_name(target: str, name: str) -> str:
        return f"{target}/{name}"

    @staticmethod
    def tool_matches(pattern: str, target: str, name: str) -> bool:
        aliases = HANDOFF_ALIASES if name == HANDOFF else ()
        return any(tool_matches(pattern, target, one) for one in (name, *aliases))

    @staticmethod
    def injection_matches(pattern: str, tool: str) -> bool:
        return name_matches(pattern, tool) or name_matches(pattern, METHODS.get(tool, tool))

    @staticmethod
    def implied_operation(name: str) -> Operation:
        if name == HANDOFF:  # The work that a peer is given may be of either kind.
            return Operation()
        return Operation(Effect.READ) if name == AGENT_CARD else tool_operation(name)

    @staticmethod
    def created_ids(reply: Body) -> dict[object, Json]:
        places = leaves(json_or_absent(reply.text))
        return {at: v for at, v in places if at[-2:] in (("task", "id"), ("result", "id"))}

    @classmethod
    def snippets(cls, urls: Mapping[str, str], tools: Sequence[Tool]) -> list[tuple[str, str]]:
        advice = "# Give your A2A client this card. The URLs in it lead back through the proxy."
        found = {name: f"{url}/.well-known/agent-card.json" for name, url in urls.items()}
        return [(f"Agent Card, for {n}", f"{advice}\ncurl {shlex.quote(found[n])}") for n in found]

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        body = request.body if isinstance(request.body, dict) else {}
        self._is_rpc, self._id = "jsonrpc" in body, body.get("id")
        self._at = ("params", "message") if self._is_rpc else ("message",)
        is_old = not request.headers.get("A2A-Version", "").startswith("1")
        if self._is_rpc:
            named = str(body.get("method"))
            method, task = _RPC_METHODS.get(named), value_at(body, ("params", "id"))
            self._encoding = Encoding.OLD_RPC if "/" in named else Encoding.NEW
        else:
            method, task = _route_of(request)
            self._encoding = Encoding.OLD_REST if is_old else Encoding.NEW
        self._method, self.reply_has_urls = method, method == AGENT_CARD
        self.wants_stream = method in _STREAMED
        self.variant = f"{self._encoding.name}{self._is_rpc}"
        self._task_id = task if isinstance(task, str) else text_at(body, *self._at, "taskId")
        self.closing_cancels = method == "SubscribeToTask"
        if method:
            arguments = tasks.arguments_in(value_at(body, self._at))
            if self._task_id:
                arguments["task_id" if self._sends_message else "id"] = self._task_id
            if message_id := text_at(body, *self._at, "messageId"):
                arguments.setdefault(IDEMPOTENCY_KEY, message_id)
            span_id = span_id_in(request.headers.get("traceparent"))
            self.calls = [CallRequest(self._id, method, arguments, span_id=span_id)]

    @classmethod
    def base_path_in(cls, request: Request) -> str | None:
        return "" if any(call.tool == cls.handoff_tool for call in cls(request).calls) else None

    def ask(self, call: CallRequest) -> Ask:
        """Return the content of a hand-off, without its ids."""
        content = tasks.arguments_in(value_at(self.request.body, self._at))
        return Ask({name: call.arguments[name] for name in content})

    @property
    def _sends_message(self) -> bool:
        return isinstance(value_at(self.request.body, self._at), dict)

    def rewrite_request(self, arguments: Json) -> Rewrite:
        message = tasks.with_arguments(value_at(self.request.body, self._at), arguments)
        body = with_value(self.request.body, self._at, message)
        return Rewrite(json_bytes(body), self.request.query)

    def result_of(self, message: Json, status: int = 200) -> Upstream:
        if 300 <= status < 400:
            return Upstream.REDIRECTED
        if status >= 400 or _is_an_error(message) or not isinstance(_result_in(message), dict):
            return Upstream.ERROR
        is_asked_for = self._method == "CancelTask"
        has_failed = tasks.has_failed(_result_in(message)) and not is_asked_for
        return Upstream.TOOL_ERROR if has_failed else Upstream.OK

    @staticmethod
    def payload_of(message: Json) -> Payload:
        result = _result_in(message)
        if cards.is_card(result):
            return Payload(structured=result)
        return Payload(tuple(tasks.texts_in(result)))

    def with_payload(self, message: Json, payload: Payload, part: Part | None = None) -> Json:
        result = _result_in(message)
        if not cards.is_card(result):
            return self._enveloped(tasks.with_texts(result, payload.texts, self._encoding), message)
        is_data = payload.structured is not ABSENT
        card = payload.structured if is_data else "".join(payload.texts) or {}
        return self._enveloped(card, message)

    def success(self, payload: Payload) -> Json:
        if self._method == "ListTasks":
            return self._enveloped({"tasks": []})
        if self._method == "CancelTask":
            return self._new_task("canceled", ())
        state = "submitted" if payload.ending is Ending.PENDING else "completed"
        return self._new_task(state, payload.texts)

    def error_reply(self, failure: Failure) -> tuple[int, Json]:
        is_transport = failure.delivery is Delivery.TRANSPORT
        if failure.delivery is Delivery.RESULT and self._method not in (AGENT_CARD, "ListTasks"):
            return 200, self._new_task("failed", [failure.message])
        if self._is_rpc:
            status, code = (failure.status, SERVER_ERROR) if is_transport else (200, INTERNAL_ERROR)
            error = {"code": code, "message": failure.message}
            return status, {"jsonrpc": "2.0", "id": self._id, "error": error}
        # REST has no layer below the status at which to fail.
        name = _STATUS_NAMES.get(failure.status, "INTERNAL")
        error = {"code": failure.status, "status": name, "message": failure.message}
        details = [] if is_transport else [_INTERNAL_ERROR_INFO]
        return failure.status, {"error": {**error, "details": details}}

    def _new_task(self, state: str, texts: Sequence[str]) -> Json:
        asked = value_at(self.request.body, self._at)
        seed = ascii(value_at(asked, ("messageId",)))
        task_id = self._task_id or str(uuid.uuid5(uuid.NAMESPACE_OID, seed))
        context = value_at(asked, ("contextId",))
        task = tasks.new_task(task_id, context, state, texts, self._encoding)
        may_be_a_message = self._sends_message or self.wants_stream
        is_wrapped = may_be_a_message and self._encoding is not Encoding.OLD_RPC
        return self._enveloped({"task": task} if is_wrapped else task)

    def _enveloped(self, result: Json, like: Json = None) -> Json:
        """Return the message for a result, with the other members of the one that it replaces."""
        if not self._is_rpc:
            return result
        others = like if isinstance(like, dict) and "jsonrpc" in like else {}
        return {**others, "jsonrpc": "2.0", "id": self._id, "result": result}

    @staticmethod
    def without_envelope(message: Json) -> Json:
        return message if (result := _result_in(message)) is ABSENT else result

    def with_proxy_urls(self, message: Json, proxy_url_of: Callable[[str], str]) -> Json:
        if not cards.is_card(card := _result_in(message)):
            return message
        return self._enveloped(cards.with_proxy_urls(card, proxy_url_of), message)

    def ends_stream(self, data: bytes) -> bool:
        event = json_or_absent(data)
        return _is_an_error(event) or tasks.is_last(_result_in(event))

    def join_stream(self, events: Sequence[bytes], raw: bytes) -> Json:
        found = [event for event in map(json_or_absent, events) if isinstance(event, dict)]
        if error := next(filter(_is_an_error, found), None):
            return error
        result = tasks.join_stream([_result_in(event) for event in found], self._encoding)
        return result if result is ABSENT else self._enveloped(result)

    def edit_stream(self, raw: bytes, true: Json, changed: Json) -> bytes:
        def edit(events: list[StreamEvent]) -> None:
            updates = [_result_in(event.data) for event in events]
            tasks.edit_stream(updates, _result_in(true), _result_in(changed))

        return edited_stream(raw, edit)

    def as_stream(self, message: Json) -> bytes:
        if _is_an_error(message):
            return event_bytes(message, "" if self._is_rpc else "error")
        updates = tasks.as_stream(_result_in(message), self._encoding)
        return b"".join(event_bytes(self._enveloped(update)) for update in updates)


def _is_an_error(message: Json) -> bool:
    """Some servers send `"error": null` beside a result."""
    return isinstance(message, dict) and bool(message.get("error"))


def _result_in(message: Json) -> Json:
    is_enveloped = isinstance(message, dict) and "jsonrpc" in message
    return value_at(message, ("result",)) if is_enveloped else message


def _route_of(request: Request) -> tuple[str | None, str | None]:
    """Return a REST request's method, and the id of the task that it is about."""
    line = f"{request.method} {unquote(request.path)}"
    for method, pattern in _ROUTES.items():
        if found := re.fullmatch(pattern, line):
            return method, next(iter(found.groups()), None)
    return None, None
