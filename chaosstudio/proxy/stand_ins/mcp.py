"""A stand-in for an MCP server, in either era."""

import uuid

from chaosstudio.data.jsondata import Json, as_text, json_bytes, load_json, text_at
from chaosstudio.domain.events import NoteKind
from chaosstudio.domain.mocks import MockReply
from chaosstudio.domain.recording import RecordedReply
from chaosstudio.domain.reply import Delivery
from chaosstudio.net.mcp_tools import entry_of
from chaosstudio.protocols.base import Call
from chaosstudio.protocols.mcp import FIRST_SESSIONLESS_VERSION, INVALID_REQUEST, McpDialogue
from chaosstudio.proxy.stand_ins.base import StandIn
from chaosstudio.proxy.upstream_connection import UpstreamResponse

SESSION_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
METHOD_NOT_FOUND = -32601
_CAPABILITIES = {"capabilities": {"tools": {"listChanged": False}}}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_NEEDS_A_SERVER = ("resources/read", "prompts/get", "completion/complete")
"""An agent that asks for one of these is not just probing, and lacks something without it."""


class McpStandIn(StandIn):
    dialogue: McpDialogue
    _status = 200

    async def answer(self) -> UpstreamResponse:
        request = self.dialogue.request
        if request.method != "POST":
            return self.response(200 if request.method == "DELETE" else 405)
        if not (messages := self.dialogue.messages(request.body)):
            problem = _error(INVALID_REQUEST, "This is no JSON-RPC message.")
            return self.response(400, json_bytes({"jsonrpc": "2.0", "id": None, **problem}))
        replies = [
            {**self._in_its_era(await self._reply(message)), "jsonrpc": "2.0", "id": message["id"]}
            for message in messages
            if "id" in message and "method" in message
        ]
        return self._holding(replies, is_batch=isinstance(request.body, list))

    def _holding(self, replies: list[Json], *, is_batch: bool) -> UpstreamResponse:
        if not replies:
            return self.response(202)
        if is_batch:
            return self.response(200, json_bytes(replies))
        response = self.response(self._status, json_bytes(replies[0]))
        if self.dialogue.request.body["method"] == "initialize":
            response.headers["Mcp-Session-Id"] = uuid.uuid4().hex
        return response

    async def _reply(self, message: Json) -> Json:
        call = next((call for call in self.dialogue.calls if call.id == message["id"]), None)
        if call and message["method"] == "tools/call":
            return await self._reply_to_call(call)
        if (result := self._own_result(message)) is not None:
            return {"result": result}
        if (method := message["method"]) in _NEEDS_A_SERVER:
            cause = (
                f"The agent asked '{self.recording.target}' for {method}, which no stand-in has."
            )
            await self.run.remark(NoteKind.UNRECORDED, cause)
        return _error(METHOD_NOT_FOUND, "Chaos Studio has no recording of this method.")

    async def _reply_to_call(self, call: Call) -> Json:
        match await self.reply_to(call):
            case RecordedReply() as recorded:
                self._status = recorded.status
                return load_json(recorded.text)
            case MockReply() as written:
                return {"result": _result_of(written)}
        return self.dialogue.word(self.lack_of(call, Delivery.PROTOCOL))[1]

    def _own_result(self, message: Json) -> Json:
        match message["method"]:
            case "initialize":
                asked = text_at(message, "params", "protocolVersion")
                return {
                    "protocolVersion": asked if asked in SESSION_VERSIONS else SESSION_VERSIONS[-1],
                    "serverInfo": {"name": self.recording.target, "version": "stand-in"},
                    **_CAPABILITIES,
                }
            case "server/discover" if not self._was_recorded_in_a_session:
                versions = [FIRST_SESSIONLESS_VERSION]
                return {"supportedVersions": versions, **_CAPABILITIES, **_UNCACHED}
            case "tools/list":
                tools = [entry_of(tool) for tool in self.recording.tools]
                return {"tools": tools, **(_UNCACHED if self.dialogue.is_sessionless else {})}
            case "ping" | "logging/setLevel":
                return {}
        return None

    @property
    def _was_recorded_in_a_session(self) -> bool:
        """A client that can speak both eras must take the same one again, as faults differ."""
        messages = (load_json(replies[0].text) for replies in self.recording.replies.values())
        result = next((message["result"] for message in messages if "result" in message), None)
        return isinstance(result, dict) and "resultType" not in result

    def _in_its_era(self, reply: Json) -> Json:
        if not isinstance(reply.get("result"), dict):
            return reply
        result = {name: value for name, value in reply["result"].items() if name != "resultType"}
        kind = {"resultType": "complete"} if self.dialogue.is_sessionless else {}
        return {**reply, "result": result | kind}


def _result_of(reply: MockReply) -> Json:
    text = as_text(reply.result) if reply.error is None else reply.error
    twin = {"structuredContent": reply.result} if isinstance(reply.result, dict) else {}
    return {"content": [{"type": "text", "text": text}], **twin, "isError": reply.error is not None}


def _error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}
