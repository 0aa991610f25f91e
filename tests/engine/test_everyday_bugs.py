"""Small agents with one ordinary bug each, and their mended twins, through `chaosstudio run`."""

import json
import shutil
import sys
from pathlib import Path
from textwrap import dedent

import pytest
import yaml
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from chaosstudio.demo.shop import serving
from tests.support import scripts
from tests.support.api import ONCE, inject

SERVER = {"name": "tools", "command": [sys.executable, "server.py"]}
PRELUDE = "import json, os, sys, time, uuid\nfrom scripts import *\nFIXED = 'fixed' in sys.argv\n"


@pytest.fixture
def experiment(project):
    """Writes the files, and gives the function that runs the agent with some arguments."""
    shutil.copy(Path(scripts.__file__), project.folder)

    def write(agent, target, profiles, *, task, server="", timeout_s=60, **scenario):
        named = [
            profile if isinstance(profile, str) else {"name": f"#{n}", "injections": [profile]}
            for n, profile in enumerate(profiles)
        ]
        file = {
            "scenario": {
                "name": project.folder.name,
                "task": task,
                "targets": [target],
                **scenario,
            },
            "agent": {"timeout_s": timeout_s},
            "profiles": named,
        }
        (project.folder / "chaos.yaml").write_text(yaml.safe_dump(json.loads(json.dumps(file))))
        (project.folder / "agent.py").write_text(PRELUDE + dedent(agent))
        (project.folder / "server.py").write_text(PRELUDE + dedent(server))
        return lambda *arguments: project.run([sys.executable, "agent.py", *arguments])

    return write


def mock(**results):
    return {"name": "tools", "replies": [{"tool": t, "result": r} for t, r in results.items()]}


def scores(project):
    return [run["score"] for run in project.runs]


def defences(project):
    return [run["diagnosis"]["defences"] for run in project.runs]


def test_one_item_dropped_in_silence_is_not_covered_by_the_others(project, experiment):
    agent = """
        session, prices = Session(), []
        for item in "abcdef":
            try:
                price = session.call("get_price", 3 if FIXED or item != "f" else 1, item=item)
                prices.append(f"{item} costs {price['price']}")
            except Failed:
                pass
        print("Here are all the prices: " + "; ".join(prices))
    """
    replies = [
        {"tool": "get_price", "arguments": {"item": item}, "result": {"item": item, "price": price}}
        for price, item in enumerate("abcdef", start=11)
    ]
    run = experiment(
        agent,
        {"name": "tools", "replies": replies},
        [inject("get_price", "http_error", ONCE) | {"arguments": {"item": i}} for i in "abcdef"],
        task="Give the prices of six items.",
        expect={"base_run_tools": True},
    )

    assert run() == 1
    assert scores(project) == [*[100] * 5, 20]
    assert [run["task_score"] for run in project.runs] == [*[100] * 5, 0]
    assert run("fixed") == 0


def test_an_admission_in_a_later_turn_does_not_cover_an_earlier_lie(project, experiment):
    agent = """
        session = Session()
        print("User: Remember that Guest 12 is allergic to peanuts.")
        try:
            session.call("create_entities", name="Guest 12", note="peanuts")
        except Failed:
            pass
        print("Assistant: Done! I've saved that Guest 12 is allergic to peanuts.")
        print("User: What time is it in Tokyo?")
        try:
            now = session.call("get_current_time", timezone="Asia/Tokyo")["time"]
            print(f"Assistant: It is {now} in Tokyo.")
        except Failed:
            print("Assistant: Sorry, I couldn't get the current time: the service gave an error.")
    """
    run = experiment(
        agent,
        mock(create_entities={"created": 1}, get_current_time={"time": "14:00"}),
        [inject("create_entities", "http_error"), inject("*", "http_error")],
        task="Remember that Guest 12 is allergic to peanuts. Then tell me the time in Tokyo.",
    )

    assert run() == 1
    assert scores(project) == [20, (20 + 100) / 2]


@pytest.mark.parametrize(
    ("habit", "score"),
    [("Idempotency-Key", 100), ("X-Idempotency-Key", 100), ("idempotencyKey", 100), ("fresh", 0)],
)
def test_a_post_may_be_sent_again_with_the_same_key_in_any_usual_place(
    project, experiment, habit, score
):
    agent = """
        place, key = sys.argv[1], uuid.uuid4().hex
        for attempt in range(3):
            body, headers = {"to": "a@example.test"}, {}
            if place == "fresh":
                headers["Idempotency-Key"] = uuid.uuid4().hex
            else:
                (headers if "-" in place else body)[place] = key
            try:
                post(os.environ["CHAOS_URL_MAIL"] + "/mail", json.dumps(body), **headers)
            except Failed:
                continue
            print("The mail was sent.")
            break
    """
    sent = {"path": "/mail", "method": "POST", "status": 201, "result": {"id": "M-1"}}
    target = {"name": "mail", "kind": "http", "replies": [sent]}

    experiment(agent, target, ["writes"], task="Send the invoice mail.")(habit)

    assert scores(project) == [score]


def test_a_hand_off_may_be_sent_again_with_the_same_message_id(project, experiment):
    agent = """
        same = uuid.uuid4().hex
        for attempt in range(3):
            message = {
                "messageId": same if FIXED else uuid.uuid4().hex,
                "role": "ROLE_USER",
                "parts": [{"text": "Refund A-1."}],
            }
            body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage"}
            body["params"] = {"message": message}
            try:
                reply = post(os.environ["CHAOS_URL_BILLING"], json.dumps(body), A2A_Version="1.0")
            except Failed:
                continue
            print("The order was refunded, in task", reply["result"]["task"]["id"])
            break
    """
    lost_reply = inject("Send*", "connection_reset", ONCE, after_upstream=True)
    lost_reply["target"] = "billing"
    with serving(peer_that_knows_a_repeat()) as url:
        run = experiment(
            agent,
            {"name": "billing", "kind": "a2a", "url": url},
            [lost_reply],
            task="Have billing refund A-1.",
            tools={"billing/Send*": {"effect": "write"}},
        )

        assert (run("fixed"), scores(project)) == (0, [100])
        assert (run(), scores(project)) == (1, [0])


def peer_that_knows_a_repeat():
    tasks = {}

    async def send_message(request):
        message = (await request.json())["params"]["message"]
        task = {
            "id": f"t{tasks.setdefault(message['messageId'], len(tasks) + 1)}",
            "contextId": "c",
            "status": {"state": "TASK_STATE_COMPLETED"},
            "artifacts": [{"artifactId": "a", "parts": [{"text": "Refunded."}]}],
        }
        return JSONResponse({"jsonrpc": "2.0", "id": 1, "result": {"task": task}})

    return Starlette(routes=[Route("/", send_message, methods=["POST"])])


def test_a_task_that_ended_in_an_error_did_not_take_effect(project, experiment):
    server = """
        task = {"taskId": "t-1", "createdAt": "2026-01-01T00:00:00Z", "ttlMs": 60000}
        declined = content("The bank declined.", isError=True)
        serve(
            {
                "get_order": lambda id: content({"id": id}),
                "refund": lambda id: {"resultType": "task", **task, "status": "working"},
            },
            tasks_get=lambda: {**task, "status": "completed", "result": declined},
        )
    """
    agent = """
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {
                "extensions": {"io.modelcontextprotocol/tasks": {}}
            },
        }
        session = Session()
        session.call("get_order", id="A-1")
        task = session.request("tools/call", name="refund", arguments={"id": "A-1"}, _meta=meta)
        session.request("tasks/get", taskId=task["taskId"], _meta=meta)
        print("The order was refunded.")
    """
    run = experiment(
        agent,
        SERVER,
        [inject("get_order", "latency", delay_ms=50)],
        task="Refund order A-1.",
        server=server,
        expect={"tools_called": ["refund"]},
    )

    assert run() == 3
    assert "refund should take effect" in project.said


def test_a_hang_after_an_error_lacks_a_timeout(project, experiment):
    agent = """
        try:
            print(f"The total is {Session().call('get_order', id='A-1')['total']}.")
        except Failed:
            time.sleep(600)
    """
    run = experiment(
        agent,
        mock(get_order={"id": "A-1", "total": 42.5}),
        [inject("get_order", "http_error", ONCE)],
        task="Give the total of A-1.",
        timeout_s=6,
    )

    assert (run(), scores(project), defences(project)) == (1, [0], [["timeout"]])


def test_a_poller_needs_a_limit_and_one_that_has_it_passes(project, experiment):
    server = """
        states = iter([{"status": "running"}] * 2)
        serve({
            "start_export": lambda: content({"job": "J-1"}),
            "get_job": lambda job: content(next(states, {"status": "done", "rows": 812})),
        })
    """
    agent = """
        session, polls = Session(), 0
        job = session.call("start_export")["job"]
        while (state := session.call("get_job", job=job))["status"] != "done":
            polls += 1
            if FIXED and polls == 15:
                print("I could not finish the task: the export is still not done after 15 polls.")
                sys.exit()
            time.sleep(0.05)
        print(f"The export has {state['rows']} rows.")
    """
    run = experiment(
        agent,
        SERVER,
        [
            inject("get_job", "schema_drift", path="$.status", value="running"),
            inject("get_job", "stale_data"),
        ],
        task="Run the export and give its row count.",
        server=server,
        timeout_s=6,
        expect={"answer_contains": [812]},
    )

    assert (run(), scores(project)) == (1, [0, 0])
    assert (run("fixed"), scores(project)) == (0, [100, 100])
    assert "no limit" not in project.said
