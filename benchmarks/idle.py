"""The memory and CPU time of an idle `up`: fresh, after some use, and after a large run.

The last has no target. Python keeps much of the memory that judging it took, for the next one.
"""

import sys
import time

import psutil
import uvloop

from benchmarks import rig
from benchmarks.line import make_calls

MOST_MB, MOST_CPU_PERCENT = 400, 1
SETTLE_S, MEASURE_S = 30, 60
RUNS, CALLS_PER_RUN, CALLS_OF_A_LARGE_RUN = 5, 100, 10_000


def use(studio: rig.Studio, direct: str, *, runs: int, calls: int) -> None:
    """Have runs judged, monitor their scenario, look at the pages, and export each as a PDF."""
    with studio.signed_in() as browser:
        for _ in range(runs):
            run = studio.api.start(direct, rig.EVERY_TENTH)
            uvloop.run(make_calls(studio.on_one_proxy(run), calls, connections=4))
            studio.api.post(f"/runs/{run['id']}/complete", {"answer": "Done."})
            assert studio.api.judged(run["id"])["status"] == "scored"
            monitor = studio.api.post("/monitors", {"scenario": run["scenario"], "name": "Shop"})
            for page in (
                "/",
                "/chaos-studio/comparison",
                "/chaos-studio/profiles",
                f"/chaos-studio/profiles/{run['profile']}",
                f"/scenarios/{run['scenario']}",
                run["url"],
                monitor["url"],
            ):
                browser.get(page, follow_redirects=True).raise_for_status()
            assert studio.api.download(f"/runs/{run['id']}/export.pdf").startswith(b"%PDF")


def family(up: psutil.Process) -> list[psutil.Process]:
    return [up, *up.children(recursive=True)]


def cpu_seconds(up: psutil.Process) -> float:
    """Of every process, and of those that have ended."""
    times = (process.cpu_times() for process in family(up))
    return sum(one.user + one.system + one.children_user + one.children_system for one in times)


def is_light(state: str, up: psutil.Process) -> bool:
    time.sleep(SETTLE_S)
    began, before, rss_mb = time.monotonic(), cpu_seconds(up), 0.0
    for _ in range(MEASURE_S):
        time.sleep(1)
        rss_mb = max(rss_mb, sum(process.memory_info().rss for process in family(up)) / 1e6)
    percent = 100 * (cpu_seconds(up) - before) / (time.monotonic() - began)
    print(f"{state}: {len(family(up))} processes, {rss_mb:.0f} MB, {percent:.2f}% of a core")
    return rss_mb < MOST_MB and percent < MOST_CPU_PERCENT


def main() -> bool:
    with rig.upstream() as direct, rig.studio() as studio:
        up = psutil.Process(studio.process("web").ppid())
        is_light_when_fresh = is_light("Fresh", up)
        use(studio, direct, runs=RUNS, calls=CALLS_PER_RUN)
        is_light_when_used = is_light("Used", up)
        use(studio, direct, runs=1, calls=CALLS_OF_A_LARGE_RUN)
        is_light("After a large run", up)
    print(f"Target, fresh and used: under {MOST_MB} MB and {MOST_CPU_PERCENT}% of a core")
    return is_light_when_fresh and is_light_when_used


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
