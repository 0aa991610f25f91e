"""Conversations with a model that streams its replies: the model, the agents and their timing."""

import argparse
import asyncio
import inspect
import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pydoc_data.topics import topics
from random import Random
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httptools
import uvloop

from chaosstudio.data.jsondata import Json, json_bytes

CHUNKS, CHUNKS_AT_ONCE, PAUSE_S = 200, 20, 0.001
TIMEOUT_S = 30
FIRST_REQUEST_BYTES, LAST_REQUEST_BYTES, TOOLS = 40_000, 60_000, 15
# Real prose and code, since made-up words would spare the search for credentials its work.
PROSE, CODE = " ".join(" ".join(topics.values()).split()), inspect.getsource(argparse)
WORDS = [f"{word} " for word in PROSE.split()[: CHUNKS - 3]]


def _events() -> Iterator[bytes]:
    head = {
        "id": "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG",
        "object": "chat.completion.chunk",
        "created": 1741570283,
        "model": "gpt-4o-2024-08-06",
        "service_tier": "default",
        "system_fingerprint": "fp_fc9f1d7035",
    }
    for delta in ({"role": "assistant", "content": ""}, *({"content": w} for w in WORDS), {}):
        reason = None if delta else "stop"
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        yield b"data: %b\n\n" % json_bytes({**head, "choices": [choice]})
    yield b"data: [DONE]\n\n"


EVENTS = list(_events())
REPLY = b"".join(EVENTS)


def _writes() -> list[bytes]:
    """The response: its head with the first event, then the others, each in an HTTP chunk."""
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n"
    first, *rest = (b"%x\r\n%b\r\n" % (len(event), event) for event in (*EVENTS, b""))
    starts = range(0, len(rest), CHUNKS_AT_ONCE)
    return [head + b"\r\n" + first, *(b"".join(rest[at : at + CHUNKS_AT_ONCE]) for at in starts)]


class _Model(asyncio.Protocol):
    """Answers each request with EVENTS. It takes no time to think, so no work can hide in that."""

    WRITES = _writes()

    def connection_made(self, transport: Any) -> None:
        self._transport, self._parser = transport, httptools.HttpRequestParser(self)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self, written: int = 0) -> None:
        if written < len(self.WRITES) and not self._transport.is_closing():
            self._transport.write(self.WRITES[written])
            asyncio.get_running_loop().call_later(PAUSE_S, self.on_message_complete, written + 1)


def serve_model(port: int) -> None:
    async def serve() -> None:
        server = await asyncio.get_running_loop().create_server(_Model, "127.0.0.1", port)
        await server.serve_forever()

    uvloop.run(serve())


def _passage(source: str, size: int, rng: Random) -> str:
    """A text that no other request has had."""
    start = rng.randrange(len(source) - size)
    return f"{uuid.uuid4().hex[:12]} {source[start : start + size]}"


def _tool(number: int, rng: Random) -> Json:
    names = ("path", "query", "limit")
    fields = {name: {"type": "string", "description": _passage(PROSE, 60, rng)} for name in names}
    schema = {"type": "object", "properties": fields, "required": ["path"]}
    function = {"name": f"tool_{number}", "description": _passage(PROSE, 200, rng)}
    return {"type": "function", "function": {**function, "parameters": schema}}


def _turn(rng: Random) -> list[Json]:
    """What the model said last, and the tool's result or the user's words that follow it."""
    if rng.random() < 0.25:
        said = {"role": "assistant", "content": _passage(PROSE, 600, rng)}
        return [said, {"role": "user", "content": _passage(PROSE, 200, rng)}]
    call_id, arguments = f"call_{uuid.uuid4().hex[:24]}", {"path": f"src/{rng.random()}.py"}
    function = {"name": f"tool_{rng.randrange(TOOLS)}", "arguments": json.dumps(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    result = _passage(CODE, rng.randrange(200, 1200), rng)
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def _opening(size: int, rng: Random) -> bytearray:
    """A request of this size, without the brackets that close its messages."""
    tools = [_tool(number, rng) for number in range(TOOLS)]
    messages = [{"role": "system", "content": _passage(PROSE, 4000, rng)}]
    request = {"model": "gpt-4o", "stream": True, "tools": tools, "messages": messages}
    body = bytearray(json_bytes(request)[:-2])
    while len(body) < size:
        body += b"," + json_bytes(_turn(rng))[1:-1]
    return body


def growing_requests(seed: int) -> Iterator[bytes]:
    """Conversations that gain a turn with each request. All of each one's first request is new."""
    rng = Random(seed)
    size = rng.randrange(FIRST_REQUEST_BYTES, LAST_REQUEST_BYTES)
    while True:
        body, size = _opening(size, rng), FIRST_REQUEST_BYTES
        while True:
            yield bytes(body) + b"]}"
            if len(body) > LAST_REQUEST_BYTES:
                break
            body += b"," + json_bytes(_turn(rng))[1:-1]


def cold_requests(seed: int) -> Iterator[bytes]:
    """Requests of the same average size, with no message or tool that has been sent before."""
    rng = Random(seed)
    while True:
        yield bytes(_opening((FIRST_REQUEST_BYTES + LAST_REQUEST_BYTES) // 2, rng)) + b"]}"


class Waits(NamedTuple):
    """The seconds from sending a request to the first event of its reply, and to the last."""

    first: float
    last: float


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append
        self.transport, self._parser = transport, httptools.HttpResponseParser(self)

    async def ask(self, request: bytes) -> Waits:
        """Send a request, and check that the whole reply comes unchanged."""
        self._chunks.clear()
        self._first_at, self._ended = 0.0, asyncio.get_running_loop().create_future()
        began = time.perf_counter()
        self.transport.write(request)
        await asyncio.wait_for(self._ended, TIMEOUT_S)
        assert (reply := b"".join(self._chunks)) == REPLY, f"A call got {reply[:300]!r}."
        return Waits(self._first_at - began, time.perf_counter() - began)

    def data_received(self, data: bytes) -> None:
        now = time.perf_counter()
        self._parser.feed_data(data)
        if self._chunks and not self._first_at:
            self._first_at = now

    def on_message_complete(self) -> None:
        self._ended.set_result(None)

    def connection_lost(self, error: Exception | None) -> None:
        if not self._ended.done():
            self._ended.set_exception(ConnectionError("A call lost its connection."))


@dataclass
class Agents:
    """Agents that each go on with their own requests, whenever they are told to talk."""

    url: str
    requests: list[Iterator[bytes]]
    sent: set[int] = field(default_factory=set)
    """The hash of each request's body."""

    def talk(self, count: int, seconds: float) -> list[Waits]:
        """Have this many ask without a pause."""

        async def together() -> list[Waits]:
            deadline = time.perf_counter() + seconds
            talks = (self._talk(requests, deadline) for requests in self.requests[:count])
            return [wait for waits in await asyncio.gather(*talks) for wait in waits]

        return uvloop.run(together())

    async def _talk(self, requests: Iterator[bytes], deadline: float) -> list[Waits]:
        url, waits = urlsplit(self.url), list[Waits]()
        head = (
            f"POST {url.path}/chat/completions HTTP/1.1\r\nHost: {url.netloc}\r\n"
            "Authorization: Bearer key-of-the-benchmark-0123456789\r\n"
            "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
        ).encode()
        loop = asyncio.get_running_loop()
        _, connection = await loop.create_connection(_Connection, "127.0.0.1", url.port or 80)
        while not waits or time.perf_counter() < deadline:
            self.sent.add(hash(body := next(requests)))
            waits.append(await connection.ask(head % (len(body), body)))
        connection.transport.close()
        return waits
