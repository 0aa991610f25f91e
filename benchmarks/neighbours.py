"""One workspace's calls and pages, while another does each thing that could stall the studio."""

import json
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import fmean

import httpx

from benchmarks import rig
from benchmarks.client import StudioClient
from chaosstudio.data.jsondata import Json

MOST_RATIO, MOST_WORKER_MB = 2, 600
LARGE_REPLIES, DISCOVERIES, REPEATS = 1000, 16, 3
LEAST_SECONDS, PAUSE_S = 5, 0.05
ALIASED_YAML = "\n".join(
    [
        "name: Pasted",
        f"description: &text {'x' * 16_000}",
        "injections:",
        "- tool: '*'",
        "  fault: {type: http_error}",
        f"  arguments: {{few: &few [{', '.join(['*text'] * 70)}],",
        f"    many: [{', '.join(['*few'] * 70)}]}}",
    ]
)


def _result_of(tool: str, page: int) -> Json:
    if tool == "list_keys":  # 2 MB
        keys = [{"api_key": f"key-{page}-{n:032}"} for n in range(37_000)]
        return {"content": [], "structuredContent": {"keys": keys}}
    rows = range(page * 2200, (page + 1) * 2200)  # 200 kB, and no two replies share an id
    note = {"status": "delivered", "note": "left at the door"}
    text = json.dumps([{"id": f"A-{n}", "total": n + 0.5, **note} for n in rows])
    return {"content": [{"type": "text", "text": text}]}


class _LargeReplies(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["params"]
        result = _result_of(call["name"], call["arguments"]["page"])
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "result": result}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *said: object) -> None:
        pass


def _serve_large_replies(port: int) -> None:
    ThreadingHTTPServer(("127.0.0.1", port), _LargeReplies).serve_forever()


@dataclass(frozen=True)
class Neighbour:
    """The workspace that makes the load. Each method prepares one, and returns what starts it."""

    studio: rig.Studio
    api: StudioClient
    browser: httpx.Client
    large_url: str
    hung_url: str

    def secrets_in_a_reply(self) -> Callable[[], object]:
        runs = [self.api.start(self.large_url, rig.COUNTS_BUT_NEVER_FIRES) for _ in range(REPEATS)]

        def list_keys() -> None:
            for page, run in enumerate(runs):
                self._call(run, "list_keys", page)

        return list_keys

    def hung_discoveries(self) -> Callable[[], object]:
        body = {"name": "Hung", "targets": [{"name": "shop", "url": self.hung_url}]}
        paths = [
            f"/api/v1/scenarios/{self.api.post('/scenarios', body)['id']}/discover"
            for _ in range(DISCOVERIES)
        ]

        def discover() -> None:
            with ThreadPoolExecutor(DISCOVERIES) as pool:
                list(pool.map(self.api.http.post, paths))

        return discover

    def yaml_aliases(self) -> Callable[[], object]:
        body = {"name": "Pasted", "targets": [{"name": "shop", "url": self.large_url}]}
        scenario = self.api.post("/scenarios", body)["id"]
        self.browser.get(f"/scenarios/{scenario}").raise_for_status()  # Moves to its workspace.
        form = {
            "csrfmiddlewaretoken": self.browser.cookies["chaosstudio_csrf"],
            "scenario": scenario,
            "action": "yaml",
            "yaml": ALIASED_YAML,
        }

        def paste() -> None:
            for _ in range(REPEATS):
                page = self.browser.post(f"/chaos-studio?scenario={scenario}", data=form)
                assert page.status_code in (200, 422), page

        return paste

    def large_judging(self) -> Callable[[], object]:
        """The agent goes on past damaged replies, so the judge traces every value to its source."""
        run = self.api.start(self.large_url, rig.EVERY_TENTH)
        for page in range(LARGE_REPLIES):
            self._call(run, "list_orders", page)
        self.studio.seconds_until_drained()

        def judge() -> None:
            self.api.post(f"/runs/{run['id']}/complete", {"answer": "A-1 came to 98765432.1."})
            while (judged := self.api.request("GET", f"/runs/{run['id']}"))["status"] == "scoring":
                time.sleep(1)
            assert judged["classes"], judged["status_reason"]

        return judge

    def _call(self, run: Json, tool: str, page: int = 0) -> None:
        params = {"name": tool, "arguments": {"page": page}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        self.browser.post(self.studio.on_one_proxy(run), json=call, timeout=600).raise_for_status()


LOADS: dict[str, Callable[[Neighbour], Callable[[], object]]] = {
    f"{REPEATS} replies of 2 MB that list api_key fields": Neighbour.secrets_in_a_reply,
    f"{DISCOVERIES} discoveries of a hung server": Neighbour.hung_discoveries,
    "a YAML paste with aliases": Neighbour.yaml_aliases,
    f"judging {LARGE_REPLIES:,} replies of 200 kB": Neighbour.large_judging,
}


def _mean_ms(ask: Callable[[], httpx.Response], done: threading.Event) -> float:
    """The mean time, as someone who comes at a random moment meets it.

    A stall holds up one request here, but everyone who would have come meanwhile. So each time
    counts once for every pause that it lasted, and a median would not show it at all.
    """
    times: list[float] = []
    while not done.wait(PAUSE_S) or not times:
        began = time.perf_counter()
        ask().raise_for_status()
        seconds = time.perf_counter() - began
        times += [seconds - n * PAUSE_S for n in range(int(seconds / PAUSE_S) + 1)]
    return fmean(times) * 1000


def _peak_mb(studio: rig.Studio, done: threading.Event) -> float:
    peak = studio.memory_mb("worker")
    while not done.wait(0.2):
        peak = max(peak, studio.memory_mb("worker"))
    return peak


def measure(
    studio: rig.Studio, asks: list[Callable[[], httpx.Response]], load: Callable[[], object]
) -> tuple[list[float], float]:
    """The mean time of each request while the load lasts, and the worker's peak memory."""
    done = threading.Event()
    with ThreadPoolExecutor(len(asks) + 1) as pool:
        times = [pool.submit(_mean_ms, ask, done) for ask in asks]
        peak, began = pool.submit(_peak_mb, studio, done), time.monotonic()
        try:
            load()
            time.sleep(max(began + LEAST_SECONDS - time.monotonic(), 0))
        finally:
            done.set()
    return [one.result() for one in times], peak.result()


@contextmanager
def _neighbour(studio: rig.Studio) -> Iterator[Neighbour]:
    with (
        rig.upstream(_serve_large_replies) as large_url,
        socket.create_server(("127.0.0.1", 0), backlog=256) as never_answers,
        studio.signed_in() as browser,
    ):
        hung_url = f"http://127.0.0.1:{never_answers.getsockname()[1]}/mcp"
        yield Neighbour(studio, studio.another_workspace(), browser, large_url, hung_url)


def holds_in(studio: rig.Studio, direct: str) -> bool:
    run, held = studio.api.start(direct, rig.COUNTS_BUT_NEVER_FIRES), True
    headers = {"Content-Type": "application/json"}
    with studio.signed_in() as browser, _neighbour(studio) as neighbour:
        browser.timeout = httpx.Timeout(600)  # A stall is a result, and no error.
        browser.get(f"/scenarios/{run['scenario']}").raise_for_status()
        asks: list[Callable[[], httpx.Response]] = [
            lambda: browser.post(studio.on_one_proxy(run), content=rig.CALL, headers=headers),
            lambda: browser.get("/chaos-studio/comparison"),
        ]
        measure(studio, asks, lambda: None)  # Warms every process up.
        for name, prepare in LOADS.items():
            load = prepare(neighbour)
            usual, _ = measure(studio, asks, lambda: None)
            loaded, worker_mb = measure(studio, asks, load)
            print(f"  During {name}")
            for what, before, during in zip(("call", "page"), usual, loaded, strict=True):
                print(f"    a {what}: {during:,.1f} ms, {during / before:.1f} times the usual")
                held &= during < MOST_RATIO * before
            print(f"    worker: {worker_mb:,.0f} MB", flush=True)
            held &= worker_mb < MOST_WORKER_MB
    return held


def main(modes: list[str]) -> bool:
    print(f"Targets: under {MOST_RATIO} times the usual, and a worker under {MOST_WORKER_MB} MB")
    held = True
    for mode in modes or rig.MODES:
        with rig.upstream() as direct, rig.MODES[mode]() as studio:
            print(mode)
            held &= holds_in(studio, direct)
    return held


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
