"""Answering as an MCP server would, from a recording or a mock's written replies."""

import uuid
from dataclasses import dataclass, field

from chaosstudio.data.jsondata import Json, as_text, json_bytes, load_json, text_at
from chaosstudio.domain.mocks import MockReply
from chaosstudio.domain.recording import RecordedReply, Recording
from chaosstudio.domain.reply import Delivery
from chaosstudio.protocols.base import CallRequest, KnownReplies, ProtocolAdapter, Response
from chaosstudio.protocols.mcp.discovery import SESSION_VERSIONS, SESSIONLESS_VERSION, entry_of

INVALID_REQUEST, METHOD_NOT_FOUND = -32600, -32601
_CAPABILITIES = {"capabilities": {"tools": {"listChanged": False}}}
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_NEEDS_A_SERVER = ("resources/read", "prompts/get", "completion/complete")
"""An agent that asks for one of these is not just probing, and lacks something without it."""


@dataclass
class MockServer:
    """Answers one request, in the era that the request uses."""

    adapter: ProtocolAdapter
    recording: Recording
    replies: KnownReplies
    is_sessionless: bool
    _status: int = 200
    _gaps: list[str] = field(default_factory=list)

    def respond(self) -> Response:
        request = self.adapter.request
        if request.method != "POST":
            return Response(200 if request.method == "DELETE" else 405)
        if not (messages := self.adapter.messages(request.body)):
            problem = _error(INVALID_REQUEST, "This is no JSON-RPC message.")
            return Response(400, json_bytes({"jsonrpc": "2.0", "id": None, **problem}))
        replies = [
            {**self._for_era(self._reply(message)), "jsonrpc": "2.0", "id": message["id"]}
            for message in messages
            if "id" in message and "method" in message
        ]
        if not replies:
            return Response(202)
        if isinstance(request.body, list):
            return Response(200, json_bytes(replies), gaps=self._gaps)
        is_hello = request.body["method"] == "initialize"
        headers = [("Mcp-Session-Id", uuid.uuid4().hex)] if is_hello else []
        body = json_bytes(replies[0])
        return Response(self._status, body, headers=headers, gaps=self._gaps)

    def _reply(self, message: Json) -> Json:
        method = message["method"]
        call = next((call for call in self.replies if call.id == message["id"]), None)
        if call and method == "tools/call":
            return self._reply_to_call(call)
        if (result := self._own_result(message)) is not None:
            return {"result": result}
        if method in _NEEDS_A_SERVER:
            target = self.recording.target
            self._gaps.append(
                f"The agent asked '{target}' for {method}, which only a live server has."
            )
        return _error(METHOD_NOT_FOUND, "Chaos Studio has no recording of this method.")

    def _reply_to_call(self, call: CallRequest) -> Json:
        match self.replies[call]:
            case RecordedReply() as recorded:
                self._status = recorded.status
                return load_json(recorded.text)
            case MockReply() as written:
                return {"result": _result_of(written)}
        return self.adapter.unrecorded_reply(call, Delivery.PROTOCOL)[1]

    def _own_result(self, message: Json) -> Json:
        match message["method"]:
            case "initialize":
                asked = text_at(message, "params", "protocolVersion")
                return {
                    "protocolVersion": asked if asked in SESSION_VERSIONS else SESSION_VERSIONS[-1],
                    "serverInfo": {"name": self.recording.target, "version": "stand-in"},
                    **_CAPABILITIES,
                }
            # A client that can speak both eras must take the same one again, as faults differ.
            case "server/discover" if not self._was_recorded_in_a_session():
                versions = [SESSIONLESS_VERSION]
                return {"supportedVersions": versions, **_CAPABILITIES, **UNCACHED}
            case "tools/list":
                tools = [entry_of(tool) for tool in self.recording.tools]
                return {"tools": tools, **(UNCACHED if self.is_sessionless else {})}
            case "ping" | "logging/setLevel":
                return {}
        return None

    def _was_recorded_in_a_session(self) -> bool:
        messages = (load_json(replies[0].text) for replies in self.recording.replies.values())
        result = next((message["result"] for message in messages if "result" in message), None)
        return isinstance(result, dict) and "resultType" not in result

    def _for_era(self, reply: Json) -> Json:
        if not isinstance(reply.get("result"), dict):
            return reply
        result = {name: value for name, value in reply["result"].items() if name != "resultType"}
        kind = {"resultType": "complete"} if self.is_sessionless else {}
        return {**reply, "result": result | kind}


def _result_of(reply: MockReply) -> Json:
    text = as_text(reply.result) if reply.error is None else reply.error
    twin = {"structuredContent": reply.result} if isinstance(reply.result, dict) else {}
    return {"content": [{"type": "text", "text": text}], **twin, "isError": reply.error is not None}


def _error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}
