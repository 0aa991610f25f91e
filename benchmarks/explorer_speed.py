"""How many distinct fault combinations `chaosstudio explore` tries in an hour."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks import rig
from benchmarks.planted.searching import replayed_scenario
from benchmarks.runner_overhead import Folder

BUDGET, JOBS, LEAST_PER_HOUR = 500, 4, 5000
AGENT = [sys.executable, "-S", "-m", "benchmarks.planted.client", "retries"]


def main() -> bool:
    with tempfile.TemporaryDirectory() as name, replayed_scenario() as scenario:
        folder = Folder(Path(name))
        folder.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
        (folder.path / "chaos.yaml").write_text(json.dumps({"scenario": scenario}))
        options = [f"--budget={BUDGET}", f"--jobs={JOBS}", "--json=found.json"]
        seconds = folder.seconds([*rig.COMMAND, "explore", *options, "--", *AGENT], 1)
        combinations = json.loads((folder.path / "found.json").read_text())["combinations"]
    per_hour = combinations * 3600 / seconds
    print(f"{combinations} combinations in {seconds:.0f} s: {per_hour:,.0f} an hour")
    return bool(per_hour >= LEAST_PER_HOUR)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
