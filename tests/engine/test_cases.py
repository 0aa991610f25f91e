"""A scenario with cases, from its file to each kind of report."""

import json
import re
from xml.etree import ElementTree

import pytest
import yaml

from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.limits import Limits
from chaosstudio.engine.file.setup import Setup
from tests.support.project import LOOKUP_FAILS, LOST_REFUND, script

CASES = """\ufeffRefunds\r
id;task;HABIT;answer_contains\r
careful;Refund A-1001.;careful;42.5\r
;;;\r
fragile;Refund A-1001 now.;blind;42.5\r
lookup;What did A-1002 cost?;looks;19\r
wrong;What did A-1002 cost, again?;looks;77\r
"""
AGENT = script("""
open("seen.txt", "a").write(f"{os.environ['CHAOS_CASE_ID']}: {os.environ['CHAOS_TASK']}\\n")
habit = os.environ["HABIT"]
print(call("get_order", 4, id="A-1002")["total"] if habit == "looks" else refund(habit))
""")


def with_cases(project, *profiles):
    project.write(*profiles, expect={})
    file = yaml.safe_load(project.read("chaos.yaml"))
    file["scenario"]["cases"] = "cases.csv"
    (project.folder / "chaos.yaml").write_text(json.dumps(file))
    (project.folder / "cases.csv").write_text(CASES, newline="")
    return project


def marks(result):
    return {
        case["id"]: (case["status"], {one["name"]: one["status"] for one in case["profiles"]})
        for case in result["cases"]
    }


def test_each_case_has_its_own_base_run_and_verdict_in_every_report(project, default_api):
    with_cases(project, LOOKUP_FAILS, LOST_REFUND)
    project.variables["GITHUB_STEP_SUMMARY"] = "summary.md"

    assert project.run(AGENT, "--junit=junit.xml") == 1

    assert marks(project.result) == {
        "careful": ("passed", {"Lookup fails": "passed", "Lost refund": "passed"}),
        "fragile": ("failed", {"Lookup fails": "passed", "Lost refund": "failed"}),
        "lookup": ("passed", {"Lookup fails": "passed"}),
        "wrong": ("inconclusive", {}),
    }
    assert "lookup: What did A-1002 cost?" in project.read("seen.txt")
    assert "1 of 4 cases failed: fragile." in project.said
    assert "wrong: The base run failed: it missed an expectation: the answer" in project.said
    assert re.search(r"^ +fragile +[\d.]+ +100 +!0 +Failed$", project.said, re.MULTILINE)
    assert "| fragile | ❌ Failed |" in project.read("summary.md")
    suites = ElementTree.fromstring(project.read("junit.xml"))
    assert {
        suite.get("name").rpartition(".")[2]: [
            suite.get(n) for n in ("tests", "failures", "errors")
        ]
        for suite in suites
    } == {
        "careful": ["2", "0", "0"],
        "fragile": ["2", "1", "0"],
        "lookup": ["1", "0", "0"],
        "wrong": ["1", "0", "1"],
    }
    bases = {run["case"]: run["id"] for run in project.result["base_runs"]}
    stored = [default_api.get(f"/runs/{run['id']}") for run in project.runs]
    assert [run["base_run"] for run in stored] == [bases[run["case"]] for run in stored]


@pytest.mark.both_modes
def test_chosen_cases_run_on_a_hosted_studio_and_pair_with_their_baseline(project, studio, api):
    with_cases(project, LOOKUP_FAILS, LOST_REFUND)
    project.settings = {"URL": studio.url, "API_KEY": api.key}

    assert project.run(AGENT, "--case=lookup") == 0
    assert "'Lost refund' is skipped" in project.said
    options = ("--baseline", project.result["id"], "--max-drop=0", "--only=Lookup fails")
    assert project.run(AGENT, "--case=lookup", "--case=careful", *options) == 0

    assert list(marks(project.result)) == ["careful", "lookup"]
    assert project.result["drop"]["points"] == 0


def setup_of(folder, environ, **scenario):
    targets = [{"name": "shop", "url": "http://shop.test"}]
    file = {"scenario": {"name": "S", "targets": targets, **scenario}}
    return Setup.of_text(yaml.safe_dump(file), folder, environ, Limits())


def test_a_case_fills_the_scenarios_task_and_its_secrets_are_not_stored(tmp_path):
    cases = [{"id": "a", "vars": {"ORDER": "${FIRST}", "API_KEY": "k3y-of-the-case-9917"}}]
    environ = {"FIRST": "A-1", "ORDER": "not this one"}

    setup = setup_of(tmp_path, environ, task="Refund ${ORDER} with ${API_KEY}.", cases=cases)

    variables = setup.run_variables("run", "a")
    assert variables["CHAOS_TASK"] == "Refund A-1 with k3y-of-the-case-9917."
    assert (variables["ORDER"], variables["CHAOS_CASE_ID"]) == ("A-1", "a")
    assert setup.scenario.for_case("a").task.startswith("Refund A-1 with [redacted")
    assert "k3y" not in setup.scenario.model_dump_json()


@pytest.mark.parametrize(
    "cases", ["own_task.csv", "no_task.csv", [{"id": "a", "vars": {"PASSWORD": "q7z", "N": "1"}}]]
)
def test_a_secret_that_is_too_short_to_mask_is_not_stored_either(tmp_path, cases):
    (tmp_path / "own_task.csv").write_text("id,task,PASSWORD,N\na,Pay,q7z,1")
    (tmp_path / "no_task.csv").write_text("id,PASSWORD,N\na,q7z,1")

    setup = setup_of(tmp_path, {}, task="Sign in with ${PASSWORD}.", cases=cases)

    assert setup.run_variables("run", "a")["PASSWORD"] == "q7z"
    assert setup.scenario.cases[0].vars == {"PASSWORD": "${PASSWORD}", "N": "1"}
    assert "q7z" not in setup.scenario.model_dump_json()


def test_a_file_of_cases_is_data_and_takes_no_variable(tmp_path):
    (tmp_path / "cases.csv").write_text("id,task,NOTE\na,Explain ${HOME},\nb,,${HOME}")

    setup = setup_of(tmp_path, {"HOME": "/home"}, task="Read ${NOTE:-it}", cases="cases.csv")

    assert [case.task for case in setup.cases.values()] == ["Explain ${HOME}", "Read ${HOME}"]


def test_a_mistake_in_a_file_of_cases_names_that_file_and_its_line(tmp_path):
    (tmp_path / "cases.csv").write_text("id,task\na,Pay\na,Look")

    with pytest.raises(ConfigError, match=r"cases\.csv, line 3: The id 'a' is on line 2 too"):
        setup_of(tmp_path, {}, cases="cases.csv")
