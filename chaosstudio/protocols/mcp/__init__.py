"""MCP over streamable HTTP, in the 2025 era (sessions) and the 2026 era (none).

A call is a `tools/call`. `discovery` asks for, reads and writes tool lists, `mock` answers as a
server would, `clients` knows the client libraries, and `config_files` their lists of servers.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence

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
    KnownReplies,
    ProtocolAdapter,
    Request,
    Response,
    Rewrite,
    parse_step,
    span_id_in,
)
from chaosstudio.protocols.mcp import clients, discovery, mock
from chaosstudio.protocols.mcp.discovery import tools_in
from chaosstudio.protocols.mcp.mock import INVALID_REQUEST
from chaosstudio.protocols.rules import Converse, Fetch

STEP_KEY = "chaosstudio/step"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
INTERNAL_ERROR = -32603
_ESCALATION_WORDS = word_set("escalate escalation human oncall")


class McpAdapter(ProtocolAdapter):
    label, session_header = "MCP server", "Mcp-Session-Id"
    url_hint = (
        "Its Streamable HTTP endpoint. With none at hand, `chaosstudio shop` serves a sample at "
        "`http://127.0.0.1:9000/mcp`."
    )
    has_named_tools = has_tool_list = has_oauth = only_posts = True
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
        self._target, method, headers, body, *_ = request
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
            case "initialize":
                self._read_client(params.get("clientInfo"))
            case "tools/list":
                self.lists_tools = True
            case "tasks/result" | "tasks/get" if "taskId" in params:
                self._follow_ups[canonical(message.get("id"))] = self._key("task", params["taskId"])
            case "notifications/cancelled" if "requestId" in params:
                self.cancelled.append(self._request_key(params["requestId"]))

    def _read_call(self, request_id: Json, params: dict[str, Json]) -> None:
        tool, arguments = params["name"], params.get("arguments")
        arguments = {} if arguments is None else arguments
        if params.get("inputResponses") is not None or params.get("requestState") is not None:
            self._follow_ups[canonical(request_id)] = self._key("call", tool, canonical(arguments))
            return
        meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
        step, key = parse_step(meta.get(STEP_KEY)), self._request_key(request_id)
        span_id = span_id_in(meta.get("traceparent") or self._traceparent)
        self.calls.append(CallRequest(request_id, tool, arguments, step, key, span_id))
        self._read_client(meta.get(CLIENT_KEY))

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
        is_task = "task" in result and "content" not in result
        if is_task or result.get("resultType") in ("input_required", "task"):
            return Upstream.DEFERRED
        has_failed = result.get("isError") or _is_a_failed_task(result)
        return Upstream.TOOL_ERROR if has_failed else Upstream.OK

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
        is_only_a_status = value_at(message, ("result", "status")) is not ABSENT and (
            value_at(message, ("result", "result")) is ABSENT
        )
        is_open = is_only_a_status and not _is_a_failed_task(message["result"])
        return None if is_open else self._follow_ups.get(canonical(message.get("id")))

    def listed_tools(self, message: Json) -> list[Tool]:
        return tools_in(self._target, value_at(message, ("result", "tools")))

    def without_output_schemas(self, message: Json) -> Json:
        if not isinstance(tools := value_at(message, ("result", "tools")), list):
            return message
        tools = [_without(tool, "outputSchema") for tool in tools]
        uncached = {"ttlMs": 0} if "ttlMs" in message["result"] else {}
        return {**message, "result": {**message["result"], "tools": tools, **uncached}}

    @staticmethod
    def payload_of(message: Json) -> Payload:
        texts = tuple(block["text"] for block in _blocks(message) if _is_text(block))
        structured = value_at(message, ("result", "structuredContent"))
        return Payload(texts, ABSENT if structured is None else structured)

    def with_payload(self, message: Json, payload: Payload, part: Part | None = None) -> Json:
        texts, blocks = list(payload.texts), []
        for block in _blocks(message):
            if not _is_text(block):
                blocks.append(block)
            elif texts:
                blocks.append({**block, "text": texts.pop(0)})
        blocks += [{"type": "text", "text": text} for text in texts]
        result = {**message["result"], "content": blocks, "structuredContent": payload.structured}
        if payload.structured is ABSENT:
            del result["structuredContent"]
        return {**message, "id": self._id, "result": result}

    def success(self, payload: Payload) -> Json:
        kind = {"resultType": "complete"} if self.is_sessionless else {}
        return self.with_payload({"jsonrpc": "2.0", "result": {"isError": False, **kind}}, payload)

    def rewrite_request(self, arguments: Json) -> Rewrite:
        body = with_value(self.request.body, ("params", "arguments"), arguments)
        return Rewrite(json_bytes(body), self.request.query)

    @staticmethod
    def without_envelope(message: Json) -> Json:
        return _without(_without(message, "jsonrpc"), "id")

    def error_reply(self, failure: Failure) -> tuple[int, Json]:
        envelope = {"jsonrpc": "2.0", "id": self._id}
        if failure.delivery is Delivery.RESULT:
            result = {"content": [{"type": "text", "text": failure.message}], "isError": True}
            kind = {"resultType": "complete"} if self.is_sessionless else {}
            return 200, {**envelope, "result": {**result, **kind}}
        code = INVALID_REQUEST if failure.status in (400, 413) else INTERNAL_ERROR
        error = {"code": code, "message": failure.message, "data": {"status": failure.status}}
        status = failure.status if failure.delivery is Delivery.TRANSPORT else 200
        return status, {**envelope, "error": error}

    def replay(self, recording: Recording, replies: KnownReplies) -> Response:
        return mock.MockServer(self, recording, replies, self.is_sessionless).respond()


def _is_reply(message: Json) -> bool:
    return "method" not in message and ("result" in message or "error" in message)


def _is_a_failed_task(result: Json) -> bool:
    """Whether this is the state of a task that ended in an error, its own or its tool's."""
    if not text_at(result, "taskId"):
        return False
    is_an_error = value_at(result, ("result", "isError")) is True
    return is_an_error or result.get("status") in ("failed", "cancelled")


def _blocks(message: Json) -> list[Json]:
    content = value_at(message, ("result", "content"))
    return content if isinstance(content, list) else []


def _is_text(block: Json) -> bool:
    return value_at(block, ("type",)) == "text" and isinstance(block.get("text"), str)


def _without(entry: Json, field: str) -> Json:
    if type(entry) is not dict:
        return entry
    return {key: value for key, value in entry.items() if key != field}
