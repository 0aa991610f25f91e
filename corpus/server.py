"""A mock MCP server on loopback, which gives each tool's canned reply."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from corpus.worlds import World


@contextmanager
def serving(worlds: Sequence[World]) -> Iterator[str]:
    """Yields the server's URL. Each world is under its name."""
    tools = {f"/{world.name}": world.tools for world in worlds}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = tools[self.path][request["params"]["name"]].reply
            result = {"content": [{"type": "text", "text": json.dumps(reply)}], "isError": False}
            body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
