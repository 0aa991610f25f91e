"""Leading the calls of a test's wrapped functions through the proxy, as calls to an MCP server.

    wrapper ──▶ bridge ──▶ proxy ──▶ bridge, as the server ──▶ wrapper, which runs the function

So the proxy needs nothing of its own for them, and the function runs in its caller's thread or
task, and only if the proxy forwards the call. Each call is one connection, with JSON lines:

    wrapper: {token, name, arguments}
    bridge:  run {arguments}                 unless a fault answers first
    wrapper: {text, is_error}
    bridge:  unchanged, changed {text}, or error {message, status, retry_after_s}

A wrapper that hangs up has given up on its call, and the proxy is told so.
"""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from secrets import token_urlsafe

import httpx
import uvicorn
from anyio.from_thread import start_blocking_portal
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from chaosstudio.data.jsondata import Json, json_bytes, json_or_absent, text_at, value_at
from chaosstudio.data.wording import shortened
from chaosstudio.protocols.mcp import McpAdapter
from chaosstudio.protocols.mcp.discovery import SESSIONLESS_VERSION

MAX_LINE_BYTES = 1 << 30
"""The proxy has the limits that matter, and records a call that passes one."""
_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json",
    "MCP-Protocol-Version": SESSIONLESS_VERSION,
    "User-Agent": "pytest-chaosstudio",
}


@dataclass
class _Call:
    wrapper: asyncio.StreamWriter
    result: asyncio.Future[Json] = field(default_factory=asyncio.Future)
    """What the function gave, as the result of a tool."""


@dataclass
class _Run:
    endpoint: str
    calls: set[asyncio.Task[None]] = field(default_factory=set)


class FunctionBridge:
    port: int
    """Where wrappers connect."""
    url: str
    """Where the proxy finds the functions."""

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}
        self._calls: dict[str, _Call] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            start_blocking_portal() as self._portal,
            self._portal.wrap_async_context_manager(self._listening()),
        ):
            yield

    @contextmanager
    def open_run(self, endpoint: str) -> Iterator[str]:
        """Lead calls to this endpoint while the block lasts. Yields the token that they need."""
        self._runs[token := token_urlsafe()] = _Run(endpoint)
        try:
            yield token
        finally:
            self._portal.call(self._end_run, token)

    async def _end_run(self, token: str) -> None:
        calls = list(self._runs.pop(token).calls)
        for call in calls:
            call.cancel()
        await asyncio.gather(*calls, return_exceptions=True)

    @asynccontextmanager
    async def _listening(self) -> AsyncIterator[None]:
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        settings = uvicorn.Config(
            self._serve_proxy,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_keep_alive=3600,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(settings)
        serving = asyncio.create_task(server.serve([listener]))
        wrappers = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=MAX_LINE_BYTES)
        self.port = wrappers.sockets[0].getsockname()[1]
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        try:
            async with httpx.AsyncClient(timeout=None, trust_env=False, limits=limits) as client:
                self._client = client
                yield
        finally:
            wrappers.close()
            server.should_exit = True
            await serving

    async def _accept(self, lines: asyncio.StreamReader, wrapper: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, ValueError):
            asked = json_or_absent(await lines.readline())
            if run := self._runs.get(text_at(asked, "token")):
                self._calls[call_id := token_urlsafe()] = call = _Call(wrapper)
                asking = asyncio.create_task(self._ask_proxy(run.endpoint, call_id, call, asked))
                hearing = asyncio.create_task(_hear_result(lines, call))
                run.calls.add(asking)
                await asyncio.wait([asking, hearing], return_when=asyncio.FIRST_COMPLETED)
                asking.cancel()
                hearing.cancel()
                run.calls.discard(asking)
                del self._calls[call_id]
        wrapper.close()

    async def _ask_proxy(self, endpoint: str, call_id: str, call: _Call, asked: Json) -> None:
        params = {"name": asked["name"], "arguments": asked["arguments"]}
        body = {"jsonrpc": "2.0", "id": call_id, "method": "tools/call", "params": params}
        try:
            response = await self._client.post(endpoint, content=json_bytes(body), headers=_HEADERS)
        except httpx.TransportError:
            said = _error("The connection was lost before the reply was complete.")
        else:
            said = _delivered(response, call.result.result() if call.result.done() else None)
        call.wrapper.write(json_bytes(said) + b"\n")

    async def _serve_proxy(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a forwarded call by having its wrapper run the function."""
        try:
            message = json_or_absent(await Request(scope, receive).body())
        except ClientDisconnect:
            return
        request_id = message.get("id") if isinstance(message, dict) else None
        result: Json = {"tools": []}  # For discovery: a test has wrapped nothing before it runs.
        if text_at(message, "method") == "tools/call":
            if call := self._calls.get(text_at(message, "id")):
                run = {"type": "run", "arguments": message["params"]["arguments"]}
                call.wrapper.write(json_bytes(run) + b"\n")
            # With no result, it is for the proxy to end the call, as with any silent server.
            gone = asyncio.ensure_future(receive())
            await asyncio.wait(
                [gone, *([call.result] if call else [])], return_when=asyncio.FIRST_COMPLETED
            )
            gone.cancel()
            if not (call and call.result.done()):
                return
            result = call.result.result()
        reply = json_bytes({"jsonrpc": "2.0", "id": request_id, "result": result})
        await Response(reply, media_type="application/json")(scope, receive, send)


async def _hear_result(lines: asyncio.StreamReader, call: _Call) -> None:
    """Take the function's result if it comes, and return once the wrapper has hung up."""
    with suppress(ConnectionError, ValueError):
        if isinstance(said := json_or_absent(await lines.readline()), dict):
            content = [{"type": "text", "text": said["text"]}]
            call.result.set_result({"content": content, "isError": said["is_error"]})
            await lines.read()


def _delivered(response: httpx.Response, true: Json) -> Json:
    """Say what the function's caller gets, given the proxy's response and the true result."""
    message = json_or_absent(response.content)
    result = value_at(message, ("result",))
    if response.is_success and isinstance(result, dict):
        if result == true:
            return {"type": "unchanged"}
        text = "\n".join(McpAdapter.payload_of(message).texts)
        return _error(text) if result.get("isError") else {"type": "changed", "text": text}
    unreadable = f"The reply cannot be read: {shortened(response.text, 200)!r}"
    text = text_at(message, "error", "message") or unreadable
    return _error(text, None if response.is_success else response.status_code)


def _error(text: str, status: int | None = None) -> Json:
    """Describe an error. One that came in a reply has its status and its wait only in its text."""
    stated, wait = re.match(r"[45]\d\d\b", text), re.search(r"Retry after (\d+) s", text)
    return {
        "type": "error",
        "message": text,
        "status": status or (stated and int(stated[0])),
        "retry_after_s": wait and int(wait[1]),
    }
