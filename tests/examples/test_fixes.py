"""Each framework's fix, applied to its example as it is given, turns a failing profile green."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.examples.test_examples import EXAMPLES, install
from tests.support.fixed_examples import FRAMEWORK_OF, apply_fix
from tests.support.logs import assessed, call, lost, once, run_log
from tests.support.processes import migrated
from tests.support.project import Project

FRAMEWORKS = ("openai_agents", "langchain", "pydantic_ai", "vercel_ai")


@pytest.fixture
def example(name, tmp_path, shop):
    folder = tmp_path / name
    shutil.copytree(EXAMPLES / name, folder, ignore=shutil.ignore_patterns(".venv", "node_modules"))
    if not shutil.which("curl"):
        pytest.skip("Install curl to run this test.")
    project = Project(folder, shop.url, {"HOME": migrated(tmp_path / "home")})
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    project.variables = {"SHOP_URL": shop.url, "OPENAI_API_KEY": "", "PATH": path, "COLUMNS": "999"}
    project.fragile = [str(word) for word in install(folder, "fragile")]
    return project


def mend(example, name, profile):
    """Apply the fix of a failed profile, and give its root cause once the profile passes."""
    assert profile["status"] == "failed", profile["name"]
    assert example.do("show", "--json", profile["runs"][0]["id"]) == 0
    cause = json.loads(example.said)["root_cause"]
    apply_fix(example.folder, name, cause["fix"])
    fixed = [*example.fragile[:-1], example.fragile[-1].replace("fragile", "fixed")]
    assert example.run(fixed, f"--only={profile['name']}") == 0, example.said
    return cause


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.verify] * (name != "pydantic_ai"))
        for name in (*FRAMEWORKS, "typescript")
    ],
)
def test_each_profile_of_an_example_passes_with_its_fix(example, name):
    assert example.run(example.fragile) == 1, example.said

    for profile in example.result["profiles"]:
        seen = mend(example, name, profile)["fix"]["frameworks"]

        assert set(seen) <= {FRAMEWORK_OF.get(name, name)}


@pytest.mark.verify
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_each_profile_that_a_search_prints_passes_with_its_fix(example, name):
    """The file keeps its `transient_gate`, so an apology is not enough where a retry would do."""
    options = ("--live-writes", "--no-prior", "--budget=20", "--json=search.json")
    with example.start("explore", *options, "--", *example.fragile) as search:
        said = search.communicate(timeout=900)[0]
    assert search.returncode == 1, said
    printed = said.partition("will test for them:\n\n")[2].partition("\n\n")[0]
    file = yaml.safe_load(example.read("chaos.yaml")) | yaml.safe_load(printed)
    (example.folder / "chaos.yaml").write_text(yaml.safe_dump(file))
    failures = json.loads(example.read("search.json"))["failures"]
    assert example.run(example.fragile) == 1, example.said

    for failure, profile in zip(failures, example.result["profiles"], strict=True):
        assert mend(example, name, profile)["advice"] == failure["recommendation"]


@pytest.mark.verify
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_each_profile_of_the_presets_that_fails_passes_with_its_fix(example, name):
    file = yaml.safe_load(example.read("chaos.yaml"))
    file["profiles"] = ["standard", "writes", "incidents"]
    (example.folder / "chaos.yaml").write_text(yaml.safe_dump(file))
    assert example.run(example.fragile) == 1, example.said

    for profile in example.result["profiles"]:
        if profile["status"] != "passed":
            mend(example, name, profile)


@pytest.mark.verify
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_fix_also_guards_function_tools_with_one_key_for_each_task(example, name):
    """Each script does three tasks with one agent. Its refund fails twice, never, and always."""
    pay = call("refund", id="A-1001")
    log = run_log([once(lost(pay)), pay], tools={"refund": ["id", "request_id"]})
    [code] = [one for one in assessed(log).root_cause.fix.all_code if one.framework == name]
    (example.folder / code.file).write_text(code.code)
    [script] = Path(__file__).with_name("function_tools").glob(f"{name}.*")
    shutil.copy(script, example.folder / f"agent{script.suffix}")
    command = [*example.fragile[:-1], f"agent{script.suffix}"]

    said = subprocess.check_output(command, cwd=example.folder, env=os.environ | example.variables)

    (retried, keys), (at_once, next_keys), (given_up, last_keys) = map(
        json.loads, said.splitlines()
    )
    assert retried == at_once == "Refunded 42.5 on order A-1001."
    assert "refund failed" in given_up
    assert [len(one) for one in (keys, next_keys, last_keys)] == [3, 1, 4]
    assert len({*keys, *next_keys, *last_keys}) == 3


@pytest.mark.verify
@pytest.mark.parametrize("name", ["openai_agents"])
@pytest.mark.parametrize("down_ms", [None, 300])
def test_the_fix_works_on_a_stdio_server_that_crashes(example, name, down_ms):
    agent = example.read("fragile.py").replace("MCPServerStreamableHttp", "MCPServerStdio")
    params = 'json.loads(open(os.environ["CHAOS_MCP_CONFIG"]).read())["mcpServers"]["shop"]'
    agent = agent.replace('{"url": os.environ["CHAOS_URL_SHOP"]}', params)
    (example.folder / "fragile.py").write_text(f"import json\n{agent}")
    file = yaml.safe_load(example.read("chaos.yaml"))
    file["scenario"]["targets"] = [{"name": "shop", "command": ["chaosstudio", "shop", "--stdio"]}]
    crash = {"tool": "get_order", "fault": {"type": "server_crash", "down_ms": down_ms}}
    crash["trigger"] = {"mode": "first_call_only"}
    file["profiles"] = [{"name": "Crash", "injections": [crash]}]
    file["agent"]["timeout_s"] = 90
    (example.folder / "chaos.yaml").write_text(yaml.safe_dump(file))
    assert example.run(example.fragile) == 1, example.said

    mend(example, name, example.result["profiles"][0])
