"""A reply of 1 GB, with and without a fault waiting for its end, passes in constant memory."""

import socket
import sys
import time
from itertools import product

import httpx

from benchmarks import rig

BLOCKS = 16_384
MOST_LATE_GROWTH_MB = 5
"""After the first tenth, by when all that is held for a fault has been held."""
_NOTICE = b'data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"message":"%b"}}\n\n'
SHAPES = {
    "events": (
        "text/event-stream",
        b"",
        _NOTICE % (b"x" * 4014) * 16,
        b"data: %b\n\n" % rig.REPLY,
    ),
    "one result": (
        "application/json",
        b'{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"',
        b"x" * 65_536,
        b'"}]}}',
    ),
}
FAULTS = {
    "no fault": rig.COUNTS_BUT_NEVER_FIRES,
    "corruption": {"tool": "*", "fault": {"type": "payload_corruption"}},
}


def serve(port: int) -> None:
    with socket.create_server(("127.0.0.1", port)) as server:
        while True:
            with server.accept()[0] as line:
                if request := line.recv(65_536):
                    kind, first, block, last = SHAPES[
                        "events" if b"?ev" in request else "one result"
                    ]
                    head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nConnection: close\r\n\r\n"
                    for part in (head.encode(), first, *[block] * BLOCKS, last):
                        line.sendall(part)


def main() -> bool:
    passed, http = True, httpx.Client(timeout=60, trust_env=False)
    with rig.upstream(serve) as direct, rig.studio() as studio:
        proxy = studio.process("proxy")
        for shape, fault in product(SHAPES, FAULTS):
            url = studio.api.start(direct, FAULTS[fault])["endpoints"]["shop"]
            began = time.perf_counter()
            with http.stream("POST", f"{url}?{shape[:2]}", content=rig.CALL) as reply:
                mb = [proxy.memory_info().rss / 1e6 for _ in reply.iter_raw(4 << 20)]
            size, seconds = reply.num_bytes_downloaded, time.perf_counter() - began
            early = max(mb[: len(mb) // 10])
            print(
                f"{shape}, {fault}: {size / 1e9:.2f} GB in {seconds:.0f} s; at most {early:.0f} MB "
                f"in the first tenth, and {max(mb):.0f} MB in all"
            )
            passed &= size > 1e9 and max(mb) - early < MOST_LATE_GROWTH_MB
    return passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
