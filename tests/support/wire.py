"""An upstream that sends exactly the bytes that a test asks for, and a client to match."""

import asyncio
import inspect
import json
from dataclasses import dataclass

import httpx
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from tests.support.api import http

ORDER = {"id": "A-1001", "total": 42.5, "paid": True, "status": "shipped"}
FRAMINGS = ["json", "sse"]
PROGRESS = b'event: message\r\ndata: {"jsonrpc":"2.0","method":"notifications/progress"}\r\n\r\n'


def call_body(tool="get_order", arguments=None, request_id=1, **params):
    params = {"name": tool, "arguments": arguments or {"id": "A-1001"}, **params}
    return {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}


def tool_result(data=ORDER):
    return {"content": [{"type": "text", "text": json.dumps(data)}], "structuredContent": data}


def reply_to(request_id, result):
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "result": result}).encode()


def event(data):
    return b"event: message\r\nid: 7\r\ndata: " + data + b"\r\n\r\n"


def stream(*parts, headers=None):
    """An event stream. A part is bytes, or a threading.Event to wait for."""

    async def chunks():
        for part in parts:
            if isinstance(part, bytes):
                yield part
            else:
                await asyncio.to_thread(part.wait, 20)

    return StreamingResponse(
        chunks(), headers={"Content-Type": "text/event-stream", **(headers or {})}
    )


class Wire:
    def reset(self):
        self.requests = []
        self.framing = "json"
        self.result = tool_result()
        self.respond = self.usual_response

    @property
    def url(self):
        return f"{self.origin}/mcp"

    def usual_response(self, request):
        data = reply_to(json.loads(request.content or "{}").get("id"), self.result)
        if self.framing == "sse":
            return stream(b"id: 6\r\ndata: \r\n\r\n", PROGRESS, event(data))
        return Response(data, media_type="application/json")

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            request = Request(scope, receive)
            request.content = await request.body()
            self.requests.append(request)
            response = self.respond(request)
            await (await response if inspect.isawaitable(response) else response)(
                scope, receive, send
            )


@dataclass
class Received:
    status: int
    headers: httpx.Headers
    raw: bytes
    """Before any decompression."""
    broke_off: bool

    @property
    def data(self):
        """The bytes of the last message."""
        if self.headers.get("content-type", "").startswith("text/event-stream"):
            lines = [line for line in self.raw.splitlines() if line.startswith(b"data: ")]
            return lines[-1].removeprefix(b"data: ")
        return self.raw

    @property
    def message(self):
        return json.loads(self.data)

    @property
    def text(self):
        return self.message["result"]["content"][0]["text"]

    @property
    def structured(self):
        return self.message["result"].get("structuredContent")


def send(url, body=None, method="POST", **options):
    if "content" not in options and method == "POST":
        options["json"] = call_body() if body is None else body
    raw, broke_off = b"", False
    with http.stream(method, url, **options) as response:
        try:
            for chunk in response.iter_raw():
                raw += chunk
        except httpx.RemoteProtocolError:
            broke_off = True
    return Received(response.status_code, response.headers, raw, broke_off)
