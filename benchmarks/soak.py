"""Ten minutes of 50 concurrent runs on a cluster, each started, faulted and scored."""

import asyncio
import sys
import time
from collections import Counter
from statistics import median

import uvloop

from benchmarks import rig
from benchmarks.line import Line

MINUTES, AGENTS, CALLS_PER_RUN, PAUSE_S = 10, 50, 100, 0.2
PROCESSES, MOST_GROWTH = ("proxy", "web", "worker", "redis"), 1.1
STEADY_FROM_MINUTE = 3


async def agent(studio: rig.Studio, direct: str, until: float, first_s: float) -> list[str]:
    await asyncio.sleep(first_s)
    statuses = []
    while time.monotonic() < until:
        run = await asyncio.to_thread(studio.api.start, direct, rig.EVERY_TENTH)
        async with Line(studio.on_one_proxy(run)) as line:
            for _ in range(CALLS_PER_RUN):
                assert await line.call() == 200
                await asyncio.sleep(PAUSE_S)
        await asyncio.to_thread(studio.api.post, f"/runs/{run['id']}/complete", {"answer": "Done."})
        statuses.append((await asyncio.to_thread(studio.api.judged, run["id"]))["status"])
    return statuses


async def soak(studio: rig.Studio, direct: str) -> bool:
    until, run_s = time.monotonic() + MINUTES * 60, CALLS_PER_RUN * PAUSE_S
    agents = asyncio.gather(
        *(agent(studio, direct, until, run_s * n / AGENTS) for n in range(AGENTS))
    )
    by_minute: dict[str, list[float]] = {name: [] for name in PROCESSES}
    for _ in range(MINUTES):
        samples = [
            await asyncio.sleep(10, list(map(studio.memory_mb, PROCESSES))) for _ in range(6)
        ]
        for name, values in zip(PROCESSES, zip(*samples, strict=True), strict=True):
            by_minute[name].append(median(values))
    ended = Counter(status for statuses in await agents for status in statuses)
    print(f"Runs of {CALLS_PER_RUN} calls: {dict(ended)}. MB of memory, minute by minute:")
    for name, minutes in by_minute.items():
        print(f"{name:7}", *(f"{mb:4.0f}" for mb in minutes))
    is_flat = all(mb[-1] <= MOST_GROWTH * mb[STEADY_FROM_MINUTE - 1] for mb in by_minute.values())
    return is_flat and set(ended) == {"scored"}


if __name__ == "__main__":
    with rig.upstream() as url, rig.cluster() as running:
        sys.exit(0 if uvloop.run(soak(running, url)) else 1)
