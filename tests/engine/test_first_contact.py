"""`init`, `run` and `explore` on an agent that has no experiment file."""

import json
import os
import pty
import subprocess
import sys

import pytest
import trustme
import yaml
from starlette.responses import JSONResponse

from chaosstudio.cli.errors import BAD_USAGE, FAILED, NO_VERDICT
from chaosstudio.engine.first_contact.targets import guessed_models
from tests.support.fixed_hosts import host, https_origin
from tests.support.processes import COMMAND, environment
from tests.support.project import STDIO_SHOP, agent
from tests.support.refund_policies import DONE, LOOK_UP, careless

AGENT = """
import json, os, sys, urllib.request

def fetch(url, body=None):
    data = body and json.dumps(body).encode()
    return json.load(urllib.request.urlopen(url, data))

def get_order(order_id):
    if "SHOP" in os.environ:
        return fetch(f"{os.environ['SHOP']}/orders/{order_id}")
    return {"id": order_id, "total": 42.5, "refunds": 0}

def refund(order_id, amount):
    print("refund", file=open("refunds", "a"))
    return {"refund_id": "R-107", "amount": amount}

if "MAY_GET_MORE" not in os.environ:
    assert not {"CHAOS_TASK", "OPENAI_API_KEY"} & os.environ.keys()
if "BYSTANDER" in os.environ:
    reply = urllib.request.urlopen(os.environ["BYSTANDER"])
    seen = reply.fp.raw._sock.getpeercert()
    print(seen["issuer"], file=open("issuers", "a"))
url = os.environ.get("OWN_MODEL_URL") or os.environ["OPENAI_BASE_URL"]
tools = [{"type": "function", "function": {"name": name}} for name in ("get_order", "refund")]
messages = [{"role": "user", "content": "Refund order A-1001, for ${0} more."}]
while True:
    asked = {"model": "m-1", "messages": messages, "tools": tools}
    messages.append(said := fetch(f"{url}/chat/completions", asked)["choices"][0]["message"])
    if not said.get("tool_calls"):
        sys.exit(print(said["content"]))
    for call in said["tool_calls"]:
        result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
"""
COMMAND_OF_AGENT = [sys.executable, "agent.py"]


@pytest.fixture
def project(project, llm):
    (project.folder / "agent.py").write_text(AGENT)
    project.variables["OPENAI_BASE_URL"] = f"{llm.origin}/v1"
    return project


@pytest.fixture
def authority(project):
    (authority := trustme.CA()).cert_pem.write_to_path(project.folder / "ca.pem")
    project.variables["SSL_CERT_FILE"] = "ca.pem"
    return authority


def only_looks(uses):
    return DONE if uses else [LOOK_UP]


def targets_in(project):
    return yaml.safe_load(project.read("chaos.yaml"))["scenario"]["targets"]


def test_each_variable_that_is_set_leads_to_its_own_address_and_any_other_is_intercepted():
    environ = {
        "OPENAI_API_BASE": "https://old.test/v1",
        "ANTHROPIC_BASE_URL": "https://gateway.test",
        "AZURE_OPENAI_ENDPOINT": "not a URL",
    }

    found = guessed_models(environ, {"OPENAI_BASE_URL": "https://other.test/v1"}, ["gemini"])

    assert [(t["name"], t["url"], t.get("url_env")) for t in found if "url" in t] == [
        ("openai", "https://other.test/v1", None),
        ("openai_2", "https://old.test/v1", "OPENAI_API_BASE"),
        ("openai_3", "https://api.openai.com/v1", None),
        ("anthropic", "https://gateway.test", "ANTHROPIC_BASE_URL"),
        ("gemini_2", "https://generativelanguage.googleapis.com", None),
    ]


def test_init_stops_after_one_run_that_wrote_and_with_consent_writes_what_it_saw(project, llm):
    assert project.do("init", "--", *COMMAND_OF_AGENT) == BAD_USAGE

    assert "refund may write to something real" in project.said
    assert "--live-writes" in project.said
    assert (project.read("refunds"), (project.folder / "chaos.yaml").exists()) == (
        "refund\n",
        False,
    )

    assert project.do("init", "--live-writes", "--", *COMMAND_OF_AGENT) == 0, project.said

    assert targets_in(project) == [
        {
            "name": "openai",
            "kind": "openai",
            "url": f"{llm.origin}/v1",
            "url_env": "OPENAI_BASE_URL",
            "replay": "until_fault",
        },
        {"name": "openai_tools", "kind": "functions", "model": "openai"},
    ]
    assert "Refund order A-1001, for $${0} more." in project.read("chaos.yaml")
    assert "# refund: {effect: write}" in project.read("chaos.yaml")


def test_an_sdk_that_will_not_start_without_a_key_gets_a_placeholder(project, llm):
    llm.policy, project.variables["MAY_GET_MORE"] = only_looks, "1"
    script = f'test "$OPENAI_API_KEY" || {{ echo No key; exit 1; }}; exec {sys.executable} agent.py'

    assert project.do("init", "--", "sh", "-c", script) == 0, project.said

    assert targets_in(project)[0] == {
        "name": "openai",
        "kind": "openai",
        "url": f"{llm.origin}/v1",
        "replay": "until_fault",
    }


def test_a_tools_own_host_is_found_and_broken_and_a_bystander_is_never_decrypted(
    project, llm, authority
):
    llm.policy = only_looks
    with host(authority) as shop, host(authority) as bystander:
        project.variables |= {"SHOP": shop.origin, "BYSTANDER": bystander.origin}

        code = project.run(COMMAND_OF_AGENT, "--only=Authentication failure on the first call")

    assert code == FAILED, project.said
    assert "GET /orders/{id}: at the address that the agent's code calls" in project.said
    assert f"{bystander.origin}: not seen to serve a tool" in project.said
    assert "refund: offered, but not called" in project.said
    assert "The agent crashed" in project.said
    assert all("trustme" in issuer for issuer in project.read("issuers").splitlines())


def test_a_model_at_an_address_in_the_agents_code_is_recognised(project, llm, authority):
    llm.policy = only_looks
    with https_origin(llm, authority) as origin:
        project.variables["OWN_MODEL_URL"] = f"{origin}/v1"

        assert project.do("init", "--", *COMMAND_OF_AGENT) == 0, project.said

    assert targets_in(project) == [
        {
            "name": "api",
            "kind": "openai",
            "url": f"{origin}/v1",
            "intercept": True,
            "replay": "until_fault",
        },
        {"name": "api_tools", "kind": "functions", "model": "api"},
    ]


def test_an_mcp_server_at_an_address_in_the_agents_code_is_recognised(project, shop):
    (project.folder / "own").write_text(json.dumps({"mcpServers": {"shop": {"url": shop.url}}}))
    command = ["env", "CHAOS_MCP_CONFIG=own", *agent("careful")]

    assert project.do("init", "--live-writes", "--", *command) == 0, project.said

    assert targets_in(project) == [
        {"name": "api", "kind": "mcp", "url": shop.url, "intercept": True}
    ]


def test_a_server_that_the_agent_never_uses_is_named_and_left_out(project, llm):
    program, *arguments = STDIO_SHOP["command"]
    servers = {"mcpServers": {"team-shop": {"command": program, "args": arguments}}}
    (project.folder / ".mcp.json").write_text(json.dumps(servers))

    # The server has a refund too, which must not hide the agent's own.
    assert project.do("init", "--", *COMMAND_OF_AGENT) == BAD_USAGE

    assert "team-shop: in the MCP file, but the agent did not connect" in project.said
    assert "refund may write" in project.said


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (lambda uses: "Hello.", "There is nothing to break. The model called no tool."),
        (
            lambda uses: JSONResponse({}, 401),
            "The watched run failed: the agent exited with code 1",
        ),
    ],
)
def test_with_nothing_to_break_there_is_no_verdict(project, llm, policy, words):
    llm.policy = policy

    assert project.do("run", "--", *COMMAND_OF_AGENT) == NO_VERDICT
    assert words in project.said


def test_explore_needs_no_file_and_asks_at_a_terminal(project, llm):
    llm.policy = careless
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")

    with subprocess.Popen(
        [*COMMAND, "explore", "--budget=8", "--json=result.json", "--", *COMMAND_OF_AGENT],
        cwd=project.folder,
        env=environment(project.settings) | project.variables,
        stdin=theirs,
        stdout=theirs,
    ) as process:
        assert process.wait(120) == FAILED

    assert b"Is it test data?" in os.read(ours, 1 << 16)
    assert project.result["failures"]
    os.close(ours), os.close(theirs)


def test_a_profile_that_names_a_function_with_no_target_for_it_stops_with_the_remedy(
    project, llm, wire
):
    targets = [
        {"name": "llm", "kind": "openai", "url": f"{llm.origin}/v1"},
        {"name": "crm", "kind": "http", "url": wire.origin},
    ]
    profile = {"name": "Down", "injections": [{"tool": "*_order", "fault": {"type": "timeout"}}]}
    file = {"scenario": {"name": "Refund", "targets": targets}, "profiles": [profile]}
    (project.folder / "chaos.yaml").write_text(json.dumps(file))
    project.variables["MAY_GET_MORE"] = "1"

    assert project.do("run", "--", *COMMAND_OF_AGENT) == NO_VERDICT

    assert "aims at 'crm', which got no call in the base run" in project.said
    assert "{name: functions, kind: functions, model: llm}" in project.said
