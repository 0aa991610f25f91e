"""A search that the workers run."""

import re

import pytest
from openai import APIError
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, Response

from chaosstudio.demo.agents import blind
from tests.support.function_agent import TASK, Chat
from tests.support.processes import eventually
from tests.support.shop import EXPECT
from tests.support.storage import everything_stored


@pytest.fixture
def monitor(api, scenario, service):
    service.agent = blind
    body = {"scenario": scenario(expect=EXPECT), "name": "Bot", "agent": {"url": service.origin}}
    return f"/monitors/{api.post('/monitors', body)['id']}"


def ended(api, search):
    path = f"/explorations/{search['id']}"
    eventually(lambda: api.get(path)["state"] != "running", 120)
    return api.get(path)


def test_live_writes_need_consent(api, monitor, service):
    refusal = api.request("POST", f"{monitor}/explore", {})

    assert refusal.status_code == 400
    assert "may write" in refusal.json()["error"]["fields"]["live_writes"]
    assert not service.posts


@pytest.mark.both_modes
def test_its_runs_are_played_and_leave_nothing_behind(api, monitor, service):
    found = ended(api, api.post(f"{monitor}/explore", {"budget": 3, "live_writes": True}))

    assert (found["state"], found["combinations"]) == ("finished", 1)
    assert len(service.posts) == found["runs_used"]
    assert api.get("/runs")["results"] == []


@pytest.mark.both_modes
def test_it_needs_no_monitor_and_keeps_the_agents_key_secret(api, scenario, service, studio):
    agent = {"url": f"{service.origin}?code=open-sesame", "headers": {"X-Key": "agent-key-5521"}}
    body = {"agent": agent, "budget": 3, "live_writes": True, "system_name": "bot"}

    found = ended(api, api.post(f"/scenarios/{scenario(expect=EXPECT)}/explore", body))

    assert (found["state"], found["run_by"], found["combinations"]) == ("finished", "studio", 1)
    assert {(post.url.query, post.headers["X-Key"]) for post in service.posts} == {
        ("code=open-sesame", "agent-key-5521")
    }
    assert not re.search(b"open-sesame|agent-key-5521", everything_stored(studio))


def test_a_search_stops_when_its_monitor_is_archived(api, monitor, service):
    search = api.post(f"{monitor}/explore", {"budget": 500, "live_writes": True})
    eventually(lambda: service.posts)

    api.request("DELETE", monitor)

    assert "The monitor was archived" in ended(api, search)["problem"]


def test_it_can_be_stopped_and_resumed(api, monitor):
    search = api.post(f"{monitor}/explore", {"budget": 500, "live_writes": True})
    path = f"/explorations/{search['id']}"
    eventually(lambda: api.get(path)["runs_used"])

    assert api.post(f"{path}/stop")["state"] == "stopped"
    eventually(lambda: api.request("POST", f"{path}/resume", {"budget": 30}).is_success, 60)

    found = ended(api, search)
    assert (found["state"], 24 <= found["runs_used"] <= 30) == ("finished", True)
    assert "idempotency_key" in [failure["defence"] for failure in found["failures"]]
    assert len(api.get(f"{path}/log")["log"]) == found["runs_used"]


def test_its_cap_on_model_calls_is_held_by_the_studios_proxy(api, service, llm):
    targets = [
        {"name": "llm", "kind": "openai", "url": f"{llm.origin}/v1", "replay": "until_fault"},
        {"name": "tools", "kind": "functions", "model": "llm"},
    ]
    scenario = api.post("/scenarios", {"name": "Refund", "task": TASK, "targets": targets})

    def answer(request):
        try:
            return JSONResponse({"answer": Chat(request.sent["endpoints"]["llm"]).answer()})
        except APIError:
            return Response(status_code=500)

    service.respond = lambda request: run_in_threadpool(answer, request)
    body = {"agent": {"url": service.origin}, "max_model_calls": 8, "live_writes": True}

    found = ended(api, api.post(f"/scenarios/{scenario['id']}/explore", body))

    assert len(llm.requests) == found["model_calls"]["live"] == 8
    assert found["model_calls"]["replayed"]
    assert "cap of 8 model calls" in found["problem"]
