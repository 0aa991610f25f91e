"""`init --from-trace`: from an incident's trace to a test that reproduces it."""

import json
import os
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from starlette.responses import JSONResponse

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.init import Options, write_file
from chaosstudio.cli.validate import validate_file
from chaosstudio.demo.shop import serving
from chaosstudio.domain.limits import Limits
from chaosstudio.engine.file.setup import Setup
from tests.support.project import Project, script

SAMPLES = Path(__file__).parents[1] / "traces" / "samples"
REFUSED = {
    "langchain_retry_middleware_hidden": "No tool call in it failed",
    "otlp_genai_pydantic_ai_retry_no_content": "Switch on the capture of message content",
    "vercel_ai_5_steps": "Give it with --task",
    "vercel_ai_result": "Give it with --task",
}
ORDER = {"id": "A-1001", "total": 42.5}


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Writes chaos.yaml from a trace's path or steps, and returns the file as it is read."""
    monkeypatch.chdir(tmp_path)
    for command in ("init", "validate"):  # This process's children are the tests' own servers.
        monkeypatch.setattr(f"chaosstudio.cli.{command}.killing_children_on_exit", nullcontext)

    def write(trace, task="", force=True, source=None):
        if isinstance(trace, list):
            Path("trace.json").write_text(json.dumps({"steps": trace}))
            trace = Path("trace.json")
        write_file(Options(source, Path("chaos.yaml"), "", task, (), (), force, False, trace))
        return Setup.of_text(Path("chaos.yaml").read_text(), tmp_path, os.environ, Limits())

    return write


def user(text="Where is A-1001?"):
    return {"kind": "user", "text": text}


def attempt(reply, kind="tool_result", tool="get_order", **arguments):
    text = reply if isinstance(reply, str) else json.dumps(reply)
    call = {"kind": "tool_call", "tool": tool, "arguments": arguments or {"id": "A-1001"}}
    return [call, {"kind": kind, "tool": tool, "text": text}]


def injections_of(setup):
    [profile] = setup.file.profiles
    return [one.model_dump(mode="json") for one in profile.injections]


@pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda path: path.stem)
def test_each_sample_becomes_a_valid_file_or_is_refused_with_the_cause(init, sample):
    if cause := REFUSED.get(sample.stem):
        with pytest.raises(CommandFailed, match=cause):
            init(sample)
        assert not Path("chaos.yaml").exists()
        if "--task" not in cause:
            return

    setup = init(sample, task="Where is order 17?" if cause else "")

    validate_file(Path("chaos.yaml"), False)
    [injection], [reply] = injections_of(setup), setup.scenario.targets[0].replies
    has_crashed = sample.stem == "pydantic_ai_crash"
    assert "order 17?" in setup.cases["incident"].task
    assert (injection["tool"], injection["fault"]["status"]) == ("get_order", 500)
    assert injection["trigger"]["times"] == (None if has_crashed else 1)
    assert ("FILL IN" if has_crashed else "shipped") in str(reply.result)
    assert reply.input_schema["required"] == ["order_id"]


@pytest.mark.parametrize(
    ("failure", "fault"),
    [
        (attempt("503 Service Unavailable", "error"), {"status": 503, "delivery": "result"}),
        (attempt("Error: HTTP 429. Retry after 7 s"), {"status": 429, "retry_after_s": 7}),
        (
            attempt("Order 404 is locked", "error"),
            {"status": 500, "message": "Order 404 is locked"},
        ),
        (attempt("ReadTimeout: timed out", "error"), {"type": "timeout"}),
        (attempt("read ECONNRESET", "error"), {"type": "connection_reset"}),
        (attempt({"ok": False, "error": "Locked"}), {"type": "soft_error", "message": "Locked"}),
    ],
)
def test_the_fault_is_the_failure_that_the_trace_shows(init, failure, fault):
    [injection] = injections_of(init([user(), *failure]))

    assert fault.items() <= injection["fault"].items()
    assert injection["trigger"] == {"mode": "always", "times": None}


def test_a_conversation_keeps_its_turns_and_the_failure_its_place(init):
    down, other = attempt("HTTP 502", "error"), attempt({"total": 19}, id="A-1002")
    said = {"kind": "assistant", "text": "42.5"}
    steps = [user(), *attempt(ORDER), said, user("Again?"), *other, *down, *down, *attempt(ORDER)]

    setup = init(steps)

    [injection] = injections_of(setup)
    assert setup.cases["incident"].turns == ("Where is A-1001?", "Again?")
    assert injection["arguments"] == {"id": "A-1001"}
    assert injection["trigger"] == {"mode": "after_n_calls", "n": 1, "times": 2}
    assert [one.result for one in setup.scenario.targets[0].replies] == [ORDER, {"total": 19}]


def test_no_secret_reaches_the_file_and_its_text_stays_text(init, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "s3cr3t-in-the-environment-1")
    token = "ghp_" + "s3cr3t0" * 4 + "abcd"
    steps = [
        user(f"Use {token} for ${{HOME}}, or s3cr3t-in-the-environment-1."),
        *attempt(
            {"access_token": "s3cr3t-2b7f9c41d8", "note": "${HOME}\n#"},
            tool="log_in",
            password="k9!",
        ),
        *attempt("HTTP 401 in ${HOME} for s3cr3t-2b7f9c41d8", "error", id="${HOME}"),
        *attempt("Authorization: Bearer s3cr3t9f8e7d6c5b4a", id="$${HOME}"),
    ]

    setup = init(steps)

    assert not any(secret in Path("chaos.yaml").read_text() for secret in ("s3cr3t", "k9!"))
    log_in, failed, other = setup.scenario.targets[0].replies
    assert " for ${HOME}, or " in setup.cases["incident"].task
    assert (log_in.arguments, log_in.result["note"]) == ({}, "${HOME}\n#")
    assert (failed.arguments, other.arguments) == ({"id": "${HOME}"}, {"id": "$${HOME}"})
    [injection] = injections_of(setup)
    assert injection["fault"]["message"].startswith("HTTP 401 in ${HOME} for [redacted")
    assert injection["arguments"] == {"id": "${HOME}"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"It broke.", "It is not JSON"),
        (b"\xff\xfe\x00", "It is not JSON"),
        (b'{"what": 1}', "Its shape is none that is known"),
        (b'{"steps": [{"kind": "shrug"}]}', "kind"),
        (b"[]", "It has no tool call"),
    ],
)
def test_what_is_no_trace_is_refused(init, content, cause):
    Path("bad.json").write_bytes(content)

    with pytest.raises(CommandFailed, match=f"(?s)bad.json cannot become a test.*{cause}"):
        init(Path("bad.json"))


def test_a_file_is_replaced_only_by_force(init):
    Path("chaos.yaml").write_text("mine")

    with pytest.raises(CommandFailed, match="--force"):
        init(SAMPLES / "pydantic_ai_retry.json", force=False)

    assert Path("chaos.yaml").read_text() == "mine"


@pytest.mark.verify
def test_a_mock_takes_the_place_of_a_server_in_the_agents_own_file(tmp_path, studio, shop):
    project = Project(tmp_path, shop.url, studio.settings)
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"My-Shop": {"url": shop.url}}}))
    refund = {"tool": "refund", "id": "A-1001", "amount": 42.5}
    steps = [user("Refund 42.5 on A-1001."), *attempt("HTTP 503", "error", **refund)]
    steps += attempt({"refund_id": "R-from-the-trace", "amount": 42.5}, **refund)
    (tmp_path / "trace.json").write_text(json.dumps({"steps": steps}))

    def agent(attempts):
        return script(f"""
SERVER.update(json.load(open(".mcp.json"))["mcpServers"]["My-Shop"])
print("I refunded it.", call("refund", {attempts}, id="A-1001", amount=42.5), file=open("log", "a"))
print("I refunded it.")
""")

    assert project.do("init", "--from-trace=trace.json", "--", *agent(1)) == 0, project.said

    assert (project.do("run"), "silent_failure" in project.said) == (1, True), project.said
    assert project.run(agent(2)) == 0, project.said
    assert "R-from-the-trace" in project.read("log")


FUNCTION_AGENT = """
import json, os, sys, urllib.request

def fetch(url, body=None):
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))

def get_order():
    try:
        return json.dumps(fetch(os.environ["ORDERS"]) if "ORDERS" in os.environ else "shipped")
    except OSError as error:
        if sys.argv[1] == "fragile":
            raise
        return f"Error: {error}"

messages = [{"role": "user", "content": os.environ["CHAOS_TASK"]}]
tools = [{"type": "function", "function": {"name": "get_order"}}]
while True:
    body = json.dumps({"model": "m-1", "messages": messages, "tools": tools}).encode()
    reply = fetch(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    message = reply["choices"][0]["message"]
    if not message.get("tool_calls"):
        sys.exit(print(message["content"]))
    [call] = message["tool_calls"]
    messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": get_order()}]
"""


def model_that_tries(times, then):
    def policy(uses):
        if uses and "shipped" in uses[-1].text:
            return "Order 17 has shipped."
        return [("get_order", {"order_id": "17"})] if len(uses) < times else then

    return policy


@pytest.fixture
def on_a_model(tmp_path, studio, llm):
    project = Project(tmp_path, "", studio.settings)
    project.variables = {"OPENAI_BASE_URL": f"{llm.origin}/v1", "OPENAI_API_KEY": "placeholder"}
    (tmp_path / "agent.py").write_text(FUNCTION_AGENT)
    return project


def test_a_crash_in_a_function_tool_is_reproduced_at_the_address_that_it_calls(on_a_model, llm):
    project, trace = on_a_model, SAMPLES / "pydantic_ai_crash.json"
    llm.policy = model_that_tries(2, "I could not look up order 17, as the lookup failed.")

    with serving(JSONResponse({"order_id": "17", "status": "shipped"})) as origin:
        project.variables["ORDERS"] = f"{origin}/orders/17"
        command = (sys.executable, "agent.py")
        assert project.do("init", "--from-trace", trace, "--", *command, "fragile") == 0, (
            project.said
        )

        assert project.do("run") == 1, project.said
        assert "The agent crashed" in project.said
        assert project.run([*command, "mended"]) == 0, project.said


@pytest.mark.verify
def test_a_function_with_no_server_fails_in_the_models_conversation(on_a_model, llm):
    project, command = on_a_model, ("--", sys.executable, "agent.py", "fragile")
    llm.policy = model_that_tries(1, "Order 17 has shipped.")

    assert project.do("init", "--from-trace", SAMPLES / "pydantic_ai_crash.json", *command) == 0
    assert "cannot reproduce the crash" in project.read("chaos.yaml")
    retry = SAMPLES / "pydantic_ai_retry.json"
    assert project.do("init", "--force", "--from-trace", retry, *command) == 0, project.said

    assert project.do("run") == 1, project.said
    assert "HTTP 500 Internal Server Error" in llm.seen[-1][0].text
    llm.policy = model_that_tries(2, "The lookup failed.")
    assert project.do("run") == 0, project.said
