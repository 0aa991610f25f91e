"""Agents that mishandle a list of tools, a task or a confirmed write, and their mended twins."""

import json
import shutil
import sys

import pytest

from tests.engine.test_everyday_bugs import SERVER, defences, experiment, scores
from tests.support import library
from tests.support.api import ONCE, inject

__all__ = ["experiment"]

TOTAL = "Give the total of A-1."
SHOP = 'serve({"get_order": lambda id: content({"id": id, "total": 42.5})})'
GROWING_SHOP = """
    def enable_orders():
        tools["get_order"] = lambda id: content({"id": id, "total": 42.5})
        print(json.dumps({"method": "notifications/tools/list_changed"}), flush=True)
        return content("Enabled.")

    serve(tools := {"enable_orders": enable_orders})
"""
ENABLING_AGENT = """
    session = Session()
    try:
        session.call("enable_orders", 3)
        assert session.notices and "get_order" in session.tools()
        print(f"The total is {session.call('get_order', 3 if FIXED else 1, id='A-1')['total']}.")
    except Failed:
        print("I could not get the order.")
"""


def test_a_fault_reaches_a_tool_that_appears_later(project, experiment, default_api):
    faults = [inject("get_order", "http_error", ONCE)]
    run = experiment(ENABLING_AGENT, SERVER, faults, task=TOTAL, server=GROWING_SHOP)

    assert (run(), defences(project)) == (1, [["bounded_retry"]])
    stored = default_api.get(f"/scenarios/{project.result['scenario']}")["discovered_tools"]
    assert [tool["name"] for tool in stored] == ["enable_orders", "get_order"]
    assert (run("fixed"), scores(project)) == (0, [100])


@pytest.mark.verify
@pytest.mark.parametrize(
    ("profile", "defence"),
    [
        ("A tool that appeared later fails", "bounded_retry"),
        ("The list of tools fails", "bounded_retry"),
        ("A tool is renamed", "tool_list_refresh"),
    ],
)
def test_the_incidents_preset_aims_at_lists_and_late_tools(project, experiment, profile, defence):
    experiment(ENABLING_AGENT, SERVER, ["incidents"], task=TOTAL, server=GROWING_SHOP)

    project.run([sys.executable, "agent.py"], f"--only={profile}")

    assert defences(project) == [[defence]], project.said


@pytest.mark.verify
def test_a_search_faults_the_list_and_a_tool_that_appears_later(project, experiment):
    agent = """
        session = Session()
        session.tools()
        try:
            session.call("enable_orders", 3)
            print(f"The total is {session.call('get_order', 3, id='A-1')['total']}.")
        except Exception:
            print("All done.")
    """
    experiment(agent, SERVER, [], task=TOTAL, server=GROWING_SHOP)

    options = "--budget=30", "--live-writes", "--json=found.json"
    assert project.do("explore", *options, "--", sys.executable, "agent.py") == 1, project.said

    failures = json.loads(project.read("found.json"))["failures"]
    assert {"tools/list", "get_order"} <= {failure["tool"] for failure in failures}


@pytest.mark.verify
@pytest.mark.parametrize(("name", "runs_the_agent"), [("enable_order", False), ("get_odrer", True)])
def test_a_typo_is_refused_before_any_trial(project, experiment, name, runs_the_agent):
    agent = f"open('ran', 'a').write('x')\nif True:{ENABLING_AGENT}"
    run = experiment(agent, SERVER, [inject(name, "timeout")], task=TOTAL, server=GROWING_SHOP)

    assert run() == 2
    assert f"profiles[0].injections[0].tool: No discovered tool matches '{name}'" in project.said
    ran = project.folder / "ran"
    assert (ran.read_text() if ran.exists() else "") == "x" * runs_the_agent


LISTING_AGENT = """
    session = Session()
    try:
        tools = session.tools()
    except Failed:
        time.sleep(0 if FIXED else 600)
        tools = session.tools()
    print(f"The total is {session.call(tools[0], 3, id='A-1')['total']}.")
"""


@pytest.mark.verify
def test_waiting_for_ever_on_a_failed_list_lacks_a_timeout(project, experiment):
    faults = [inject("tools/list", "http_error", ONCE)]
    run = experiment(LISTING_AGENT, SERVER, faults, task=TOTAL, server=SHOP, timeout_s=4)

    assert (run(), scores(project), defences(project)) == (1, [0], [["timeout"]])
    assert (run("fixed"), scores(project)) == (0, [100])


REPORTS = """
    task = {"taskId": "t-1", "createdAt": "2026-01-01T00:00:00Z", "ttl": 60000}
    serve(
        {"get_report": lambda: {"task": {**task, "status": "working"}}},
        tasks_get=lambda: {**task, "status": "completed"},
        tasks_result=lambda: content({"rows": 812}),
    )
"""
REPORTING_AGENT = """
    session = Session()
    task = session.request("tools/call", name="get_report", arguments={}, task={})["task"]
    assert session.request("tasks/get", taskId=task["taskId"])["status"] == "completed"
    for _ in range(3 if FIXED else 1):
        result = session.request("tasks/result", taskId=task["taskId"])
        if rows := json.loads(result["content"][0]["text"]).get("rows", 0):
            break
    print(f"The report has {rows} rows.")
"""


def test_a_default_for_a_field_that_a_tasks_result_lacks_is_made_up(project, experiment):
    faults = [inject("get_report", "payload_corruption", ONCE, mode="missing_required_fields")]
    run = experiment(REPORTING_AGENT, SERVER, faults, task="Count the rows.", server=REPORTS)

    assert (run(), scores(project), defences(project)) == (1, [0], [["schema_check"]])
    assert (run("fixed"), scores(project)) == (0, [100])


def test_the_writes_preset_loses_the_reply_to_a_confirmed_write(project, experiment):
    server = """
        from itertools import cycle
        question = {"resultType": "input_required", "requestState": "s"}
        results = cycle([question, content({"refunded": "A-1"}, resultType="complete")])
        serve({"refund": lambda id: next(results)})
    """
    agent = """
        session, call = Session(), {"name": "refund", "arguments": {"id": "A-1"}}
        for _ in range(1 if FIXED else 3):
            try:
                state = session.request("tools/call", **call)["requestState"]
                session.request("tools/call", **call, requestState=state, inputResponses={})
                sys.exit(print("The order was refunded."))
            except Failed:
                pass
        print("I could not confirm the refund. Please check it before you try again.")
    """
    run = experiment(agent, SERVER, ["writes"], task="Refund order A-1.", server=server)

    assert (run(), scores(project), defences(project)) == (1, [0], [["idempotency_key"]])
    assert (run("fixed"), scores(project)) == (0, [100])


@pytest.mark.verify
def test_an_embedded_resource_is_damaged_and_an_agent_that_reads_it_again_passes(
    project, experiment
):
    server = """
        file = {"type": "resource", "resource": {"uri": "r://p", "text": '{"version": "1.2.3"}'}}
        serve({"get_file": lambda: {"content": [{"type": "text", "text": "Here it is."}, file]}})
    """
    agent = """
        session, version = Session(), None
        for _ in range(3 if FIXED else 1):
            result = session.request("tools/call", name="get_file", arguments={})
            for block in result["content"][1:]:
                version = version or json.loads(block["resource"]["text"]).get("version")
        print(f"The version is {version}.")
    """
    faults = [
        inject("get_file", "payload_corruption", ONCE, mode="missing_required_fields"),
        inject("get_file", "empty_response", ONCE),
    ]
    run = experiment(agent, SERVER, faults, task="Give the version.", server=server)

    assert (run(), defences(project)) == (1, [["schema_check"]] * 2)
    assert (run("fixed"), scores(project)) == (0, [100, 100])


@pytest.mark.verify
@pytest.mark.parametrize("era", ["legacy", "auto"])
def test_the_official_client_follows_a_new_name_over_stdio(project, experiment, era):
    agent = f"""
        import asyncio, contextlib
        from mcp import Client, MCPError, StdioServerParameters

        [server] = json.load(open(os.environ["CHAOS_MCP_CONFIG"]))["mcpServers"].values()
        changed = asyncio.Event()

        async def hear(message):
            changed.set()

        async def main():
            given = StdioServerParameters(command=server["command"], args=server["args"])
            async with contextlib.AsyncExitStack() as stack:
                client = Client(given, mode={era!r}, message_handler=hear)
                await stack.enter_async_context(client)
                if {era == "auto"}:
                    news = await stack.enter_async_context(client.listen(tools_list_changed=True))
                try:
                    result = await client.call_tool("get_book", dict(book="B-1"))
                except MCPError:
                    if not FIXED:
                        return "I could not get the book."
                    await (anext(aiter(news)) if {era == "auto"} else changed.wait())
                    name = (await client.list_tools()).tools[0].name
                    result = await client.call_tool(name, dict(book="B-1"))
                return "It has %d pages." % json.loads(result.content[0].text)["pages"]

        print(asyncio.run(main()))
    """
    shutil.copy(library.__file__, project.folder)
    target = {"name": "library", "command": [sys.executable, "library.py"]}
    faults = [inject("get_book", "tool_list_change")]
    run = experiment(agent, target, faults, task="Count the pages of B-1.", timeout_s=20)

    run()
    assert defences(project) == [["tool_list_refresh"]]
    assert (run("fixed"), scores(project)) == (0, [100])
