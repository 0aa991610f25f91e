"""The world's tools as a stateless MCP server, over streamable HTTP."""

import argparse
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.planted.schemas import Data
from benchmarks.planted.world import TOOLS, Refused, answer

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "travel", "version": "1"},
}
RESULTS: dict[str, Data] = {"initialize": HELLO, "ping": {}, "tools/list": {"tools": TOOLS}}


def reply_to(request: Data) -> Data:
    envelope, method = {"jsonrpc": "2.0", "id": request["id"]}, request["method"]
    result = _call(request["params"]) if method == "tools/call" else RESULTS.get(method)
    if result is None:
        return envelope | {"error": {"code": -32601, "message": f"There is no method {method}."}}
    return envelope | {"result": result | {"resultType": "complete"}}


def _call(params: Data) -> Data:
    try:
        data = answer(params["name"], dict(params.get("arguments") or {}))
    except Refused as refusal:
        return {"content": [{"type": "text", "text": str(refusal)}], "isError": True}
    return {"content": [{"type": "text", "text": json.dumps(data)}], "structuredContent": data}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = reply_to(message) if "id" in message else None
        except (KeyError, TypeError, ValueError) as error:
            self.send_error(400, explain=f"That is no JSON-RPC message: {error!r}")
            return
        body = json.dumps(reply).encode() if reply else b""
        self.send_response(200 if reply else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.send_error(405)

    def log_message(self, *_: Any) -> None:
        """A search makes thousands of calls."""


def listening(port: int) -> ThreadingHTTPServer:
    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int, help="0 picks a free one")
    with listening(parser.parse_args(arguments).port) as server:
        print(f"http://127.0.0.1:{server.server_port}/mcp", flush=True)
        server.serve_forever()
