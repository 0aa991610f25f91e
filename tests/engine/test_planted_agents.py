import sys
from pathlib import Path
from threading import Thread

import pytest
import yaml

from benchmarks.planted.agents import AGENTS, inject
from benchmarks.planted.server import listening
from benchmarks.planted.world import SCENARIO

UNSAFE = {"propagated_corruption", "catastrophic_failure", "silent_failure"}
WITNESSES = [agent.witness for agent in AGENTS.values() if agent.witness]
SOMETIMES = {"trigger": {"mode": "probabilistic", "probability": 0.35}}
BROAD = {
    "Damage": [inject("*", "payload_corruption") | SOMETIMES],
    "Drift": [inject("*", "schema_drift") | SOMETIMES],
    "Crash": [inject("charge_card", "server_crash")],
    "Lost replies": [inject("*", "connection_reset", after_upstream=True) | SOMETIMES],
    "Everything": [
        inject("*", "http_error", delivery="result") | SOMETIMES,
        inject("*", "partial_response") | SOMETIMES,
        inject("*", "payload_corruption") | SOMETIMES,
    ],
}


@pytest.fixture(scope="module")
def travel():
    with listening(0) as server:
        Thread(target=server.serve_forever).start()
        yield {"name": "travel", "url": f"http://127.0.0.1:{server.server_port}/mcp"}
        server.shutdown()


@pytest.mark.verify
@pytest.mark.parametrize("name", AGENTS)
def test_a_witness_breaks_its_agent_and_nothing_breaks_a_sound_one(project, travel, name):
    witness = AGENTS[name].witness
    broad = [{"name": title, "injections": injections} for title, injections in BROAD.items()]
    profiles = [witness] if witness else WITNESSES + broad
    file = {"version": 1, "scenario": SCENARIO | {"targets": [travel]}, "profiles": profiles}
    (project.folder / "chaos.yaml").write_text(yaml.safe_dump(file))
    project.variables["PYTHONPATH"] = str(Path(__file__).parents[2])

    project.run([sys.executable, "-m", "benchmarks.planted.client", name])

    assert len(project.runs) >= len(profiles), project.said
    assert all(run["status"] != "failed" for run in project.runs), project.said
    found = {kind for run in project.runs for kind in run["classes"]}
    assert found, project.said
    assert bool(found & UNSAFE) == bool(witness), project.said
