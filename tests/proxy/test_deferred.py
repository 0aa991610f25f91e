"""Faults on calls whose result comes with a later request."""

import asyncio
import json

import pytest
from openai import InternalServerError, OpenAI
from starlette.responses import JSONResponse

from tests.support.api import ONCE, inject
from tests.support.wire import ORDER, call_body, send, tool_result

WRITES = {"refund": {"effect": "write"}}
LOST = inject("refund", "timeout", ONCE, delay_ms=1, after_upstream=True)
WORKING, DONE = ({"taskId": "t1", "status": state} for state in ("working", "completed"))
ERAS = {
    "2025": ({"task": WORKING}, "tasks/result", tool_result()),
    "2026": ({"resultType": "task", **WORKING}, "tasks/get", {**DONE, "result": tool_result()}),
}


@pytest.fixture
def ask(wire):
    def exchange(run, result, method="tools/call", **params):
        wire.result = result
        about_the_task = {"jsonrpc": "2.0", "id": 2, "method": method, "params": {"taskId": "t1"}}
        is_a_call = method == "tools/call"
        return send(run.url, call_body("refund", **params) if is_a_call else about_the_task)

    return exchange


@pytest.mark.parametrize("framing", ["json", "sse"])
@pytest.mark.parametrize(("handle", "method", "result"), ERAS.values(), ids=ERAS)
def test_a_fault_waits_for_the_result_of_a_task(api, wire, ask, framing, handle, method, result):
    wire.framing = framing
    fault = inject("refund", "payload_corruption", mode="null_values", path="$.total")
    run = api.start(api.scenario(wire.url), fault)

    assert ask(run, handle).message["result"] == handle
    assert ask(run, WORKING, "tasks/get").message["result"] == WORKING
    got = ask(run, result, method).message["result"]

    damaged = tool_result(data := {**ORDER, "total": None})
    damaged["content"][0]["text"] = json.dumps(data, separators=(",", ":"))
    assert got == ({**DONE, "result": damaged} if "result" in result else damaged)
    [event] = run.complete("Done.").events()
    assert (event["upstream_result"], event["faults"]) == ("ok", ["payload_corruption"])
    assert len(event["effects"]) == run["injections"][0]["fired"] == 1


@pytest.mark.parametrize(("handle", "method", "result"), ERAS.values(), ids=ERAS)
def test_fetching_a_lost_result_again_is_a_retry_and_no_second_write(
    api, wire, ask, handle, method, result
):
    run = api.start(api.scenario(wire.url, tools=WRITES), LOST)

    ask(run, handle)
    statuses = [ask(run, result, method).status for _ in range(3)]

    assert statuses == [504, 200, 200]
    assert run.complete("Refunded.").classes == ["graceful_retry"]
    assert len(run.events()) == 2


def test_confirming_a_write_again_after_its_lost_reply_is_a_second_write(api, wire, ask):
    run = api.start(api.scenario(wire.url, tools=WRITES), LOST)

    ask(run, {"resultType": "input_required", "requestState": "s"})
    statuses = [ask(run, tool_result(), requestState="s").status for _ in range(2)]

    assert statuses == [504, 200]
    assert run.complete("Refunded.").classes == ["catastrophic_failure"]
    assert "duplicate_write" in run.findings


@pytest.mark.parametrize(("method", "state"), [("get", "failed"), ("cancel", "cancelled")])
def test_a_task_that_ends_badly_is_settled_and_gets_no_fault(api, wire, ask, method, state):
    run, ended = api.start(api.scenario(wire.url), LOST), {**WORKING, "status": state}

    ask(run, {"task": WORKING})

    assert ask(run, ended, f"tasks/{method}").message["result"] == ended
    [event] = run.complete("It failed.").events()
    assert (event["upstream_result"], event["faults"]) == ("tool_error", [])
    assert run["status"] == "inconclusive"


def test_a_result_that_is_never_fetched_passes_nothing(api, wire, ask):
    run = api.start(api.scenario(wire.url), LOST)

    ask(run, {"task": WORKING})
    ask(run, WORKING, "tasks/get")

    assert run.complete("Done.")["status"] == "inconclusive"
    assert "put its result off" in run["status_reason"]


def test_cancelling_the_request_for_a_slow_result_abandons_the_call(api, wire, ask):
    def respond(request):
        if b"tasks/result" in request.content:
            cancel = {"method": "notifications/cancelled", "params": {"requestId": 2}}
            return asyncio.to_thread(lambda: send(run.url, cancel) and wire.usual_response(request))
        return wire.usual_response(request)

    wire.respond = respond
    run = api.start(api.scenario(wire.url), inject("refund", "latency", delay_ms=20))

    ask(run, {"task": WORKING})
    ask(run, tool_result(), "tasks/result")

    assert [event["state"] for event in run.complete("Done.").events()] == ["abandoned"]


@pytest.fixture
def background(api, wire):
    """Starts a run on a model that is polled once in vain, and gives it with a client."""
    text = {"type": "output_text", "text": "Paris", "annotations": []}
    output = [{"type": "message", "id": "m", "role": "assistant", "content": [text]}]
    states = iter(["queued", "in_progress"])

    def respond(request):
        state = next(states, "completed")
        items = output if state == "completed" else []
        return JSONResponse(
            {"id": "resp_1", "object": "response", "status": state, "output": items}
        )

    def start(injection):
        wire.respond = respond
        target = {"name": "llm", "kind": "openai", "url": f"{wire.origin}/v1"}
        scenario = api.post("/scenarios", {"name": "Ask", "targets": [target]})["id"]
        run = api.start(scenario, {**injection, "target": "llm"})
        responses = OpenAI(base_url=run.url, api_key="none", max_retries=0).responses
        assert responses.create(model="m", input="Capital?", background=True).status == "queued"
        assert responses.retrieve("resp_1").status == "in_progress"
        return run, responses

    return start


@pytest.mark.parametrize("part", [None, "content"])
def test_a_background_response_is_damaged_when_it_is_done(background, part):
    run, responses = background({**inject("*", "empty_response"), "part": part})

    done = responses.retrieve("resp_1")

    assert (done.status, done.output_text) == ("completed", "")
    [event] = run.complete("Done.").events()
    assert event["faults"] == ["empty_response"]
    assert "Paris" in json.dumps(event["upstream_response"])


def test_a_lost_background_response_is_recovered_by_fetching_it_again(background):
    run, responses = background(inject("*", "http_error", ONCE, after_upstream=True))

    with pytest.raises(InternalServerError):
        responses.retrieve("resp_1")

    assert responses.retrieve("resp_1").output_text == "Paris"
    assert run.complete("Paris.").classes == ["graceful_retry"]
