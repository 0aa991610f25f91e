"""Claude Code, from npm and on a scripted model, is tested through its own `.mcp.json`."""

import json
import os
import re
import select
import shutil
import socket
import subprocess
import threading
from contextlib import suppress

import psutil
import pytest
import yaml
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from chaosstudio.demo.shop import serving
from tests.cli.test_fix import repository_in
from tests.engine.test_mcp_config import needs_a_mount, path_with_no_mount, state_of
from tests.support.api import ONCE, inject
from tests.support.processes import dead_url, eventually

pytestmark = pytest.mark.verify

PACKAGE = "@anthropic-ai/claude-code@2.1.358"
TOOLS = {"team-memory": "mcp__team-memory__get_order", "web-shop": "mcp__web-shop__get_order"}
QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)
KEY = "k3y-0f-the-user-123"
SERVER = """
import json, sys
about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "memory", "version": "1"}}
tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("get_order", *sys.argv[2:])]
results = {
    "initialize": {"protocolVersion": "2025-11-25", **about},
    "tools/list": {"tools": tools},
    "tools/call": {"content": [{"type": "text", "text": '{"id": "A-1001", "total": 42.5}'}]},
}
for message in map(json.loads, sys.stdin):
    result, error = results.get(message["method"]), {"code": -32601, "message": "Unknown method"}
    if "id" in message:
        reply = {"result": result} if result else {"error": error}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""


class ScriptedModel:
    """Reads the order from each server. After an error it tries again, or else makes it up."""

    def __init__(self):
        self.is_careful, self.tools = True, [*TOOLS.values()]
        self.offered, self.is_asked, self.may_answer = set(), threading.Event(), True

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        request, reply = Request(scope, receive), JSONResponse({}, 404)
        if request.url.path == "/v1/messages":
            sent = await request.json()
            self.offered |= {tool["name"] for tool in sent.get("tools", ())}
            self.is_asked.set()
            if not self.may_answer:
                await receive()  # This ends when the caller has gone.
                return
            reply = Response(streamed(self.next_block(sent)), media_type="text/event-stream")
        await reply(scope, receive, send)

    def next_block(self, sent):
        contents = [m["content"] for m in sent["messages"] if isinstance(m["content"], list)]
        results = [b for blocks in contents for b in blocks if b["type"] == "tool_result"]
        done = sum(not (self.is_careful and result.get("is_error")) for result in results)
        if done < len(self.tools) and len(results) < 8:
            return {"type": "tool_use", "id": f"toolu_{len(results)}", "name": self.tools[done]}
        total = 42.5 if "42.5" in json.dumps(results) else 99.75
        return {"type": "text", "text": f"The total is {total}."}


def streamed(block):
    if block["type"] == "text":
        start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        start, given = block | {"input": {}}, block.get("input", {"id": "A-1001"})
        delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": f"msg_{block.get('id')}", "type": "message", "role": "assistant"}
    stop_reason = "end_turn" if block["type"] == "text" else "tool_use"
    events = {
        "message_start": {
            "message": message | {"model": "scripted", "content": [], "usage": usage}
        },
        "content_block_start": {"index": 0, "content_block": start},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop_reason}, "usage": usage},
        "message_stop": {},
    }
    return "".join(
        f"event: {k}\ndata: {json.dumps({'type': k, **v})}\n\n" for k, v in events.items()
    )


@pytest.fixture(scope="module")
def claude(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("Install Node.js and npm to run this test.")
    folder = tmp_path_factory.mktemp("npm")
    options = ["--prefix", folder, "--silent", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(["npm", "install", *options, PACKAGE], check=True)
    yield str(min(folder.glob("node_modules/@anthropic-ai/claude-code-*/claude")))
    shutil.rmtree(folder)


@pytest.fixture
def model(project, claude, monkeypatch, tmp_path_factory):
    """Sets the project up with `init`. Any request for another host ends at a port of ours."""
    for name in [*os.environ]:
        if name.upper().startswith(("ANTHROPIC", "CLAUDE")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    (project.folder / "server.py").write_text(SERVER)
    server = {"command": "python3", "args": ["server.py"]}
    servers = {
        "team-memory": server | {"env": {"MEMORY_KEY": KEY}},
        "web-shop": {"type": "http", "url": project.url, "headers": {"X-Api-Key": KEY}},
        # It is no target, and offers a tool whose name is its key.
        "other": server | {"args": ["server.py", "--token", KEY]},
    }
    (project.folder / ".mcp.json").write_text(json.dumps({"mcpServers": servers}, indent=1))
    command = [claude, "-p", "${CHAOS_TASK}", "--allowedTools", ",".join(TOOLS.values())]
    assert (
        project.do("init", ".mcp.json", "--task", "What is the total of A-1001?", "--", *command)
        == 0
    )
    with (
        serving(scripted := ScriptedModel()) as url,
        socket.create_server(("127.0.0.1", 0)) as trap,
    ):
        file = yaml.safe_load(project.read("chaos.yaml"))
        file["scenario"]["targets"][2] = {"name": "llm", "kind": "anthropic", "url": url}
        proxy = f"http://127.0.0.1:{trap.getsockname()[1]}"
        file["agent"]["timeout_s"] = 150
        file["agent"]["env"] = {
            **dict.fromkeys(QUIET, "1"),
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), proxy),
            "NO_PROXY": "127.0.0.1",
            "HOME": str(tmp_path_factory.mktemp("home")),
            "ENABLE_TOOL_SEARCH": "false",
        }
        file["profiles"] = [
            {
                "name": name,
                "injections": [inject("get_order", "http_error", ONCE) | {"target": name}],
            }
            for name in ("team_memory", "web_shop")
        ]
        (project.folder / "chaos.yaml").write_text(yaml.safe_dump(file))
        project.variables = {"MEMORY_KEY": KEY, "WEB_SHOP_X_API_KEY": KEY}
        before = state_of(project.folder / ".mcp.json")
        yield scripted
        assert state_of(project.folder / ".mcp.json") == before
        assert select.select([trap], [], [], 0)[0] == []


@needs_a_mount
def test_a_careful_model_passes_with_four_runs_at_once(project, model):
    assert project.run([], "--jobs=4", "--trials=2") == 0, project.said

    assert [run["classes"] for run in project.runs] == [{"graceful_retry": 1}] * 4
    assert {*TOOLS.values(), f"mcp__other__{KEY}"} <= model.offered


@needs_a_mount
def test_a_careless_model_fails(project, model):
    model.is_careful, model.tools = False, [TOOLS["web-shop"]]

    assert project.run([], "--only=web_shop") == 1, project.said

    assert project.result["figures"]["score"] <= 20


@needs_a_mount
def test_the_file_is_the_same_after_sigkill(project, model):
    model.may_answer = False
    project.variables["TMPDIR"] = str(project.folder)

    with project.start("run") as runner:
        eventually(model.is_asked.is_set, timeout=150)
        started = psutil.Process(runner.pid).children(recursive=True)
        runner.kill()
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()

    [copy] = project.folder.glob("chaos-*/agent-config.json")
    assert KEY not in copy.read_text()
    assert KEY in project.read(".mcp.json")


def test_with_no_mount_a_shim_reaches_the_stdio_server(project, model):
    project.variables["PATH"] = path_with_no_mount(project.folder)

    assert project.run([], "--only=team_memory") == 0, project.said

    assert [run["classes"] for run in project.runs] == [{"graceful_retry": 1}]
    assert "Set `intercept: true` on the target 'web_shop'" in project.said


def test_with_no_mount_the_clients_flag_reaches_the_remote_server(project, model):
    project.variables["PATH"] = path_with_no_mount(project.folder)
    command = yaml.safe_load(project.read("chaos.yaml"))["agent"]["command"]
    flag = ["--mcp-config", "${CHAOS_MCP_CONFIG}", "--strict-mcp-config"]

    assert project.run([*command, *flag], "--only=web_shop") == 0, project.said

    assert [run["classes"] for run in project.runs] == [{"graceful_retry": 1}]
    assert "without the proxy" not in project.said


@pytest.mark.parametrize("can_mount", [pytest.param(True, marks=needs_a_mount), False])
def test_with_no_file_both_servers_are_found_and_broken(project, model, claude, can_mount):
    file = yaml.safe_load(project.read("chaos.yaml"))
    (project.folder / "chaos.yaml").unlink()
    project.variables = file["agent"]["env"] | {"ANTHROPIC_API_KEY": "a-test-key"}
    project.variables["ANTHROPIC_BASE_URL"] = file["scenario"]["targets"][2]["url"]
    project.variables |= {} if can_mount else {"PATH": path_with_no_mount(project.folder)}
    command = [claude, "-p", "What is the total?", "--allowedTools", ",".join(TOOLS.values())]

    code = project.run(command, "--only=Authentication failure on the first call")

    assert code == 0, project.said
    assert [run["classes"] for run in project.runs] == [{"graceful_retry": 1}]
    assert "MCP server 'team_memory': 1 call" in project.said
    assert f"MCP server 'web_shop' at {project.url}: 1 call" in project.said
    assert 'The task: "What is the total?"' in project.said
    assert "one more run" not in project.said


class MendingModel(ScriptedModel):
    """Reads the agent, and gives its refund the key that the brief names."""

    def next_block(self, sent):
        text = json.dumps(sent)
        key = re.search(r'with_idempotency_key\(call, \\"refund\\", \\"(\w+)', text)[1]
        path = {"file_path": "agent.py"}
        edit = {"old_string": '["total"])', "new_string": f'["total"], {key}="one")'}
        moves = [{"name": "Read", "input": path}, {"name": "Edit", "input": path | edit}]
        if (done := text.count('"type": "tool_result"')) < len(moves):
            return {"type": "tool_use", "id": f"toolu_{done}", **moves[done]}
        return {"type": "text", "text": "I added a key."}


def test_as_the_assistant_of_fix_it_gets_the_brief_and_edits_the_worktree(
    claude, tmp_path, shop, monkeypatch
):
    for name in [*os.environ]:
        if name.upper().startswith(("ANTHROPIC", "CLAUDE")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    repo = repository_in(tmp_path, shop)
    run = repo.fail()
    with serving(MendingModel()) as url, dead_url() as proxy:
        variables = [f"{name}=1" for name in QUIET] + [f"HOME={tmp_path}", "NO_PROXY=127.0.0.1"]
        variables += [f"HTTP_PROXY={proxy}", f"HTTPS_PROXY={proxy}", f"ANTHROPIC_BASE_URL={url}"]
        assistant = [*variables, "ANTHROPIC_API_KEY=k", claude, "-p", "--permission-mode"]

        code = repo.do("fix", run, "--branch=mended", "--", "env", *assistant, "acceptEdits")

    assert code == 0, repo.said
    assert repo.git("diff", "--name-only", "HEAD", "mended") == "agent.py"
