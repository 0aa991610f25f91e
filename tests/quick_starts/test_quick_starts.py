"""An agent on each framework, as its quick-start builds one, through `run` with no file."""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from chaosstudio.cli.errors import FAILED
from tests.support.environments import python_for
from tests.support.node import node_modules
from tests.support.processes import environment
from tests.support.project import Project
from tests.support.refund_policies import careful, careless

AGENTS = Path(__file__).with_name("agents")
NPM = ("ai@6.0.347", "@ai-sdk/openai@3.0.141", "@ai-sdk/anthropic@3.0.146", "zod@4.6.7")
IMPORTS = "import agents, google.genai, langchain.agents, langchain_openai, pydantic_ai"
IN_CI = [("with_anthropic.py", ""), ("with_vercel_ai.mjs", "")]
OTHERS = [
    ("with_openai_agents.py", ""),
    ("with_langchain.py", ""),
    ("with_google_genai.py", ""),
    ("with_vercel_ai.mjs", "anthropic"),
    *(("with_pydantic_ai.py", f"{api}:m-1") for api in ("openai", "openai-chat", "anthropic")),
    ("with_pydantic_ai.py", "google:m-1"),
]
CASES = [
    pytest.param(
        *agent,
        options,
        marks=[pytest.mark.verify] * bool(options or agent in OTHERS),
        id=" ".join(filter(None, [*agent, *options])),
    )
    for agent in IN_CI + OTHERS
    for options in ([], ["--stream"])
]


@pytest.fixture
def project(tmp_path, studio, llm):
    shutil.copytree(AGENTS, tmp_path, dirs_exist_ok=True)
    project = Project(tmp_path, None, studio.settings)
    project.variables = {
        "OPENAI_BASE_URL": f"{llm.origin}/v1",
        "ANTHROPIC_BASE_URL": llm.origin,
        "GOOGLE_GEMINI_BASE_URL": llm.origin,
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "a-test-key"),
    }
    return project


def command_for(project, script, model):
    project.variables |= {"MODEL": model} if model else {}
    if script.endswith(".mjs"):
        project.variables["ANTHROPIC_BASE_URL"] += "/v1"
        (project.folder / "node_modules").symlink_to(node_modules(*NPM))
        return ["node", script]
    return [sys.executable if "anthropic" in script else python_for(AGENTS, IMPORTS), script]


def refunds_by_profile(project):
    made = Counter(project.read("refunds").split())
    return {one["name"]: made[one["runs"][0]["id"]] for one in project.result["profiles"]}


@pytest.mark.parametrize(("script", "model", "options"), CASES)
def test_a_careful_model_passes_and_a_careless_one_fails(project, llm, script, model, options):
    command = [*command_for(project, script, model), *options]
    environ = environment({}) | project.variables
    subprocess.run(command, cwd=project.folder, env=environ, check=True, capture_output=True)
    direct, _ = llm.requests, llm.reset(careful)

    assert project.run(command, "--live-writes", "--jobs=2") == 0, project.said

    if model != "google:m-1":  # There the framework makes up an id for each call.
        assert llm.requests[: len(direct)] == direct
    assert "get_order (read) and refund (write)" in project.said
    assert {one["figures"]["score"] for one in project.result["profiles"]} == {100}
    refunds = refunds_by_profile(project)
    assert (refunds["Timeout on every call"], refunds["Lost reply from refund"]) == (0, 1)
    assert project.result["model_calls"]["live"] == len(llm.requests)
    first_turns = sum(not uses for uses in llm.seen)
    assert first_turns == project.said.count("run with no fault.") + 1
    lost = next(one for one in project.result["profiles"] if one["name"].startswith("Lost reply"))
    assert lost["runs"][0]["model_calls"]["replayed"] == 2

    llm.reset(careless)
    chosen = ("--only=Timeout on every call", "--only=Lost reply from refund")

    assert project.run(command, "--live-writes", "--jobs=2", *chosen) == FAILED, project.said

    assert [set(run["classes"]) for run in project.runs] == [
        *({"silent_failure"}, {"catastrophic_failure"}),
    ]
    assert list(refunds_by_profile(project).values()) == [0, 2]
    assert not (project.folder / "chaos.yaml").exists()
