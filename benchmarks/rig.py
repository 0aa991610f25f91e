"""The servers that a benchmark measures, each in a process of its own on loopback."""

import asyncio
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import psutil
import uvloop

from benchmarks.client import StudioClient
from chaosstudio.cli.ports import free_ports

COMMAND = [sys.executable, "-P", "-m", "chaosstudio"]
ORDER = {"id": "A-1001", "total": 42.5, "status": "delivered"}
_RESULT = {"content": [{"type": "text", "text": json.dumps(ORDER)}], "structuredContent": ORDER}
REPLY = json.dumps({"jsonrpc": "2.0", "id": 1, "result": _RESULT}).encode()


def _call(padding: int) -> bytes:
    params = {"name": "get_order", "arguments": {"id": "A-1001", "note": "x" * padding}}
    return json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    ).encode()


CALL = _call(200 - len(_call(0)))
COUNTS_BUT_NEVER_FIRES = {
    "tool": "*",
    "fault": {"type": "http_error"},
    "trigger": {"mode": "after_n_calls", "n": 1_000_000_000},
}


class _Upstream(asyncio.Protocol):
    """Answers CALL with REPLY, and does nothing else, so that it costs next to nothing."""

    RESPONSE = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._write = transport.write  # type: ignore[attr-defined]

    def data_received(self, data: bytes) -> None:
        if data.endswith(CALL[-3:]):
            self._write(self.RESPONSE % (len(REPLY), REPLY))


def _serve_upstream(port: int) -> None:
    async def serve() -> None:
        server = await asyncio.get_running_loop().create_server(_Upstream, "127.0.0.1", port)
        await server.serve_forever()

    uvloop.run(serve())


@contextmanager
def upstream() -> Iterator[str]:
    [port] = free_ports(1)
    process = multiprocessing.Process(target=_serve_upstream, args=(port,), daemon=True)
    process.start()
    try:
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        process.kill()


@dataclass(frozen=True)
class Studio:
    api: StudioClient
    supervisor: psutil.Process
    home: str

    def process(self, name: str) -> psutil.Process:
        return next(child for child in self.supervisor.children() if name in child.cmdline())


@contextmanager
def studio() -> Iterator[Studio]:
    """`chaosstudio up` on an empty data folder."""
    port, proxy_port = free_ports(2)
    with tempfile.TemporaryDirectory() as home:
        environ = {k: v for k, v in os.environ.items() if not k.startswith("CHAOSSTUDIO_")}
        environ["CHAOSSTUDIO_HOME"] = home
        create_key = [*COMMAND, "key", "create", "--workspace=benchmark"]
        key = subprocess.check_output(create_key, env=environ, text=True).strip()
        up = [*COMMAND, "up", f"--port={port}", f"--proxy-port={proxy_port}"]
        with (
            subprocess.Popen(up, env=environ, stdout=subprocess.PIPE) as supervisor,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as http,
        ):
            try:
                assert supervisor.stdout is not None
                supervisor.stdout.readline()
                http.headers["Authorization"] = f"Bearer {key}"
                http.get("/api/v1/runs")
                time.sleep(3)  # The worker and beat are still importing.
                yield Studio(StudioClient(http), psutil.Process(supervisor.pid), home)
            finally:
                supervisor.terminate()
