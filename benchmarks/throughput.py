"""The direct call, nginx, mitmproxy and our proxy in both modes, in one run, with wrk."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import psutil

from benchmarks import rig
from deploy.local import await_port, nginx_command, program
from deploy.ports import reserve_ports

ROUNDS, SECONDS = 3, 5
LEAST_SPEED_UP, MOST_SHARE_OF_LATENCY = 3, 0.5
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
        location / {{ proxy_pass http://shop; }}
    }}
}}
"""


@dataclass(frozen=True)
class Load:
    calls: int
    per_second: float
    median_ms: float


def load(url: str, connections: int, script: Path) -> Load:
    command = [
        program("wrk", "wrk"),
        "-t1",
        f"-c{connections}",
        f"-d{SECONDS}s",
        "-s",
        str(script),
        url,
    ]
    last_line = subprocess.check_output(command, text=True).splitlines()[-1]
    calls, microseconds, median_us, failed = map(float, last_line.split())
    assert not failed, f"{failed:.0f} calls to {url} failed."
    return Load(int(calls), calls / microseconds * 1e6, median_us / 1000)


@contextmanager
def rival(command: list[str], port: int) -> Iterator[str]:
    with subprocess.Popen(command) as process:
        try:
            await_port(port)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.terminate()


def rivals(stack: ExitStack, folder: Path, direct: str) -> dict[str, str]:
    upstream, (nginx, mitm) = urlsplit(direct).netloc, reserve_ports(2)
    mitmdump = [program("mitmdump", "none; `pipx install mitmproxy`"), "--quiet"]
    mitmdump += [f"--mode=reverse:http://{upstream}@127.0.0.1:{mitm}", f"--set=confdir={folder}"]
    config = NGINX.format(upstream=upstream, port=nginx)
    return {
        "Direct": direct,
        "nginx": stack.enter_context(rival(nginx_command(folder, config), nginx)),
        "mitmproxy": stack.enter_context(rival(mitmdump, mitm)),
    }


def cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def main() -> bool:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (script := folder / "call.lua").write_text(SCRIPT % rig.CALL.decode())
        urls = rivals(stack, folder, direct := stack.enter_context(rig.upstream()))
        studios = {mode: stack.enter_context(start()) for mode, start in rig.MODES.items()}
        runs = {m: s.api.start(direct, rig.COUNTS_BUT_NEVER_FIRES) for m, s in studios.items()}
        urls |= {mode: studios[mode].on_one_proxy(run) for mode, run in runs.items()}
        loads: dict[tuple[str, int], list[Load]] = {(n, c): [] for n in urls for c in (50, 1)}
        lag_s, busy_s = dict.fromkeys(studios, 0.0), dict.fromkeys(studios, 0.0)
        for _ in range(ROUNDS):
            for (name, connections), measured in loads.items():
                proxy = studios[name].process("proxy") if name in studios else None
                before = cpu_seconds(proxy) if proxy else 0
                measured.append(load(urls[name], connections, script))
                if proxy and connections > 1:
                    busy_s[name] += cpu_seconds(proxy) - before
                    lag_s[name] = max(lag_s[name], studios[name].seconds_until_drained())
        time.sleep(1)
        counts = {mode: studios[mode].recorded_and_stored(run) for mode, run in runs.items()}

    rate = {name: median(one.per_second for one in loads[name, 50]) for name in urls}
    latency = {name: median(one.median_ms for one in loads[name, 1]) for name in urls}
    added = {name: latency[name] - latency["Direct"] for name in urls}
    print(f"{'':10} {'Calls/s at 50':>14} {'x mitmproxy':>12} {'Added at 1':>11}")
    for name in urls:
        times = rate[name] / rate["mitmproxy"]
        print(f"{name:10} {rate[name]:14,.0f} {times:12.1f} {added[name]:8.2f} ms")
    is_whole = True
    for mode, (recorded, stored) in counts.items():
        answered = sum(one.calls for connections in (50, 1) for one in loads[mode, connections])
        cpu_us = busy_s[mode] / sum(one.calls for one in loads[mode, 50]) * 1e6
        print(
            f"{mode}: {answered:,} answered, {recorded:,} taken, {stored:,} stored; the drain was "
            f"done {lag_s[mode]:.1f} s after the load; {cpu_us:.0f} us of the proxy's CPU a call"
        )
        is_whole &= answered <= recorded == stored
    return is_whole and all(
        rate[mode] >= LEAST_SPEED_UP * rate["mitmproxy"]
        and added[mode] <= MOST_SHARE_OF_LATENCY * added["mitmproxy"]
        for mode in studios
    )


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
