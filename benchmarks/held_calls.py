"""2,000 calls held at once by a latency fault: the proxy's memory, and how late they end."""

import asyncio
import sys
import time
from statistics import median, quantiles

import uvloop

from benchmarks import rig
from benchmarks.line import Line
from chaosstudio.cli.serve.proxy import allow_many_files

CALLS, ARRIVING_S, DELAY_S = 2000, 4, 6
MOST_MB, MOST_EXTRA_MS = 250, 50


async def held(url: str, after_s: float) -> float:
    await asyncio.sleep(after_s)
    async with Line(url) as line:
        began = time.perf_counter()
        assert await line.call() == 200
        return (time.perf_counter() - began - DELAY_S) * 1000


async def measure(studio: rig.Studio, url: str, arriving_s: float) -> tuple[list[float], float]:
    calls = asyncio.gather(*(held(url, arriving_s * n / CALLS) for n in range(CALLS)))
    await asyncio.sleep((ARRIVING_S + DELAY_S) / 2)
    assert await asyncio.to_thread(rig.metric, studio.proxy_url, "proxy_in_flight") == CALLS
    memory_mb = await asyncio.to_thread(studio.memory_mb, "proxy")
    return await calls, memory_mb


def main() -> bool:
    allow_many_files()
    slow = {"tool": "*", "fault": {"type": "latency", "delay_ms": DELAY_S * 1000}}
    passed = True
    for mode, start in rig.MODES.items():
        with rig.upstream() as direct, start() as studio:
            for arriving_s in (ARRIVING_S, 0):
                url = studio.on_one_proxy(studio.api.start(direct, slow))
                extra, memory_mb = uvloop.run(measure(studio, url, arriving_s))
                p99 = quantiles(extra, n=100)[-1]
                print(
                    f"{mode}, arriving over {arriving_s} s: {memory_mb:.0f} MB; extra delay "
                    f"{median(extra):.1f} ms at the median, {p99:.1f} ms at the 99th percentile"
                )
                # Calls that come in one instant queue for one core, so that case is only shown.
                is_prompt = p99 < MOST_EXTRA_MS or not arriving_s
                passed &= memory_mb < MOST_MB and min(extra) >= 0 and is_prompt
    return passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
