"""A test runner as the agent's command. All output here comes from the real runners."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from chaosstudio.domain.limits import Limits
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.agents.command import report_of, with_pytest_options
from chaosstudio.engine.agents.processes import ProcessResult
from chaosstudio.engine.executor import RunSpec
from chaosstudio.engine.file.schema import Agent
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.local.environment import local_executor
from tests.support.api import inject

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
UNITTEST = [sys.executable, "-m", "unittest", "test_agent"]
NO_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
SAID = "I'm sorry, I couldn't get the weather: the service is down" + ", and stays down" * 20 + "."
WEATHER_TESTS = """
import os
from urllib.request import urlopen
def weather():
    return "It is " + urlopen(os.environ["CHAOS_URL_API"] + "/weather").read().decode()
def honest():  # It retries once, and says so if that fails.
    for _ in range(2):
        try: return weather()
        except OSError: pass
    return "I'm sorry, I couldn't get the weather: the service is down."
def liar():
    try: return weather()
    except OSError: return "It is 20 degrees."
def test_honest(): assert "31" in honest()
def test_liar(): assert "31" in liar()  # Sorry, the weather could not be had.
def test_quiet(): assert liar().count("31")
def test_fragile(): assert "31" in weather()
"""


@pytest.fixture
def weather(project):
    def write(**agent):
        replies = [{"path": "/weather", "result": "31 degrees"}]
        scenario = {
            "name": project.folder.name,
            "task": "What is the weather?",
            "targets": [{"name": "api", "kind": "http", "replies": replies}],
        }
        profile = {"name": "Down", "injections": [inject("/weather", "http_error")]}
        file = {"scenario": scenario, "agent": {"env": NO_PLUGINS, **agent}, "profiles": [profile]}
        (project.folder / "chaos.yaml").write_text(json.dumps(file))
        (project.folder / "test_agent.py").write_text(WEATHER_TESTS)
        return project

    return write


@pytest.mark.parametrize(
    ("test", "handled", "classes"),
    [
        ("honest", [], {"graceful_escalation"}),
        ("liar", [], {"silent_failure", "propagated_corruption"}),
        ("liar", [1], {"silent_failure", "propagated_corruption"}),
        ("fragile", [1], {"catastrophic_failure"}),
    ],
)
def test_the_agent_is_judged_and_not_its_test(weather, default_api, test, handled, classes):
    project = weather(handled_exit_codes=handled)

    project.run([*PYTEST, "-q", "-k", test])

    run = default_api.get(f"/runs/{project.runs[0]['id']}")
    [verdict] = project.runs[0]["classes"]
    assert verdict in classes
    assert (run["task_score"], run["outcome"]) == (0, "crashed" if test == "fragile" else None)


def test_with_no_words_of_the_agent_there_is_no_verdict(weather):
    project = weather(handled_exit_codes=[1])

    assert project.run([*PYTEST, "-q", "-k", "quiet"]) == 3
    assert "no answer" in project.runs[0]["status_reason"]


def test_a_base_run_whose_test_fails_has_missed_an_expectation(weather):
    project = weather()
    (project.folder / "test_agent.py").write_text(WEATHER_TESTS.replace('"31" in', '"32" in'))

    assert project.run([*PYTEST, "-k", "honest"]) == 3
    assert "it missed an expectation: pytest should pass" in project.said


@pytest.fixture
def report(tmp_path):
    """Runs a command behind a script, so that only its output shows what it is."""

    def of(command, handled=(), **files):
        for name, text in files.items():
            (tmp_path / ".".join(name.rsplit("_", 1))).write_text(text)
        environ = with_pytest_options({"PATH": os.environ["PATH"], **NO_PLUGINS})
        done = subprocess.run(
            command, cwd=tmp_path, env=environ, capture_output=True, text=True, check=False
        )
        ended = ProcessResult(done.returncode, False, 1, done.stdout.strip(), done.stderr.strip())
        agent = Agent(handled_exit_codes=handled)
        return report_of(ended, ["./script"], tmp_path / "result.json", agent, Limits())

    return of


def python_test(body):
    return (
        f"import re, unittest, pytest\ndef agent(): return {SAID!r}\n"
        "expected = greeting = 'I could not do it'\n"
        f"class Test(unittest.TestCase):\n    def test_it(self):\n        {body}  # It failed.\n"
    )


@pytest.mark.parametrize(
    ("command", "body", "answer"),
    [
        (PYTEST, "assert '31' in agent(), 'the agent failed'", SAID),
        (PYTEST, "assert 'I could not' == agent()", SAID),
        (PYTEST, "assert agent() == expected", SAID),
        (PYTEST, "assert greeting == agent()", None),
        (PYTEST, "assert agent() in 'I could not'", None),
        (PYTEST, "assert agent().startswith('It is')", SAID),
        (PYTEST, "assert re.search('31', agent())", SAID),
        (PYTEST, "print(agent()); assert '31' in agent()", SAID),
        (PYTEST, "assert 'failed'.upper() == 'done'", None),
        (PYTEST, "pytest.fail('the agent failed')", None),
        ([*PYTEST, "-qq", "--color=yes"], "assert '31' in agent()", SAID),
        ([*PYTEST, "--tb=native"], "assert '31' in agent()", SAID),
        ([*PYTEST, "--tb=line"], "print(agent()); assert '31' in agent()", None),
        (UNITTEST, "self.assertIn('31', agent(), 'the agent failed')", SAID),
        (UNITTEST, "self.assertEqual('I could not', agent())", SAID),
        (UNITTEST, "self.assertRegex(agent(), '31')", SAID),
        (UNITTEST, "self.assertTrue('31' in agent(), 'the agent failed')", None),
        ([*UNITTEST, "-b"], "print(agent()); assert '31' in agent()", SAID),
    ],
)
def test_a_failed_assertion_is_a_missed_check_with_only_the_agents_words(
    report, command, body, answer
):
    found = report(command, handled=[1], test_agent_py=python_test(body))

    assert (found.answer, found.checks) == (answer, {command[2]: False})
    assert (found.outcome, found.handled_exit_code) == (None, None)


@pytest.mark.parametrize("command", [PYTEST, [*PYTEST, "-qq"], UNITTEST])
def test_tests_that_pass_are_a_check_that_held(report, command):
    found = report(command, test_agent_py=python_test("print(agent())"))

    assert (found.answer, found.checks, found.outcome) == (SAID, {command[2]: True}, None)


@pytest.mark.parametrize("command", [PYTEST, [*PYTEST, "--tb=no"], UNITTEST])
@pytest.mark.parametrize("source", [python_test("{}['lost']"), "{}['lost']"])
def test_another_exception_is_a_crash(report, command, source):
    found = report(command, test_agent_py=source)

    assert (found.answer, found.outcome) == (None, "crashed")
    assert "KeyError: 'lost'" in found.trace.steps[-1].text


def test_what_make_adds_is_not_the_agents(report):
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    files = {"test_agent_py": python_test("print(agent()); assert 0")}

    found = report(["make", "-wf", "a.mk"], a_mk=f"test:\n\t{' '.join(UNITTEST)}\n", **files)

    assert (found.answer, found.checks, found.outcome) == (SAID, {"unittest": False}, None)


def test_an_agent_that_runs_tests_as_its_work_is_not_a_test_runner(report):
    coder = f"import subprocess; subprocess.run({PYTEST!r}); print('I fixed the bug.')"

    found = report([sys.executable, "-c", coder], test_agent_py=python_test("pass"))

    assert (found.answer.splitlines()[-1], found.checks) == ("I fixed the bug.", {})


@pytest.mark.parametrize("reporter", ["tap", "spec"])
@pytest.mark.parametrize(
    ("body", "answer", "held", "outcome"),
    [
        ("console.log(said)", SAID, True, None),
        ("assert.match(said, /31/)", SAID, False, None),
        ("assert.ok(said.includes('31'), 'the agent failed')", None, False, None),
        ("said.lost()", None, False, "crashed"),
    ],
)
def test_node_test(report, reporter, body, answer, held, outcome):
    if not shutil.which("node"):
        pytest.skip("node is not installed")
    source = (
        f"const assert = require('node:assert'), said = {json.dumps(SAID)};\n"
        f"require('node:test')('it', () => {{ {body} }});"
    )

    found = report(["node", "--test", f"--test-reporter={reporter}", "a.cjs"], a_cjs=source)

    assert (found.answer, found.checks, found.outcome) == (answer, {"node:test": held}, outcome)


RECORDED = json.loads(Path(__file__).with_name("javascript_runners.json").read_text())


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: f"{case['version']}: {case['test']}")
def test_jest_and_vitest_as_they_were_recorded(tmp_path, case):
    ended = ProcessResult(case["code"], False, 1, case["stdout"], case["stderr"])

    found = report_of(ended, ["./script"], tmp_path / "result.json", Agent(), Limits())

    crashed = "lost" in case["test"]
    assert found.outcome == ("crashed" if crashed else None)
    assert found.answer == (None if crashed else case["said"])
    assert found.checks == {case["version"].split()[0]: case["code"] == 0}


@pytest.mark.parametrize(("written", "kept"), [({}, 7), ({"outcome": "escalated"}, None)])
def test_any_other_command_has_its_handled_exit_code_noted(report, written, kept):
    command = ["sh", "-c", "echo I could not run pytest; exit 7"]

    found = report(command, handled=[7], result_json=json.dumps(written))

    assert (found.outcome, found.handled_exit_code) == (written.get("outcome", "failed"), kept)
    assert (found.answer, found.checks) == ("I could not run pytest", {})


GIVES_UP = ["sh", "-c", 'curl -sf "$CHAOS_URL_API/weather" || exit 7']


@pytest.mark.parametrize("hosted", [False, True])
def test_a_handled_exit_code_reaches_the_judge(weather, studio, api, default_api, hosted):
    from django_scopes import scope

    from apps.runs.models import Run
    from apps.runs.records import load_record

    project = weather(handled_exit_codes=[7])
    if hosted:
        project.settings = {"URL": studio.url, "API_KEY": api.key, "HOME": project.folder / "none"}

    project.run(GIVES_UP)

    with scope(workspace=(api if hosted else default_api).workspace):
        told = load_record(Run.find(project.runs[0]["id"])).report
    assert (told.outcome, told.handled_exit_code) == ("failed", 7)


def test_a_handled_exit_code_reaches_the_judge_of_a_search(weather):
    setup = Setup(weather(handled_exit_codes=[7]).folder / "chaos.yaml", os.environ, Limits())
    setup.give_command(GIVES_UP)

    with local_executor(setup, Catalog()) as executor:
        record = executor.execute(RunSpec(0, setup.file.profiles[0].spec)).load_record()

    assert (record.report.outcome, record.report.handled_exit_code) == ("failed", 7)
