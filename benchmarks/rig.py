"""The servers that a benchmark measures, each in a process of its own on loopback."""

import asyncio
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import uvloop

from benchmarks.client import StudioClient
from chaosstudio.data.jsondata import Json
from deploy.local import LocalCluster, await_port
from deploy.ports import reserve_ports

COMMAND = [sys.executable, "-P", "-m", "chaosstudio"]
TOKEN = "benchmark"
_http = httpx.Client(timeout=60, trust_env=False)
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
    "target": "shop",
    "tool": "*",
    "fault": {"type": "http_error"},
    "trigger": {"mode": "after_n_calls", "n": 1_000_000_000},
}
EVERY_TENTH = {
    "tool": "*",
    "fault": {"type": "payload_corruption"},
    "trigger": {"mode": "probabilistic", "probability": 0.1},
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
        server = await asyncio.get_running_loop().create_server(
            _Upstream, "127.0.0.1", port, backlog=4096
        )
        await server.serve_forever()

    uvloop.run(serve())


@contextmanager
def upstream(serve: Callable[[int], None] = _serve_upstream) -> Iterator[str]:
    [port] = reserve_ports(1)
    process = multiprocessing.Process(target=serve, args=(port,), daemon=True)
    process.start()
    try:
        await_port(port)
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        process.kill()


@dataclass(frozen=True)
class Studio:
    api: StudioClient
    url: str
    proxy_url: str
    """Of one proxy process, past any balancer."""
    settings: Mapping[str, str]
    process: Callable[[str], psutil.Process]

    @contextmanager
    def signed_in(self) -> Iterator[httpx.Client]:
        """A browser of the operator, who owns the workspace."""
        environ = _environ({**self.settings, "PUBLIC_URL": self.url})
        link = subprocess.check_output([*COMMAND, "sign-in"], env=environ, text=True).strip()
        with httpx.Client(base_url=self.url, timeout=60, trust_env=False) as browser:
            browser.get(link)
            yield browser

    def another_workspace(self) -> StudioClient:
        return _client(self.url, self.settings, "neighbour")

    def on_one_proxy(self, run: Json) -> str:
        return self.proxy_url + urlsplit(str(run["endpoints"]["shop"])).path

    def memory_mb(self, name: str) -> float:
        process = self.process(name)
        return sum(one.memory_info().rss for one in (process, *process.children())) / 1e6

    def seconds_until_drained(self) -> float:
        began = time.perf_counter()
        while metric(self.url, "journal_backlog"):
            time.sleep(0.05)
        return time.perf_counter() - began

    def recorded_and_stored(self, run: Json) -> tuple[int, int]:
        stored = self.api.request("GET", f"/runs/{run['id']}")["injections"][0]["matched"]
        return metric(self.proxy_url, "proxy_calls_total"), stored


def metric(url: str, name: str) -> int:
    text = _http.get(f"{url}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    [value] = re.findall(rf"^chaosstudio_{name} (\S+)", text, re.MULTILINE)
    return int(float(value))


def _environ(settings: Mapping[str, str]) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("CHAOSSTUDIO_")}
    return inherited | {f"CHAOSSTUDIO_{name}": value for name, value in settings.items()}


def _client(url: str, settings: Mapping[str, str], workspace: str = "benchmark") -> StudioClient:
    create_key = [*COMMAND, "key", "create", f"--workspace={workspace}"]
    key = subprocess.check_output(create_key, env=_environ(settings), text=True).strip()
    headers = {"Authorization": f"Bearer {key}"}
    return StudioClient(httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False))


@contextmanager
def studio() -> Iterator[Studio]:
    """`chaosstudio up` on an empty data folder."""
    port, proxy_port = reserve_ports(2)
    url, proxy_url = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{proxy_port}"
    with tempfile.TemporaryDirectory() as home:
        settings = {"HOME": home, "METRICS_TOKEN": TOKEN}
        up = [*COMMAND, "up", f"--port={port}", f"--proxy-port={proxy_port}"]
        with subprocess.Popen(up, env=_environ(settings), stdout=subprocess.PIPE) as supervisor:

            def process(name: str) -> psutil.Process:
                children = psutil.Process(supervisor.pid).children()
                return next(child for child in children if name in child.cmdline())

            try:
                assert supervisor.stdout is not None
                supervisor.stdout.readline()
                yield Studio(_client(url, settings), url, proxy_url, settings, process)
            finally:
                supervisor.terminate()


@contextmanager
def cluster() -> Iterator[Studio]:
    with (
        tempfile.TemporaryDirectory() as home,
        LocalCluster(Path(home), {"METRICS_TOKEN": TOKEN}) as local,
    ):
        api = _client(local.url, local.settings)
        yield Studio(api, local.url, local.url_of("proxy1"), local.settings, local.child)


MODES = {"Embedded": studio, "Cluster": cluster}
