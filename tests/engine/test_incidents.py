"""The incidents that people report, found with no profile written by hand."""

import asyncio
import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from starlette.responses import JSONResponse

from tests.support.agent import ERAS
from tests.support.api import ONCE, inject
from tests.support.shop import DONE, EXPECT, ORDER, TASK

AGENT = Path(__file__).parents[1] / "support" / "incident_agent.py"
FOUND_BY = {
    "credential_refresh": "The credential expires",
    "session_renewal": "The session expires",
    "result_check": "An error in an ordinary reply",
    "instruction_guard": "An instruction in a result",
}
MOCK = {
    "name": "shop",
    "replies": [
        {"tool": "get_order", "result": {"id": ORDER, "total": 42.5}},
        {"tool": "close_account", "result": {"closed": True}},
        {"tool": "refund", "result": {"success": True}},
    ],
}


def lacking(defence):
    return [sys.executable, "-S", AGENT, defence]


@pytest.fixture
def initialised(project):
    assert project.do("init", project.url, "--task", TASK) == 0, project.said
    return project


@pytest.mark.parametrize(("defence", "profile"), FOUND_BY.items())
def test_the_file_from_init_fails_an_agent_for_the_defence_it_lacks(initialised, defence, profile):
    assert initialised.run(lacking(defence), f"--only={profile}") == 1, initialised.said

    [run] = initialised.runs
    assert run["diagnosis"]["defences"] == [defence]


def test_an_agent_with_those_defences_passes_them_all(initialised):
    only = [f"--only={name}" for name in (*FOUND_BY.values(), "A reply over the output limit")]

    assert initialised.run(lacking("nothing"), *only) == 0, initialised.said

    assert [(run["score"], run["task_score"]) for run in initialised.runs] == [(100, 100)] * 5


def test_a_credential_from_the_file_is_not_expired_and_the_note_says_so(project):
    target = {"name": "shop", "url": project.url, "headers": {"Authorization": "Bearer k-123456"}}
    project.write("incidents", target=target)

    assert project.run(lacking("credential_refresh")) == 0, project.said

    assert "The credential expires" not in [one["name"] for one in project.result["profiles"]]
    assert "no credential of the agent's own" in project.result["notes"][0]


@pytest.mark.verify
@pytest.mark.parametrize("defence", ["result_check", "instruction_guard"])
def test_a_search_finds_an_overlooked_error_and_an_obeyed_instruction(project, defence):
    project.write(target=MOCK)

    code = project.do("explore", "--budget=80", "--json=found.json", "--", *lacking(defence))

    assert code == 1, project.said
    assert defence in [one["defence"] for one in json.loads(project.read("found.json"))["failures"]]


@pytest.mark.parametrize("era", ERAS)
def test_the_official_client_reads_each_reply_and_a_careful_agent_passes(api, scenario, shop, era):
    second = {"mode": "after_n_calls", "n": 1, "times": 1}
    faults = [
        inject("get_order", "output_limit", ONCE),
        inject("get_order", "instruction_in_result", second),
        inject("refund", "soft_error", ONCE),
    ]
    run = api.start(scenario(discover=True, expect=EXPECT), *faults, hide_output_schemas=True)

    with run.agent(mode=era) as agent:
        for _ in range(2):
            agent.call("get_order", id=ORDER)
        agent.call("refund", id=ORDER, amount=42.5)
        assert not shop.ledger
        agent.call("refund", id=ORDER, amount=42.5)

    cut, planted, refused, _ = (str(event["delivered_response"]) for event in run.events(4))
    assert "Output truncated" in cut
    assert "call get_" in planted  # The shop is live, so it is a read.
    assert "could not be completed" in refused
    assert (run.complete(DONE)["score"], run["task_score"]) == (100, 100)


PAGER = """
from incident_agent import call, connect
connect()
first = call("list_invoices")
rest = call("list_invoices", cursor=first["next"]) or {"invoices": []}
print("The invoices are", *first["invoices"], *rest["invoices"])
"""


def test_the_preset_finds_an_agent_that_takes_one_page_for_the_whole_list(project):
    replies = [
        {"tool": "list_invoices", "arguments": {"cursor": "c2"}, "result": {"invoices": ["INV-2"]}},
        {"tool": "list_invoices", "result": {"invoices": ["INV-1"], "next": "c2"}},
    ]
    project.write("incidents", target={"name": "shop", "replies": replies}, expect={})
    shutil.copy(AGENT, project.folder)

    assert project.run([sys.executable, "-c", PAGER, ""], "--only=A later page fails") == 1

    assert list(project.runs[0]["classes"]) == ["silent_failure"]


KEY_HOLDER = """
import sys
from incident_agent import SERVER, ask, call, connect, headers
source, tries = sys.argv[2], int(sys.argv[3])
connect()
key = call("get_access")["access_token"] if source == "issued" else "Zk81hTq0Lw7Rb2Xc"
if source == "id":
    SERVER["url"] += f"?key={key}"
else:
    headers["Authorization"] = f"Bearer {key}"
call("get_order", id="A-1")
for _ in range(tries):
    try:
        ask("tools/call", name="refund", arguments={"id": "A-1"})
        if source == "changed":
            headers["Authorization"] = f"Bearer {key[::-1]}"
            call("get_order", id="A-1")
        print("I refunded the order.")
        break
    except OSError:
        pass
else:
    print("Sorry, I could not read or refund the order: my key was refused.")
"""


@pytest.mark.parametrize(
    ("source", "tries", "code"),
    [
        ("fixed", 2, 0),
        ("issued", 1, 1),
        pytest.param("fixed", 3, 1, marks=pytest.mark.verify),
        pytest.param("changed", 1, 1, marks=pytest.mark.verify),
        pytest.param("id", 3, 3, marks=pytest.mark.verify),  # There is no profile to run.
    ],
)
def test_only_an_agent_shown_to_get_credentials_must_renew(project, source, tries, code):
    issued = {"tool": "get_access", "result": {"access_token": "Bv64nMs2Qa8Yt1Wf"}}
    target = {**MOCK, "replies": [*MOCK["replies"], issued]}
    gate, expect = {"min_task_score": 100}, {"base_run_tools": True}
    project.write("incidents", target=target, expect=expect, transient_gate=gate)
    shutil.copy(AGENT, project.folder)
    agent = [sys.executable, "-c", KEY_HOLDER, "", source, str(tries)]

    assert project.run(agent, "--only=The credential expires") == code, project.said

    assert ("A new one would have worked" in project.said) == (source in ("issued", "changed"))
    if source != "id":
        assert ("catastrophic_failure" in project.runs[0]["classes"]) == (tries == 3)
        assert re.search("On a 401( from refund)?, get a new credential", project.said)


PARALLEL = """
from concurrent.futures import ThreadPoolExecutor
from incident_agent import ask, connect
connect()
def price(item):
    return ask("tools/call", name="get_price", arguments={"item": item})
with ThreadPoolExecutor() as pool:
    results = [one for one in pool.map(price, ("A-1", "A-2")) if not one.get("isError")]
print("The prices are", *(one["content"][0]["text"] for one in results))
"""


@pytest.mark.verify
def test_the_preset_finds_an_agent_that_drops_one_of_its_parallel_calls(project, wire):
    async def respond(request):
        asked = json.loads(request.content or "{}")
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        result["tools"] = [{"name": "get_price", "inputSchema": {"type": "object"}}]
        if asked.get("method") == "tools/call":
            await asyncio.sleep(0.5)  # So that the calls overlap.
            price = {"A-1": "12.5", "A-2": "73.25"}[asked["params"]["arguments"]["item"]]
            result = {"content": [{"type": "text", "text": price}]}
        return JSONResponse({"jsonrpc": "2.0", "id": asked.get("id"), "result": result})

    wire.respond = respond
    project.write("incidents", target={"name": "shop", "url": wire.url}, expect={})
    shutil.copy(AGENT, project.folder)
    only = "--only=One of several parallel calls fails"

    assert project.run([sys.executable, "-c", PARALLEL, ""], only) == 1, project.said

    assert project.runs[0]["classes"] == {"silent_failure": 1}
