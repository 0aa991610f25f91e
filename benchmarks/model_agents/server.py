"""An agent's model, served on loopback as OpenAI's chat completions."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from threading import Lock, Thread
from typing import Any
from uuid import uuid4

from benchmarks.model_agents.agents import AGENTS, Agent
from benchmarks.model_agents.model import reply_to
from benchmarks.model_agents.steps import Message


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, agent: Agent, seed: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[bytes] = []
        """The body of each request."""
        self._agent, self._rng, self._lock = agent, Random(seed), Lock()

    def complete(self, body: bytes) -> Message:
        with self._lock:
            self.requests.append(body)
            request = json.loads(body)
            message = reply_to(self._agent, request["messages"], self._rng)
        ending = "tool_calls" if "tool_calls" in message else "stop"
        asked, said = len(body) // 4, len(json.dumps(message)) // 4
        usage = {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said}
        return {
            "id": f"chatcmpl-{uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": usage,
        }

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Print any error but a client's hanging up."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: ModelServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, reply = 200, self.server.complete(request)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            status, reply = 400, {"error": {"message": f"Invalid request: {error!r}"}}
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Keep no log."""


@contextmanager
def serving(name: str, seed: int) -> Iterator[ModelServer]:
    """Serve this agent's model, whose slips are drawn from the seed."""
    with ModelServer(AGENTS[name], seed) as server:
        thread = Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
