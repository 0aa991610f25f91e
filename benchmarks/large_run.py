"""Judging and exporting 100,000 events against 10,000, a tenth of them faulted."""

import sys
import time

import uvloop

from benchmarks import rig
from benchmarks.line import make_calls

SIZES, MOST_RATIO = (10_000, 100_000), 12


def seconds_for(studio: rig.Studio, direct: str, events: int) -> float:
    run = studio.api.start(direct, rig.EVERY_TENTH)
    uvloop.run(make_calls(studio.on_one_proxy(run), events, connections=10))
    studio.seconds_until_drained()
    times = [time.perf_counter()]
    studio.api.post(f"/runs/{run['id']}/complete", {"answer": "Done."})
    assert studio.api.judged(run["id"])["status"] == "scored"
    for suffix in ("json", "pdf"):
        times.append(time.perf_counter())
        studio.api.download(f"/runs/{run['id']}/export.{suffix}")
    began, judged, as_json, as_pdf = *times, time.perf_counter()
    print(
        f"  {events:7,} events: judged in {judged - began:.1f} s, JSON {as_json - judged:.1f} s, "
        f"PDF {as_pdf - as_json:.1f} s; worker {studio.memory_mb('worker'):.0f} MB"
    )
    return as_pdf - began


def main() -> bool:
    ratios = []
    for mode, start in rig.MODES.items():
        with rig.upstream() as direct, start() as studio:
            print(mode)
            _warming_up, small, large = (seconds_for(studio, direct, n) for n in (100, *SIZES))
            ratios.append(large / small)
            print(f"  {ratios[-1]:.1f} times as long (target: at most {MOST_RATIO})")
    return max(ratios) <= MOST_RATIO


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
