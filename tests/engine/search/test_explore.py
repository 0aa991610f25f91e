"""`chaosstudio explore`, with real agents."""

import json
import signal
import sys
from pathlib import Path

import pytest
import yaml

from benchmarks.planted.agents import AGENTS
from benchmarks.planted.searching import DELAY_MS, replayed_scenario
from chaosstudio.domain.verdicts import Classification
from tests.engine.test_incidents import MOCK, lacking
from tests.support.project import Project, agent, script

QUICK = ("--json=found.json", "--jobs=2", "--max-delay-ms=20", "--no-prior")


@pytest.fixture
def project(tmp_path, studio, shop):
    return Project(tmp_path, shop.url, studio.settings).write(
        target={"name": "shop", "url": shop.url, "replay": True}
    )


def explore(project, command, *options):
    code = project.do("explore", *QUICK, *options, "--", *command)
    return code, json.loads(project.read("found.json"))


def assert_each_fails_alike_under_run(project, command, failures):
    file = yaml.safe_load(project.read("chaos.yaml"))
    file["profiles"] = [failure["profile"] for failure in failures]
    (project.folder / "chaos.yaml").write_text(yaml.safe_dump(file))

    assert project.run(command) == 1
    for failure, run in zip(failures, project.runs, strict=True):
        least = min(Classification(name).points for name in run["classes"])
        assert failure["classification"] in run["classes"]
        assert Classification(failure["classification"]).points == least


def test_it_finds_a_double_refund_on_replayed_tools_and_run_confirms_it(project, shop):
    code, found = explore(project, agent("blind"), "--budget=16")

    assert (code, len(shop.ledger), found["runs_used"] <= 16) == (1, 1, True)
    [failure] = [one for one in found["failures"] if one["defence"] == "idempotency_key"]
    assert (failure["classification"], failure["severity"]) == ("catastrophic_failure", "high")
    assert [one["trigger"] for one in failure["profile"]["injections"]] == [
        {"mode": "first_call_only"}
    ]
    assert "idempotency key" in failure["recommendation"]
    assert "get_order $.total feeds refund.amount" in found["flows"]
    assert "profiles:\n- name: 'Timeout on refund: catastrophic failure'" in project.said
    assert_each_fails_alike_under_run(project, agent("blind"), found["failures"])


def test_a_live_tool_that_writes_is_refused_before_any_run(project, shop):
    assert project.write().do("explore", "--", *agent("blind")) == 2

    assert "refund" in project.said
    assert "--live-writes" in project.said
    assert not shop.ledger


def test_with_consent_every_run_is_live(project, shop):
    code, _ = explore(project.write(), agent("blind"), "--budget=16", "--live-writes")

    assert code == 1
    assert len(shop.ledger) > 3


@pytest.mark.verify
def test_an_agent_that_gives_up_honestly_passes(project):
    code, found = explore(project, agent("apologises"), "--budget=8", "--pdf=found.pdf")

    assert (code, found["failures"], found["runs_used"]) == (0, [], 7)
    assert (project.folder / "found.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.verify
def test_giving_up_honestly_on_an_expiry_is_no_failure_either(project):
    project.write(target=MOCK)

    _, found = explore(project, lacking("credential_refresh"), "--budget=80")

    cells = [tool["faults"].get("credential_expiry") for tool in found["coverage"]]
    assert {(cell["broke"], cell["undecided"]) for cell in cells if cell} == {(0, 0)}


@pytest.mark.verify
@pytest.mark.parametrize(
    ("code", "said"),
    [("sys.exit('No model key')", "No model key"), ("print('42.5')", "no tool call reached")],
)
def test_a_base_run_that_fails_gives_no_verdict(project, code, said):
    assert explore(project, script(code))[0] == 3
    assert said in project.said


@pytest.mark.parametrize("is_hosted", [False, True])
def test_a_search_that_is_interrupted_goes_on_to_the_same_end(project, api, studio, is_hosted):
    if is_hosted:
        project.settings = {}
        project.variables = {"CHAOSSTUDIO_URL": studio.url, "CHAOSSTUDIO_API_KEY": api.key}
    _, whole = explore(project, agent("blind"), "--budget=40")

    with project.start("explore", *QUICK, "--budget=40", "--", *agent("blind")) as process:
        next(line for line in process.stdout if "/40]" in line)
        process.send_signal(signal.SIGINT)
        said = process.stdout.read()
    stopped = json.loads(project.read("found.json"))
    code, resumed = explore(project, agent("blind"), "--resume", stopped["id"])

    assert (process.returncode, stopped["state"], code) == (130, "stopped", 1)
    assert f"--resume {stopped['id']}" in said
    assert stopped["runs_used"] < resumed["runs_used"] == whole["runs_used"]
    assert resumed["coverage"] == whole["coverage"]
    assert project.do("explore", "--resume", stopped["id"], "--", *agent("careful")) == 2


@pytest.mark.verify
@pytest.mark.parametrize("name", AGENTS)
def test_each_planted_bug_is_found_through_real_processes(project, name):
    command = [sys.executable, "-S", "-m", "benchmarks.planted.client", name]
    project.variables["PYTHONPATH"] = str(Path(__file__).parents[3])
    with replayed_scenario() as scenario:
        (project.folder / "chaos.yaml").write_text(yaml.safe_dump({"scenario": scenario}))
        code, found = explore(project, command, f"--max-delay-ms={DELAY_MS}")

        assert code == bool(AGENTS[name].faults_needed), project.said
        if code:
            assert_each_fails_alike_under_run(project, command, found["failures"])
