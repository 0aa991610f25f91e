"""What `run` and `explore` spend on a model, counted at the model's server."""

import json
import re
import sys
from itertools import cycle

import pytest
import yaml

from chaosstudio.cli.errors import BAD_USAGE, FAILED, NO_VERDICT
from tests.support.api import ONCE, inject
from tests.support.refund_policies import DONE, careful, careless

AGENT = """
import json, os, sys, urllib.request

RESULTS = {
    "get_order": {"id": "A-1001", "total": 42.5, "refunds": 0},
    "refund": {"refund_id": "R-107", "amount": 42.5},
}
tools = [{"type": "function", "function": {"name": name}} for name in RESULTS]
messages = [{"role": "user", "content": open("prompt.txt").read()}]
while True:
    asked = json.dumps({"model": "m-1", "max_tokens": 10, "messages": messages, "tools": tools})
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = urllib.request.urlopen(url, asked.encode())
    messages.append(said := json.load(reply)["choices"][0]["message"])
    if not said.get("tool_calls"):
        sys.exit(print(said["content"]))
    for call in said["tool_calls"]:
        RESULTS["get_order"]["refunds"] += (name := call["function"]["name"]) == "refund"
        result = json.dumps(RESULTS[name])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
"""
COMMAND = [sys.executable, "-S", "agent.py"]
BLIP = {"name": "Blip", "injections": [inject("refund", "http_error", ONCE)]}
DENIED = {"name": "Denied", "injections": [inject("refund", "auth_failure")]}
PRICES = {"m-*": {"input": 1000, "output": 10_000}}
COST_OF_A_CALL = 0.2


@pytest.fixture
def write(project, llm):
    def write(*profiles, prices=None, **fields):
        targets = [
            {"name": "llm", "kind": "openai", "url": f"{llm.origin}/v1", "replay": "until_fault"},
            {"name": "tools", "kind": "functions", "model": "llm"},
        ]
        scenario = {"name": project.folder.name, "task": "Refund A-1001.", "targets": targets}
        file = {"scenario": scenario | {"prices": prices or {}}, "profiles": profiles, **fields}
        text = "# Mine.\n" + yaml.safe_dump(json.loads(json.dumps(file)))
        (project.folder / "chaos.yaml").write_text(text)

    (project.folder / "agent.py").write_text(AGENT)
    (project.folder / "prompt.txt").write_text("Refund order A-1001. It is Monday, 5 May.")
    return write


def explore(project, *options):
    return project.do("explore", "--live-writes", "--json=result.json", *options, "--", *COMMAND)


def slips_in_one_of_three():
    """A model that is careful, but for every third refund that it sees fail."""
    slips = cycle([True, False, False])

    def policy(uses):
        has_failed = len(uses) == 2 and "error" in uses[-1].text and uses[-1].name == "refund"
        return DONE if has_failed and "504" not in uses[-1].text and next(slips) else careful(uses)

    return policy


def test_the_estimate_the_running_total_and_the_result_count_what_the_server_saw(
    project, write, llm
):
    write(BLIP | {"trials": 2}, prices=PRICES)

    assert project.run(COMMAND) == 0

    assert len(llm.requests) == 9
    assert project.result["model_calls"] == {"live": 9, "replayed": 4}
    assert "about 4 live model calls for 2 more runs, costing about 0.8" in project.said
    assert "6 live model calls, costing 1.2" in project.said
    assert "1 trial or more each" in project.said
    project.do("show")
    assert project.said.count("(replayed)") == 2


def test_trials_on_the_command_line_take_the_place_of_a_profiles_own(project, write):
    write(BLIP | {"trials": 3})

    assert project.run(COMMAND, "--trials=1") == 0
    assert len(project.runs) == 1


@pytest.mark.parametrize(
    ("cap", "most"), [("--max-model-calls=11", 11), ("--max-cost=3", 3 / COST_OF_A_CALL)]
)
def test_a_cap_is_not_passed_by_four_runs_at_once_and_is_no_pass(project, write, llm, cap, most):
    write(BLIP, prices=PRICES, trials=12)

    assert project.run(COMMAND, "--jobs=4", cap) == NO_VERDICT

    assert most / 2 < len(llm.requests) == project.result["model_calls"]["live"] <= most
    assert re.search("The cap of .* was reached", project.result["status_reason"])
    assert not any(run["score"] == 0 for run in project.runs)


def test_a_failure_that_was_proven_before_the_cap_still_fails(project, write, llm):
    llm.policy = careless
    write(DENIED, trials=5)

    assert project.run(COMMAND, "--max-model-calls=6") == FAILED
    assert len(llm.requests) == 6


def test_a_rule_of_both_the_main_gate_and_a_profiles_own_is_broken_once(project, write, llm):
    llm.policy = careless
    write(DENIED | {"gate": {"forbid": ["silent_failure"]}})

    assert project.run(COMMAND) == FAILED

    [profile] = project.result["profiles"]
    assert sum("forbids silent_failure" in line for line in profile["failures"]) == 1


def test_a_search_of_function_tools_is_refused_with_remedies_that_they_allow(project, write):
    write()

    assert project.do("explore", "--", *COMMAND) == BAD_USAGE

    assert "replay" not in project.said
    assert '{"*": {effect: read}}' in project.said


def test_a_low_mean_of_the_trials_before_the_cap_is_no_failure(project, write, llm):
    llm.policy = careless
    write(DENIED, trials=3, gate={"min_score": 60, "forbid": []})

    assert project.run(COMMAND, "--max-model-calls=6") == NO_VERDICT
    assert project.runs[0]["score"] < 60


def test_a_cap_that_cuts_the_watched_run_is_named_with_no_traceback(project, write, llm):
    project.variables["OPENAI_BASE_URL"] = f"{llm.origin}/v1"

    assert explore(project, "--max-model-calls=1") == NO_VERDICT

    assert len(llm.requests) == 1
    assert "The cap of 1 model call" in project.said
    assert "402" not in project.said


def test_a_cap_on_cost_needs_prices(project, write, llm):
    write(BLIP)

    assert project.run(COMMAND, "--max-cost=1") == BAD_USAGE
    assert "prices" in project.said
    assert not llm.requests


def test_a_search_keeps_its_cap_and_is_not_resumed_on_a_changed_agent(project, write, llm):
    write()

    assert explore(project, "--jobs=4", "--max-model-calls=14") == NO_VERDICT
    assert len(llm.requests) == project.result["model_calls"]["live"] == 14

    resume = f"--resume={project.result['id']}", "--max-model-calls=5"
    (project.folder / "prompt.txt").write_text("Refund order A-1001. It is Tuesday, 6 May.")
    assert explore(project, *resume) == NO_VERDICT
    assert len(llm.requests) == project.result["model_calls"]["live"] == 19

    (project.folder / "prompt.txt").write_text("Refund order A-1001. Never repeat a refund.")
    assert explore(project, *resume) == BAD_USAGE
    assert "prompt or tools have changed" in project.said

    (project.folder / "agent.py").write_text(f"{AGENT}\nRETRIES = 3")
    assert explore(project, *resume) == BAD_USAGE
    assert "code has changed" in project.said


def test_a_slip_is_confirmed_and_saved_with_the_trials_that_catch_it(project, write, llm):
    llm.policy = slips_in_one_of_three()
    write(BLIP)

    # The verdicts of other tests would change which faults come first.
    assert explore(project, "--save", "--no-prior", "--max-model-calls=40") == FAILED

    [failure] = project.result["failures"]
    assert failure["tool"] == "refund"
    assert "The cap of 40 model calls was reached." in project.said
    assert 0 < failure["frequency"]["failed"] < failure["frequency"]["repeats"]
    assert project.read("chaos.yaml").startswith("# Mine.")
    _, saved = yaml.safe_load(project.read("chaos.yaml"))["profiles"]
    assert saved["trials"] > 3
    assert project.run(COMMAND, f"--only={saved['name']}") == FAILED
    llm.policy = careful
    assert project.run(COMMAND, f"--only={saved['name']}") == 0


@pytest.mark.verify
def test_with_no_file_a_search_saves_one_that_runs_by_itself(project, write, llm):
    llm.policy = careless
    project.variables["OPENAI_BASE_URL"] = f"{llm.origin}/v1"

    assert explore(project, "--save", "--max-model-calls=20") == FAILED

    assert len(llm.requests) <= 20
    assert "replay: until_fault" in project.read("chaos.yaml")
    assert project.do("run", f"--only={project.result['failures'][0]['profile']['name']}") == FAILED
