"""An agent's MCP client. `python -m benchmarks.planted.client NAME` runs one as a process."""

import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks.planted.agents import AGENTS
from benchmarks.planted.calls import TIMEOUT_S, Call, ToolFailed
from benchmarks.planted.schemas import Data

Response = tuple[int, dict[str, str], bytes]
Send = Callable[[Data, float], Response]
"""One JSON-RPC POST. Raises TimeoutError or ConnectionError."""

VERSION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
}


def caller(send: Send) -> Call:
    ids = count(1)

    def call(tool: str, timeout_s: float = TIMEOUT_S, **arguments: Any) -> Data:
        params = {"name": tool, "arguments": arguments, "_meta": META}
        message = {"jsonrpc": "2.0", "id": next(ids), "method": "tools/call", "params": params}
        try:
            status, headers, body = send(message, timeout_s)
        except ConnectionError as error:
            raise ToolFailed from error
        if status != 200:
            wait = {name.lower(): value for name, value in headers.items()}.get("retry-after", "")
            raise ToolFailed(status, int(wait) if wait.isdecimal() else None)
        try:
            return _data_in(json.loads(body))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ToolFailed from error

    return call


def _data_in(reply: Data) -> Data:
    if error := reply.get("error"):
        raise _failure(error["message"], error.get("data", {}).get("status"))
    text = "".join(block["text"] for block in reply["result"]["content"])
    if reply["result"].get("isError"):
        raise _failure(text)
    return {**json.loads(text or "{}")}


def _failure(message: str, status: int | None = None) -> ToolFailed:
    named, wait = re.match(r"[45]\d\d\b", message), re.search(r"Retry after (\d+)", message)
    return ToolFailed(int(named[0]) if named else status, int(wait[1]) if wait else None)


def post(url: str, message: Data, timeout_s: float) -> Response:
    parts = urlsplit(url)
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": VERSION,
        "Mcp-Method": message["method"],
        "Mcp-Name": message["params"]["name"],
    }
    with closing(HTTPConnection(parts.netloc, timeout=timeout_s)) as connection:
        try:
            connection.request("POST", parts.path, json.dumps(message).encode(), headers)
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()
        except HTTPException as error:
            raise ConnectionError(f"The reply broke off: {error!r}") from error


def main(arguments: list[str]) -> None:
    if len(arguments) != 1 or arguments[0] not in AGENTS:
        sys.exit(f"Name one agent: {', '.join(AGENTS)}.")
    urls = [value for name, value in os.environ.items() if name.startswith("CHAOS_URL_")]
    if len(urls) != 1:
        sys.exit(f"Set one CHAOS_URL_<TARGET> to the server's URL. {len(urls)} are set.")
    report = AGENTS[arguments[0]].run(caller(partial(post, urls[0])))
    if path := os.environ.get("CHAOS_RESULT_FILE"):
        Path(path).write_text(json.dumps(report))
    print(report["answer"])


if __name__ == "__main__":
    main(sys.argv[1:])
