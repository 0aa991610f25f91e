"""What the proxy adds to a call with no fault, with the journal and the drain at work."""

import socket
import sys
import time
from statistics import median, quantiles
from urllib.parse import urlsplit

from benchmarks import rig

ROUNDS, CALLS_PER_ROUND = 10, 1000
MOST_ADDED_MS, MOST_MEMORY_MB = 1.0, 100


def time_calls(url: str, count: int) -> list[float]:
    """Milliseconds for each call, one after another on one connection."""
    address = urlsplit(url)
    head = (
        f"POST {address.path} HTTP/1.1\r\nHost: {address.netloc}\r\n"
        "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(rig.CALL)}\r\n\r\n"
    )
    request, times = head.encode() + rig.CALL, []
    with socket.create_connection(("127.0.0.1", address.port), timeout=10) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(count):
            began, response = time.perf_counter(), b""
            connection.sendall(request)
            while not response.endswith(rig.REPLY):
                response += connection.recv(65536) or sys.exit(f"Unexpected: {response!r}")
            times.append((time.perf_counter() - began) * 1000)
    return times


def main() -> bool:
    with rig.upstream() as direct_url, rig.studio() as studio:
        api = studio.api
        run = api.start(direct_url, rig.COUNTS_BUT_NEVER_FIRES)
        direct: list[float] = []
        proxied: list[float] = []
        for _ in range(ROUNDS):
            direct += time_calls(direct_url, CALLS_PER_ROUND)
            proxied += time_calls(run["endpoints"]["shop"], CALLS_PER_ROUND)
        memory_mb = studio.process("proxy").memory_info().rss / 1e6
        api.post(f"/runs/{run['id']}/complete")
        stored = api.judged(run["id"])["injections"][0]["matched"]

    added = median(proxied) - median(direct)
    for name, times in (("Direct", direct), ("Through the proxy", proxied)):
        print(f"{name:18} median {median(times):.3f} ms, p99 {quantiles(times, n=100)[-1]:.3f} ms")
    print(f"{'Added':18} median {added:.3f} ms (target: under {MOST_ADDED_MS})")
    print(f"{'Proxy memory':18} {memory_mb:.0f} MB (target: under {MOST_MEMORY_MB})")
    print(f"{'Events stored':18} {stored:,} of {len(proxied):,}")
    return bool(added < MOST_ADDED_MS and memory_mb < MOST_MEMORY_MB and stored == len(proxied))


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
