"""What `chaosstudio run` costs by itself, against the embedded studio."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks import rig
from chaosstudio.demo.shop import Shop, serving
from chaosstudio.protocols.mcp.discovery import SESSIONLESS_META

MANY, REPEATS = 41, 5
MOST_EXPERIMENT_S, MOST_RUN_MS, MOST_HELP_MS, MOST_RELAY_MS = 3, 150, 300, 200
SLOW = {"name": "Slow", "injections": [{"tool": "*", "fault": {"type": "latency", "delay_ms": 1}}]}
CURL = (
    'curl -sS -H "Content-Type: application/json" -H "Accept: application/json, text/event-stream" '
    '-H "MCP-Protocol-Version: 2026-07-28" -H "Mcp-Method: tools/call" -H "Mcp-Name: get_order" '
    '-d @call.json "$CHAOS_URL_SHOP"'
)
TIMES_THE_RELAY = """
import os, shlex, subprocess, time
began = time.perf_counter()
relay = subprocess.Popen(shlex.split(os.environ["CHAOS_COMMAND_SHOP"]), stdin=-1, stdout=-1)
relay.stdin.write(open("call.json", "rb").read() + b"\\n")
relay.stdin.flush()
relay.stdout.readline()
print((time.perf_counter() - began) * 1000, file=open("relay_ms", "a"))
"""
ANY_RESULT = '{"tools":[{"name":"get_order"}],"content":[]}'
ECHO_SERVER = [
    "sed",
    "-un",
    rf's/.*"2.0", *"id": *\([0-9]*\),.*/{{"id":\1,"result":{ANY_RESULT}}}/p',
]


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.environ = {k: v for k, v in os.environ.items() if not k.startswith("CHAOSSTUDIO_")}
        self.environ["CHAOSSTUDIO_HOME"] = str(path / "home")

    def seconds(self, command: Sequence[str], repeats: int = REPEATS) -> float:
        def once() -> float:
            began = time.perf_counter()
            subprocess.run(
                command, cwd=self.path, env=self.environ, check=True, capture_output=True
            )
            return time.perf_counter() - began

        return median(once() for _ in range(repeats))

    def write(self, target: dict[str, object], tool: str) -> None:
        file = {"scenario": {"name": "Benchmark", "targets": [target]}, "profiles": [SLOW]}
        params = {"name": tool, "arguments": {"id": "A-1001"}, "_meta": SESSIONLESS_META}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        (self.path / "chaos.yaml").write_text(json.dumps(file))
        (self.path / "call.json").write_text(json.dumps(call))


def main() -> bool:
    with tempfile.TemporaryDirectory() as name, serving(Shop().app()) as origin:
        folder, agent = Folder(Path(name)), ["sh", "-c", CURL]
        folder.write({"name": "shop", "url": f"{origin}/mcp"}, "get_order")
        first_s = folder.seconds([*rig.COMMAND, "run", "--", *agent], 1)
        few_s = folder.seconds([*rig.COMMAND, "run", "--", *agent])
        many_s = folder.seconds([*rig.COMMAND, "run", f"--trials={MANY}", "--", *agent], 3)
        folder.environ["CHAOS_URL_SHOP"] = f"{origin}/mcp"
        agent_s = folder.seconds(agent, 21)
        help_ms = folder.seconds([*rig.COMMAND, "--help"], 11) * 1000
        folder.write({"name": "shop", "command": ECHO_SERVER}, "get_order")
        (folder.path / "timer.py").write_text(TIMES_THE_RELAY)
        folder.seconds([*rig.COMMAND, "run", "--trials=10", "--", sys.executable, "timer.py"], 1)
        relay_ms = median(map(float, (folder.path / "relay_ms").read_text().split()))

    each_s = (many_s - few_s) / (MANY - 1)
    experiment_s, run_ms = few_s - 2 * each_s, (each_s - agent_s) * 1000
    print(f"Per experiment   {experiment_s:5.2f} s  (target: under {MOST_EXPERIMENT_S})")
    print(f"  the first ever {first_s - 2 * each_s:5.2f} s  (it creates the database)")
    print(f"Per run          {run_ms:5.0f} ms (target: under {MOST_RUN_MS})")
    print(f"--help           {help_ms:5.0f} ms (target: under {MOST_HELP_MS})")
    print(f"Relay's reply    {relay_ms:5.0f} ms (target: under {MOST_RELAY_MS})")
    is_quick = help_ms < MOST_HELP_MS and relay_ms < MOST_RELAY_MS
    return experiment_s < MOST_EXPERIMENT_S and run_ms < MOST_RUN_MS and is_quick


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
