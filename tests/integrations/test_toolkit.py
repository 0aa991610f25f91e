"""The activities for Chaos Toolkit, and its real `chaos run` on the example."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from chaosstudio.data.base_models import Invalid
from chaosstudio.engine.agents.command import BadResult
from chaosstudio.engine.experiments.gate import conclude_run
from chaosstudio.engine.experiments.plan import Gate
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.engine.store import StoreError
from chaosstudio.toolkit.actions import cancel_runs, complete_run, start_run
from chaosstudio.toolkit.probes import gate_passes
from deploy.ports import reserve_ports
from tests.support.agent import connected_agent
from tests.support.processes import environment
from tests.support.shop import DONE, ORDER, fails

CHECKOUT = Path(__file__).parents[2]
EXAMPLE = CHECKOUT / "examples" / "chaos-toolkit"
NO_RULES = {"min_score": None, "min_coherence": None, "forbid": []}


@pytest.fixture
def start(studio, api, shop):
    def start(*injections, key=api.key):
        scenario = {"name": "Refund", "targets": [{"name": "shop", "url": shop.url}]}
        profile = {"name": "Faults", "injections": injections or [fails("get_order")]}
        return start_run(scenario, profile, secrets={"url": studio.url, "api_key": key})

    yield start
    cancel_runs()


def look_up_twice():
    with connected_agent(os.environ["CHAOS_URL_SHOP"]) as agent:
        agent.call("get_order", id=ORDER)
        agent.call("get_order", id=ORDER)
    Path(os.environ["CHAOS_RESULT_FILE"]).write_text(json.dumps({"answer": "It cost 42.5."}))


def test_the_gate_is_that_of_an_experiment_file(start, studio, api):
    start()
    look_up_twice()

    assert complete_run()["score"] == 100
    assert gate_passes()
    assert not gate_passes({"max_mtgd_ms": 0})
    assert not gate_passes({"min_task_score": 1}), "What cannot be measured does not pass."
    with pytest.raises(Invalid, match="Did you mean 'min_score'"):
        gate_passes({"min_scor": 1})
    with pytest.raises(Invalid, match="is not an id"):
        start_run("../runs", "", secrets={"url": studio.url, "api_key": api.key})
    with pytest.raises(Invalid, match="start_run failed"):
        gate_passes()


def test_a_run_can_be_of_one_case(start, studio, api, shop):
    targets, cases = [{"name": "shop", "url": shop.url}], [{"id": "a", "task": "Look."}]
    scenario = {"name": "Suite", "targets": targets, "cases": cases}
    profile = {"name": "Faults", "injections": [fails("get_order")]}

    run = start_run(scenario, profile, secrets={"url": studio.url, "api_key": api.key}, case="a")

    assert api.get(f"/runs/{run['id']}")["case"] == "a"


def test_no_gate_passes_a_run_in_which_no_fault_fired(start, caplog):
    start()

    assert complete_run({"answer": DONE})["status"] == "inconclusive"
    assert not gate_passes(NO_RULES)
    assert "No fault fired" in caplog.text


@pytest.mark.parametrize("status", ["failed", "cancelled", "expired", "active", "scored"])
def test_no_gate_passes_a_run_with_no_score(status):
    cell = TrialResult(id="0" * 32, url="", seed=0, status=status)

    assert conclude_run(cell, Gate()).status == "inconclusive"


def test_an_agent_that_left_no_result_does_not_pass_and_its_run_is_rolled_back(start, api):
    run = start()
    assert os.environ["CHAOS_URL_SHOP"] not in json.dumps(run)

    with pytest.raises(BadResult, match="wrote nothing"):
        complete_run()
    assert not gate_passes(NO_RULES)
    assert cancel_runs() == [run["id"]]
    assert api.get(f"/runs/{run['id']}")["status"] == "cancelled"
    assert "CHAOS_URL_SHOP" not in os.environ
    with pytest.raises(Invalid, match="No run has been started"):
        gate_passes()


def test_a_scenario_and_profile_that_are_spelt_out_replace_their_namesakes(start, api):
    start()
    start(fails("refund"))

    [profile] = api.get("/profiles")["results"]
    assert profile["injections"][0]["tool"] == "refund"
    assert len(api.get("/scenarios")["results"]) == 1


def test_a_read_only_key_cannot_start_a_run(start, read_only_key):
    with pytest.raises(StoreError, match="read-only"):
        start(key=read_only_key)


@pytest.mark.verify
@pytest.mark.parametrize(("agent", "deviates"), [("careful", False), ("careless", True)])
def test_chaos_run_executes_the_example(studio, api, tmp_path, agent, deviates):
    programs, path = Path(sys.executable).parent, tmp_path / "journal.json"
    shops = zip(("primary", "standby"), reserve_ports(2), strict=True)
    command = [
        *(programs / "chaos", "--no-version-check", "--no-log-file"),
        *(f"--settings={tmp_path / 'none.yaml'}", "run", "experiment.yaml"),
        *(f"--journal-path={path}", f"--var=agent={agent}"),
        *(f"--var={name}=http://127.0.0.1:{port}/mcp" for name, port in shops),
    ]
    variables = environment({"URL": studio.url, "API_KEY": api.key}) | {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "PYTHONPATH": f".:{CHECKOUT}",
    }

    ended = subprocess.run(
        command, cwd=EXAMPLE, env=variables, capture_output=True, text=True, timeout=180
    )

    journal = json.loads(path.read_text())
    assert (ended.returncode, journal["deviated"]) == (deviates, deviates), ended.stderr
    assert {step["status"] for step in journal["run"] + journal["rollbacks"]} == {"succeeded"}
    assert [p["output"] for p in journal["steady_states"]["after"]["probes"]] == [
        True,
        not deviates,
    ]
    assert "The primary shop cannot be reached" in journal["run"][3]["output"]["stderr"]
    assert journal["run"][-1]["output"]["score"] == (0 if deviates else 100)
    assert ("The gate forbids catastrophic_failure" in ended.stderr) is deviates
    assert api.key not in path.read_text()
