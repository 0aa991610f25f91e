"""Whether the time and memory of `chaosstudio run` grow in proportion to the number of cases."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import rig
from benchmarks.runner_overhead import CURL, Folder

FEW, SOME, MANY = 10, 200, 1000
MOST_GROWTH = 1.5
"""What a further case may cost among many, over what it costs among some."""
TASK = "Look up order A-{} for the customer, check its status, and tell them what it cost. " * 3
MOCK: dict[str, object] = {
    "name": "shop",
    "replies": [{"tool": "get_order", "result": {"total": 42.5}}],
}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def cost_of(cases: int) -> Cost:
    """Run each case twice, once with a fault, and write the JSON and JUnit reports."""
    with tempfile.TemporaryDirectory() as name:
        folder = Folder(path := Path(name))
        folder.write(MOCK, "get_order")
        file = json.loads((path / "chaos.yaml").read_text())
        file["scenario"]["cases"] = "cases.csv"
        (path / "chaos.yaml").write_text(json.dumps(file))
        rows = (f"case-{n};{TASK.format(n, n, n)};42.5\n" for n in range(cases))
        (path / "cases.csv").write_text("".join(["id;task;answer_contains\n", *rows]))
        agent = ["--", "sh", "-c", CURL]
        folder.seconds([*rig.COMMAND, "run", "--sample=1", *agent], 1)  # It creates the database.
        command = [*rig.COMMAND, "run", "--jobs=2", "--json=r.json", "--junit=r.xml", *agent]
        began, quiet = time.perf_counter(), subprocess.DEVNULL
        process = subprocess.Popen(
            command, cwd=path, env=folder.environ, stdout=quiet, stderr=quiet
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        assert status == 0
        assert len(json.loads((path / "r.json").read_text())["cases"]) == cases
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def main() -> bool:
    costs = {cases: cost_of(cases) for cases in (FEW, SOME, MANY)}
    for cases, (seconds, cpu, megabytes) in costs.items():
        print(f"{cases:5} cases {seconds:6.1f} s, {cpu:6.1f} s of CPU, {megabytes:5.0f} MB")

    def growth(measure: str) -> float:
        few, some, many = (getattr(cost, measure) for cost in costs.values())
        return float((many - some) / (MANY - SOME) / ((some - few) / (SOME - FEW)))

    cpu, memory = growth("cpu_seconds"), growth("megabytes")
    print(f"A case past {SOME} takes {cpu:.2f} times the CPU and {memory:.2f} times the memory")
    print(f"of one before that (target: under {MOST_GROWTH})")
    return max(cpu, memory) < MOST_GROWTH


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
