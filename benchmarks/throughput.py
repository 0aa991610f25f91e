"""The direct call, nginx, mitmproxy and our proxy in both modes, in one run.

There are three kinds of traffic: a small call to a tool, a conversation with a model that grows
with each request, and such requests in which nothing has been seen before. Name `small`, `growing`
or `cold` as arguments to measure only those.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import mean, median
from urllib.parse import urlsplit

import psutil

from benchmarks import rig, streamed
from chaosstudio.data.jsondata import Json, json_bytes, load_json, text_at, value_at
from deploy.local import await_port, nginx_command, program
from deploy.ports import reserve_ports

ROUNDS, CONNECTIONS, SECONDS, SECONDS_ALONE = 7, 50, 2, 1
SMALL, GROWING, COLD = "200-byte call", "50 kB conversation", "50 kB, all of it new"
TRAFFIC = {"small": SMALL, "growing": GROWING, "cold": COLD}
LEAST_SPEED_UP, MOST_ADDED_MS = {SMALL: 6, GROWING: 1}, 1
MOST_SHARE_OF_LATENCY = 0.5
PEER, SAVING_PEER = "mitmproxy", "mitmproxy, saving"
STREAMING = ["--set=stream_large_bodies=1", "--set=store_streamed_bodies=true"]
"""Without these, mitmproxy holds a stream until its end, or leaves it out of its record."""
READ_BACK = 25
SCRIPT = """
wrk.method, wrk.body = "POST", [[%s]]
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Accept"] = "application/json, text/event-stream"
function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, summary.duration, latency:percentile(50), failed)
end
"""
NGINX = """
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    upstream shop {{ server {upstream}; keepalive 64; }}
    server {{
        listen 127.0.0.1:{port};
        keepalive_requests 1000000;
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        proxy_buffering off;
        client_body_buffer_size 128k;
        location / {{ proxy_pass http://shop; }}
    }}
}}
"""


@dataclass(frozen=True)
class Load:
    calls: int
    per_second: float
    first_ms: float
    """The median time until the reply, or the first event of a stream."""
    last_ms: float


def small_calls(url: str, script: Path, connections: int, seconds: int) -> Load:
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "-s", str(script)]
    printed = subprocess.check_output([program("wrk", "wrk"), *options, url], text=True)
    calls, microseconds, median_us, failed = map(float, printed.splitlines()[-1].split())
    assert not failed, f"{failed:.0f} calls to {url} failed."
    return Load(int(calls), calls / microseconds * 1e6, median_us / 1000, median_us / 1000)


def conversations(agents: streamed.Agents, connections: int, seconds: int) -> Load:
    began = time.perf_counter()
    waits = agents.talk(connections, seconds)
    first, last = (median(seconds) * 1000 for seconds in zip(*waits, strict=True))
    return Load(len(waits), len(waits) / (time.perf_counter() - began), first, last)


@dataclass
class Way:
    """One way to the target, with what has been measured of it."""

    load: Callable[[int, int], Load]
    process: psutil.Process | None = None
    studio: rig.Studio | None = None
    together: list[Load] = field(default_factory=list)
    alone: list[Load] = field(default_factory=list)
    busy_s: float = 0
    lag_s: float = 0

    def measure(self) -> None:
        self.alone.append(self.load(1, SECONDS_ALONE))
        before = self._cpu_seconds()
        self.together.append(self.load(CONNECTIONS, SECONDS))
        self.busy_s += self._cpu_seconds() - before
        if self.studio:
            self.lag_s = max(self.lag_s, self.studio.seconds_until_drained())

    def _cpu_seconds(self) -> float:
        return float(sum(self.process.cpu_times()[:2])) if self.process else 0

    @property
    def rate(self) -> float:
        """The mean, since a shared machine has fast and slow spells, and a median picks one."""
        return mean(one.per_second for one in self.together)

    @property
    def first_ms(self) -> float:
        return median(one.first_ms for one in self.alone)

    @property
    def last_ms(self) -> float:
        return median(one.last_ms for one in self.alone)

    @property
    def cpu_ms(self) -> float:
        return self.busy_s / sum(one.calls for one in self.together) * 1000


@contextmanager
def rival(command: list[str], port: int) -> Iterator[psutil.Process]:
    with subprocess.Popen(command) as process:
        try:
            await_port(port)
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


def rivals(
    stack: ExitStack, direct: str, options: list[str]
) -> dict[str, tuple[str, psutil.Process | None]]:
    """Start the other proxies. Return the URL and the process of each."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    upstream, [port] = urlsplit(direct).netloc, reserve_ports(1)
    stack.enter_context(
        rival(nginx_command(folder, NGINX.format(upstream=upstream, port=port)), port)
    )
    found: dict[str, tuple[str, psutil.Process | None]] = {
        "Direct": (direct, None),
        "nginx": (f"http://127.0.0.1:{port}/mcp", None),
    }
    for name, record in ((SAVING_PEER, [f"--save-stream-file={folder}/flows"]), (PEER, [])):
        [port] = reserve_ports(1)
        mode = f"--mode=reverse:http://{upstream}@127.0.0.1:{port}"
        command = [mitmdump(), "--quiet", mode, f"--set=confdir={folder}", *options, *record]
        found[name] = f"http://127.0.0.1:{port}/mcp", stack.enter_context(rival(command, port))
    return found


def mitmdump() -> str:
    return program("mitmdump", "none; `pipx install mitmproxy`")


def compare(traffic: str, studios: Mapping[str, rig.Studio]) -> bool:
    """Measure one kind of traffic, and say whether it was all recorded and met its targets."""
    is_small = traffic == SMALL
    with ExitStack() as stack:
        direct = stack.enter_context(
            rig.upstream() if is_small else rig.upstream(streamed.serve_model)
        )
        places = rivals(stack, direct, [] if is_small else STREAMING)
        if traffic == COLD:  # The others do the same work as for a conversation that grows.
            del places["nginx"], places[SAVING_PEER]
        kind, runs = "mcp" if is_small else "openai", {}
        for mode, studio in studios.items():
            runs[mode] = studio.api.start(direct, rig.COUNTS_BUT_NEVER_FIRES, kind=kind)
            places[mode] = studio.on_one_proxy(runs[mode]), studio.process("proxy")
        script = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "call.lua"
        script.write_text(SCRIPT % rig.CALL.decode())
        requests = streamed.cold_requests if traffic == COLD else streamed.growing_requests
        ways, agents = {}, {}
        for name, (url, process) in places.items():
            agents[name] = streamed.Agents(url, [*map(requests, range(CONNECTIONS))])
            talk = partial(conversations, agents[name])
            load = partial(small_calls, url, script) if is_small else talk
            ways[name] = Way(load, process, studios.get(name))
        taken_before = {m: s.recorded_and_stored(runs[m])[0] for m, s in studios.items()}
        for _ in range(ROUNDS):
            for way in ways.values():
                way.measure()
        time.sleep(1)

    is_met = report(traffic, ways)
    for mode, studio in studios.items():
        answered = sum(one.calls for one in (*ways[mode].together, *ways[mode].alone))
        taken, stored = studio.recorded_and_stored(runs[mode])
        taken -= taken_before[mode]
        seqs = range(stored, 0, -max(stored // READ_BACK, 1))[:READ_BACK]
        sent = None if is_small else agents[mode].sent
        whole = sum(is_whole(studio, runs[mode], seq, sent) for seq in seqs)
        print(
            f"{mode}: {answered:,} answered, {taken:,} taken, {stored:,} stored, {whole} of "
            f"{len(seqs)} read back whole; drained {ways[mode].lag_s:.1f} s after the load"
        )
        is_met &= answered <= taken == stored and whole == len(seqs)
    return is_met


def is_whole(studio: rig.Studio, run: Json, seq: int, sent: set[int] | None) -> bool:
    """Whether a stored event has a request that was sent, and the whole of its reply."""
    page = studio.api.request("GET", f"/runs/{run['id']}/events?after={seq - 1}&limit=1")
    [event] = page["results"]
    reply, arguments = value_at(event, ("upstream_response", "body")), event["arguments"]
    if sent is None:
        asked = load_json(rig.CALL)["params"]["arguments"]
        return bool(reply == load_json(rig.REPLY) and arguments == asked)
    said = text_at(reply, "choices", 0, "message", "content")
    return said == "".join(streamed.WORDS) and hash(json_bytes(arguments)) in sent


def report(traffic: str, ways: Mapping[str, Way]) -> bool:
    """Print a table, and say whether both modes met the targets."""
    to_beat, direct = ways[PEER].rate, ways["Direct"]
    added = {name: way.first_ms - direct.first_ms for name, way in ways.items()}
    print(f"\n{traffic:21} {f'{CONNECTIONS} connections':>20} {'ms added at 1':>16} {'CPU ms':>8}")
    print(f"{'':21} {'calls/s':>8} {'x mitmproxy':>11} {'first':>8} {'last':>7} {'a call':>8}")
    for name, way in ways.items():
        rates = f"{way.rate:8,.0f} {way.rate / to_beat:11.2f}"
        waits = f"{added[name]:8.2f} {way.last_ms - direct.last_ms:7.2f}"
        print(f"{name:21} {rates} {waits} {f'{way.cpu_ms:8.2f}' if way.process else ''}")
    most_ms = {SMALL: MOST_SHARE_OF_LATENCY * added[PEER], GROWING: MOST_ADDED_MS}
    return traffic == COLD or all(
        way.rate >= LEAST_SPEED_UP[traffic] * to_beat and added[name] < most_ms[traffic]
        for name, way in ways.items()
        if way.studio
    )


def main(names: list[str]) -> bool:
    chosen = [TRAFFIC[name] for name in names or TRAFFIC]
    print(*subprocess.check_output([mitmdump(), "--version"], text=True).split()[:4])
    with ExitStack() as stack:
        studios = {mode: stack.enter_context(start()) for mode, start in rig.MODES.items()}
        met = [compare(traffic, studios) for traffic in chosen]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
