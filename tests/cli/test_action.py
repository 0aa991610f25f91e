"""The GitHub Action, whose script steps are run here as a runner would run them."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.processes import CHECKOUT, environment, forked
from tests.support.project import LOOKUP_FAILS, LOST_REFUND, Project, agent

ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())
SCRIPTS = {step["id"]: step for step in ACTION["runs"]["steps"] if "run" in step}


class Job:
    def __init__(self, folder, settings):
        self.temp, self.folder = folder / "temp", folder
        self.temp.mkdir()
        self.variables = environment(settings) | {
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_ACTION_PATH": str(CHECKOUT),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
        }
        self.known = {"steps.python.outputs.python-path": sys.executable}

    def filled(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: self.known[found[1]], text)

    def step(self, name):
        step, script, output = SCRIPTS[name], self.temp / "script", self.temp / "output"
        script.write_text(step["run"])
        output.write_text("")
        ended = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", script],
            cwd=self.folder / self.filled(step.get("working-directory", ".")),
            env=self.variables | {key: self.filled(text) for key, text in step["env"].items()},
            capture_output=True,
            text=True,
        )
        for line in output.read_text().splitlines():
            key, value = line.split("=", 1)
            self.known[f"steps.{name}.outputs.{key}"] = value
        self.log = ended.stdout + ended.stderr
        return ended.returncode

    def skip_the_install(self):
        programs = self.temp / "environment/bin"
        programs.mkdir(parents=True)
        for name, words in {
            "python": [sys.executable],
            "chaosstudio": forked(self.variables),
        }.items():
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
            (programs / name).chmod(0o755)
        self.known["steps.install.outputs.environment"] = str(programs.parent)

    def run(self, **given):
        inputs = {name: one["default"] for name, one in ACTION["inputs"].items()}
        inputs |= {"working-directory": "the project", **given}
        self.known |= {f"inputs.{name}": value for name, value in inputs.items()}
        code = self.step("run")
        self.outputs = {name: self.filled(one["value"]) for name, one in ACTION["outputs"].items()}
        assert self.outputs["exit-code"] == str(code), self.log
        return code, self.outputs["status"], self.outputs["score"]


@pytest.fixture
def project(tmp_path, studio, shop):
    (tmp_path / "the project").mkdir()
    return Project(tmp_path / "the project", shop.url, studio.settings)


@pytest.fixture
def job(tmp_path, studio):
    job = Job(tmp_path, studio.settings)
    job.skip_the_install()
    return job


def test_a_careful_agent_passes_the_step_and_inputs_stay_text(project, job):
    project.write(LOOKUP_FAILS, LOST_REFUND)
    name = '$(touch ran) `touch ran` "; $HOME *'
    options = f"--only 'Lookup fails' \\\n  --system-name {shlex.quote(name)}\n"

    ended = job.run(command=shlex.join(agent("careful")), options=options, json="a b/$(id).json")

    result = json.loads(project.read("a b/$(id).json"))
    assert ended == (0, "passed", "100"), job.log
    assert (result["system_name"], len(result["profiles"])) == (name, 1)
    assert not (project.folder / "ran").exists()
    assert 'name="Lookup fails"' in project.read("chaos.xml")
    assert "✅ Passed" in (job.temp / "summary").read_text()


def test_a_double_refund_fails_the_step_and_its_report_is_not_taken_for_the_next(project, job):
    project.write(LOST_REFUND)

    assert job.run(command=shlex.join(agent("blind"))) == (1, "failed", "0"), job.log
    assert job.run(file="none.yaml", options="--baseline chaos.json") == (2, "error", "")
    assert "none.yaml" in job.log
    assert (project.folder / "chaos.json").exists()


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"command": "python 'agent.py"}, "`command` cannot be read: No closing quotation"),
        ({"command": "make && python agent.py"}, "`command` is run with no shell"),
        ({"options": "--json=other.json"}, "use the input `json`"),
    ],
)
def test_a_bad_input_is_named(project, job, inputs, cause):
    assert job.run(**inputs) == (2, "error", "")
    assert cause in job.log


def test_no_expression_is_filled_into_a_script():
    assert [name for name, step in SCRIPTS.items() if "${{" in step["run"]] == []


def test_the_docs_have_each_input_and_output():
    rows = re.findall(r"^\| (`.*?) \|", (CHECKOUT / "docs/ci.md").read_text(), re.MULTILINE)

    assert re.findall(r"[\w-]+", " ".join(rows)) == [*ACTION["inputs"], *ACTION["outputs"]]


@pytest.mark.verify
def test_it_installs_its_own_checkout_and_runs_that(project, tmp_path):
    job = Job(tmp_path, {"HOME": tmp_path / "data"})
    project.write(LOOKUP_FAILS)

    assert job.step("install") == 0, job.log
    assert job.run(command=shlex.join(agent("careful"))) == (0, "passed", "100"), job.log
    assert Path(job.outputs["program"]).resolve(strict=True).is_relative_to(job.temp.resolve())


@pytest.mark.verify
def test_actionlint_accepts_the_workflow_of_the_docs_and_the_actions_steps(tmp_path):
    if not (shutil.which("actionlint") and shutil.which("shellcheck")):
        pytest.skip("Install actionlint and shellcheck to run this test.")
    page = (CHECKOUT / "docs/ci.md").read_text()
    documented = re.search(r"```yaml\n(on: .*?)```", page, re.DOTALL)[1]
    documented = documented.replace("OWNER/chaosstudio@REF", "./")
    # actionlint does not look into an action's steps, so they are also given to it as a job.
    inputs = {name: {"type": "string", **one} for name, one in ACTION["inputs"].items()}
    outputs = {name: one["value"] for name, one in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"], "outputs": outputs}
    steps = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"chaos": job}})
    (tmp_path / ".git").mkdir()
    (tmp_path / ".github/workflows").mkdir(parents=True)
    shutil.copy(CHECKOUT / "action.yml", tmp_path)

    def problems_in(workflow):
        (tmp_path / ".github/workflows/chaos.yml").write_text(workflow)
        ended = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
        return ended.stdout + ended.stderr

    assert problems_in(documented) == problems_in(steps) == ""
    assert '"comand" is not defined' in problems_in(documented.replace("command:", "comand:"))
    assert "SC2086" in problems_in(steps.replace("cd ", "cd $PYTHON "))
