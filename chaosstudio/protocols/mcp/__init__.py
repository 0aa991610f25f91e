"""MCP over streamable HTTP, in the 2025 era (sessions) and the 2026 era (none).

A call is a `tools/call`. In a run that aims at them, so are the handshake, `tools/list` and
`resources/read`. `payloads` finds the data in their results. `discovery` asks for, reads and writes
tool lists, `mock` answers as a server would, `clients` knows the client libraries, and
`config_files` their lists of servers.
"""

import hashlib
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from multidict import CIMultiDict

from chaosstudio.data.jsondata import (
    ABSENT,
    Json,
    canonical,
    dump_json,
    json_bytes,
    json_or_absent,
    text_at,
    value_at,
    with_value,
)
from chaosstudio.data.wording import word_set
from chaosstudio.domain.events import Body, Upstream
from chaosstudio.domain.operations.names import words_in
from chaosstudio.domain.operations.statements import tool_operation
from chaosstudio.domain.recording import RecordedReply, Recording
from chaosstudio.domain.reply import Delivery, Failure, Part, Payload
from chaosstudio.domain.scenario import Effect
from chaosstudio.domain.tools import Tool
from chaosstudio.protocols.base import (
    CallRequest,
    FollowUp,
    KnownReplies,
    ProtocolAdapter,
    Request,
    Response,
    Rewrite,
    parse_step,
    span_id_in,
)
from chaosstudio.protocols.mcp import clients, discovery, mock, payloads
from chaosstudio.protocols.mcp.discovery import tools_in
from chaosstudio.protocols.mcp.mock import INVALID_REQUEST
from chaosstudio.protocols.mcp.payloads import HANDSHAKES, LIST_TOOLS, READ_RESOURCE, is_a_task
from chaosstudio.protocols.rules import Converse, Fetch

STEP_KEY = "chaosstudio/step"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603
_ESCALATION_WORDS = word_set("escalate escalation human oncall")


class McpAdapter(ProtocolAdapter):
    label, session_header = "MCP server", "Mcp-Session-Id"
    url_hint = (
        "Its Streamable HTTP endpoint. With none at hand, `chaosstudio shop` serves a sample at "
        "`http://127.0.0.1:9000/mcp`."
    )
    has_named_tools = has_tool_list = has_oauth = only_posts = True
    # A client whose `server/discover` fails goes on to `initialize`, so the record needs both.
    methods = {
        **dict.fromkeys(HANDSHAKES, HANDSHAKES),
        LIST_TOOLS: (LIST_TOOLS,),
        READ_RESOURCE: (READ_RESOURCE,),
    }
    setup_methods, list_method = (*HANDSHAKES, LIST_TOOLS), LIST_TOOLS
    client_at_fault = staticmethod(clients.client_at_fault)

    @staticmethod
    def implied_facts(name: str) -> dict[str, object]:
        calls_a_person = _ESCALATION_WORDS.intersection(words_in(name.replace("on_call", "oncall")))
        is_a_read = tool_operation(name).effect is Effect.READ
        return {"escalates": True} if calls_a_person and not is_a_read else {}

    @staticmethod
    def recorded_reply(reply: Body) -> RecordedReply | None:
        message = json_or_absent(reply.text)
        has_result = isinstance(value_at(message, ("result", "content")), list)
        has_error = isinstance(value_at(message, ("error",)), dict)
        if not (has_result or (has_error and message.get("id") is not None)):
            return None
        return RecordedReply(status=reply.status, text=dump_json({**message, "id": None}))

    @classmethod
    def snippets(cls, urls: Mapping[str, str], tools: Sequence[Tool]) -> list[tuple[str, str]]:
        return clients.snippets(urls, tools) if urls else []

    @staticmethod
    def agent_files(
        urls: Mapping[str, str], commands: Mapping[str, Sequence[str]]
    ) -> dict[str, tuple[str, Json]]:
        return {"CHAOS_MCP_CONFIG": ("mcp.json", clients.config_for(urls, commands))}

    @staticmethod
    def tools_over_http(target: str, fetch: Fetch, redact: Callable[[Json], Json]) -> list[Tool]:
        return tools_in(target, redact(discovery.HttpClient(fetch).list_tools()))

    @staticmethod
    def tools_over_stdio(target: str, converse: Converse) -> list[Tool]:
        return tools_in(target, discovery.list_over_stdio(converse))

    def __init__(self, request: Request) -> None:
        self.request = request
        self._target, method, headers, body = request[:4]
        self.session = headers.get(self.session_header)
        self._traceparent = headers.get("traceparent")
        self._follow_ups: dict[str, str] = {}
        self._id = body.get("id") if isinstance(body, dict) else None
        version = headers.get("MCP-Protocol-Version")
        version = version or text_at(body, "params", "_meta", VERSION_KEY)
        self.is_sessionless = self.closing_cancels = version >= discovery.SESSIONLESS_VERSION
        self._resumes = method == "GET" and "Last-Event-ID" in headers
        self.calls: list[CallRequest] = []
        self.cancelled: list[str] = []
        for message in self.messages(body) if method == "POST" else ():
            self._read(message)
        self.follows_up = self._resumes or bool(self._follow_ups)
        if isinstance(body, list):
            self.why_no_faults = "The call was part of a JSON-RPC batch, which passes whole."
            self.method_call = self.follow_up = None

    @classmethod
    def base_path_in(cls, request: Request) -> str | None:
        adapter = cls(request)
        is_mcp = "jsonrpc" in request.body and (adapter.calls or adapter.lists_tools)
        return request.path if is_mcp else None

    def _read(self, message: Json) -> None:
        params = message.get("params")
        params = params if isinstance(params, dict) else {}
        match message.get("method"):
            case "tools/call" if "id" in message and isinstance(params.get("name"), str):
                self._read_call(message["id"], params)
            case "initialize" | "server/discover" | "tools/list" | "resources/read":
                self._read_method(message, params)
            case "tasks/result" | "tasks/get" if "taskId" in params:
                self._read_follow_up(message.get("id"), self._key("task", params["taskId"]))
            case "tasks/cancel" if "taskId" in params:
                self._follow_ups[canonical(message.get("id"))] = self._key("task", params["taskId"])
            case "subscriptions/listen":
                wanted = value_at(params, ("notifications", "toolsListChanged"))
                self.awaits_tool_changes = wanted is True
                self.request_key = self._request_key(message.get("id"))
            case "notifications/cancelled" if "requestId" in params:
                self.cancelled.append(self._request_key(params["requestId"]))

    def _read_call(self, request_id: Json, params: dict[str, Json]) -> None:
        tool, arguments = params["name"], params.get("arguments")
        arguments = {} if arguments is None else arguments
        if _brings_input(params):
            key = self._key("call", tool, canonical(arguments))
            self._read_follow_up(request_id, key, runs_the_tool=True)
            return
        call = CallRequest(request_id, tool, arguments, None, self._request_key(request_id))
        traceparent = self._traceparent
        if isinstance(meta := params.get("_meta"), dict):
            call.step = parse_step(meta.get(STEP_KEY))
            traceparent = meta.get("traceparent") or traceparent
            self._read_client(meta.get(CLIENT_KEY))
        call.span_id = span_id_in(traceparent)
        self.calls.append(call)

    def _read_method(self, message: Json, params: dict[str, Json]) -> None:
        method, request_id = message["method"], message.get("id")
        arguments = {name: params[name] for name in ("cursor", "uri") if name in params}
        self.lists_tools = self.lists_tools or method == LIST_TOOLS
        self._read_client(params.get("clientInfo"))
        if _brings_input(params):
            key = self._key("call", method, canonical(arguments))
            self._read_follow_up(request_id, key, runs_the_tool=True)
        elif "id" in message:
            step = parse_step(value_at(params, ("_meta", STEP_KEY)))
            key = self._request_key(request_id)
            self.method_call = CallRequest(request_id, method, arguments, step, key, is_method=True)

    def _read_follow_up(self, request_id: Json, key: str, *, runs_the_tool: bool = False) -> None:
        self._follow_ups[canonical(request_id)] = key
        self.follow_up = FollowUp(key, request_id, self._request_key(request_id), runs_the_tool)

    @property
    def tool_named(self) -> str:
        return text_at(self.request.body, "params", "name") if self._method == "tools/call" else ""

    @property
    def takes_notices(self) -> bool:
        accepted = self.request.headers.get("Accept", "")
        return not self.is_sessionless and "text/event-stream" in accepted

    @property
    def _method(self) -> str:
        return text_at(self.request.body, "method")

    def _read_client(self, info: Json) -> None:
        if isinstance(info, dict):
            name, version = (text_at(info, key)[:60] for key in ("name", "version"))
            self.client = f"{name}/{version} {self.request.headers.get('User-Agent', '')[:60]}"

    def _request_key(self, request_id: Json) -> str:
        return self._key("request", self.session, request_id)

    def _key(self, *parts: Json) -> str:
        return hashlib.sha256(ascii((self._target, parts)).encode()).hexdigest()[:32]

    def messages(self, data: Json) -> list[Json]:
        if type(data) is list:
            return [item for item in data if type(item) is dict]
        return [data] if type(data) is dict else []

    def answers(self, message: Json, call: CallRequest) -> bool:
        return _is_reply(message) and message.get("id") == call.id

    def awaits_agent(self, message: Json) -> bool:
        return "method" in message and "id" in message

    def result_of(self, message: Json, status: int = 200) -> Upstream:
        result = message.get("result")
        if status >= 300 or not isinstance(result, dict):
            return Upstream.ERROR
        if result.get("isError") or _is_a_failed_task(result.get("task", result)):
            return Upstream.TOOL_ERROR
        is_handle = "task" in result and "content" not in result
        is_running = is_a_task(result) and "result" not in result
        if is_handle or is_running or result.get("resultType") in ("input_required", "task"):
            return Upstream.DEFERRED
        return Upstream.OK

    def follow_up_key(self, call: CallRequest, message: Json) -> str:
        result = message["result"]
        if result.get("resultType") == "input_required":
            return self._key("call", call.tool, canonical(call.arguments))
        task_id = value_at(result, ("task", "taskId"))
        return self._key("task", result.get("taskId") if task_id is ABSENT else task_id)

    def followed_up(self, message: Json) -> str | None:
        if not _is_reply(message) or self.result_of(message) is Upstream.DEFERRED:
            return None
        if self._resumes:
            return self._request_key(message.get("id"))
        # A task goes on if the server only takes note of a cancellation, or refuses it.
        if self._method == "tasks/cancel" and not _is_a_failed_task(message.get("result")):
            return None
        return self._follow_ups.get(canonical(message.get("id")))

    def listed_tools(self, message: Json) -> list[Tool]:
        return tools_in(self._target, value_at(message, ("result", "tools")))

    def without_output_schemas(self, message: Json) -> Json:
        if not isinstance(tools := value_at(message, ("result", "tools")), list):
            return message
        tools = [_without(tool, "outputSchema") for tool in tools]
        uncached = {"ttlMs": 0} if "ttlMs" in message["result"] else {}
        return {**message, "result": {**message["result"], "tools": tools, **uncached}}

    def with_changed_tools(self, message: Json, new_names: Mapping[str, str | None]) -> Json:
        """Also say in a handshake that the list may change, and let no client cache a list."""
        capability = ("result", "capabilities", "tools")
        if self._method == "initialize" and isinstance(value_at(message, capability), dict):
            return with_value(message, (*capability, "listChanged"), True)
        if not isinstance(tools := value_at(message, ("result", "tools")), list):
            return message
        changed = []
        for tool in tools:
            if (name := text_at(tool, "name")) not in new_names:
                changed.append(tool)
            elif new_names[name]:
                changed.append({**tool, "name": new_names[name]})
        uncached = {"ttlMs": 0} if "ttlMs" in message["result"] else {}
        return {**message, "result": {**message["result"], "tools": changed, **uncached}}

    def with_tool_named(self, name: str) -> "McpAdapter":
        body = with_value(self.request.body, ("params", "name"), name)
        headers = CIMultiDict(self.request.headers)
        headers.popall("Content-Encoding", None)
        if "Mcp-Name" in headers:
            headers["Mcp-Name"] = _header_value(name)
        adapter = McpAdapter(
            self.request._replace(headers=headers, body=body, raw=json_bytes(body))
        )
        for call in adapter.calls:
            call.called_as = self.tool_named
        return adapter

    def unknown_tool(self, call: CallRequest) -> Json:
        error = {"code": INVALID_PARAMS, "message": f"Unknown tool: {call.tool}"}
        return {"jsonrpc": "2.0", "id": self._id, "error": error}

    def tools_changed(self) -> Json:
        """With no session, only a client that has subscribed is told."""
        notice = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
        if self.awaits_tool_changes:
            return {**notice, "params": {"_meta": {SUBSCRIPTION_KEY: self._id}}}
        return None if self.is_sessionless else notice

    @staticmethod
    def payload_of(message: Json) -> Payload:
        return payloads.payload_in(value_at(message, ("result",)))

    def with_payload(self, message: Json, payload: Payload, part: Part | None = None) -> Json:
        uri = text_at(self.request.body, "params", "uri")
        result = payloads.with_payload(message["result"], payload, self._method, uri)
        return {**message, "id": self._id, "result": result}

    def success(self, payload: Payload) -> Json:
        result = self._made_up({} if self._method in self.methods else {"isError": False})
        return self.with_payload({"jsonrpc": "2.0", "result": result}, payload)

    def _made_up(self, result: dict[str, Json]) -> dict[str, Json]:
        """Return a result that no server gave, in the form that this request asks for."""
        kind = {"resultType": "complete"} if self.is_sessionless else {}
        if self._method in self.methods and self.is_sessionless:
            return {**result, **kind, **mock.UNCACHED}
        if self._method != "tasks/get":
            return {**result, **kind}
        now = datetime.now(UTC).isoformat()
        task = {"taskId": self.request.body["params"].get("taskId"), "status": "completed"}
        times = {"createdAt": now, "lastUpdatedAt": now, "ttlMs": None}
        return {**task, **times, "result": {**result, **kind}, **kind}

    def rewrite_request(self, arguments: Json) -> Rewrite:
        body = with_value(self.request.body, ("params", "arguments"), arguments)
        return Rewrite(json_bytes(body), self.request.query)

    @staticmethod
    def without_envelope(message: Json) -> Json:
        return _without(_without(message, "jsonrpc"), "id")

    def error_reply(self, failure: Failure) -> tuple[int, Json]:
        envelope = {"jsonrpc": "2.0", "id": self._id}
        # Only the result of a tool can say that it is an error.
        if failure.delivery is Delivery.RESULT and self._method not in self.methods:
            result = {"content": [{"type": "text", "text": failure.message}], "isError": True}
            return 200, {**envelope, "result": self._made_up(result)}
        code = INVALID_REQUEST if failure.status in (400, 413) else INTERNAL_ERROR
        error = {"code": code, "message": failure.message, "data": {"status": failure.status}}
        status = failure.status if failure.delivery is Delivery.TRANSPORT else 200
        return status, {**envelope, "error": error}

    def replay(self, recording: Recording, replies: KnownReplies) -> Response:
        return mock.MockServer(self, recording, replies, self.is_sessionless).respond()


def _is_reply(message: Json) -> bool:
    return "method" not in message and ("result" in message or "error" in message)


def _header_value(name: str) -> str:
    if name.isascii() and name.isprintable() and name == name.strip():
        return name
    return f"=?base64?{b64encode(name.encode(errors='replace')).decode()}?="


def _brings_input(params: dict[str, Json]) -> bool:
    return params.get("inputResponses") is not None or params.get("requestState") is not None


def _is_a_failed_task(result: Json) -> bool:
    """Whether this is the state of a task that ended in an error, its own or its tool's."""
    if not text_at(result, "taskId"):
        return False
    is_an_error = value_at(result, ("result", "isError")) is True
    return is_an_error or result.get("status") in ("failed", "cancelled")


def _without(entry: Json, field: str) -> Json:
    if type(entry) is not dict:
        return entry
    return {key: value for key, value in entry.items() if key != field}
