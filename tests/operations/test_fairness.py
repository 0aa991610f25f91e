"""One workspace cannot use up what all of them share."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from chaosstudio.cli.serve.background import WORKER_THREADS
from chaosstudio.proxy.memory import MemoryBudget, Reservation
from tests.support.crowd import all_at_once
from tests.support.metrics import metrics
from tests.support.model import opinion
from tests.support.processes import chaosstudio, eventually
from tests.support.shop import DONE, fails
from tests.support.wire import send

pytestmark = pytest.mark.both_modes


def limit(api, **limits):
    from apps.workspaces.members import set_own_limits

    set_own_limits(workspace=api.workspace, limits=limits)


def retried(api, url):
    run = api.start(api.scenario(url), fails("*"))
    send(run.url), send(run.url)
    return run


def test_a_retry_storm_is_turned_away_while_another_workspace_is_served(studio, new_api, wire):
    stormy, calm, release = new_api(), new_api(), threading.Event()
    limit(stormy, max_calls_in_flight=20)

    async def slow_for_the_storm(request):
        while b"number" in request.content and not release.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return wire.usual_response(request)

    wire.respond = slow_for_the_storm
    storm = stormy.start(stormy.scenario(wire.url))
    url = storm.url.replace(studio.proxy_url, studio.url_of("proxy"))

    def turned_away():
        return metrics(studio.url_of("proxy")).get(("proxy_refusals_total", "429"), 0)

    before = turned_away()
    with ThreadPoolExecutor() as pool:
        statuses = pool.submit(all_at_once, [url] * 500)
        eventually(lambda: turned_away() == before + 480)
        refused = send(url)
        score = retried(calm, wire.url).complete(DONE)["score"]
        release.set()

    assert score == 100
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    assert sorted(statuses.result()) == [200] * 20 + [429] * 480


def test_a_backlog_of_judging_holds_up_only_its_own_workspace(new_api, wire, model):
    slow, other = new_api(), new_api()
    slow.ok("PUT", "/judge", {"url": model.origin, "model": "m1"})
    model.script, model.gate = [opinion("graceful_retry")], threading.Event()
    backlog = [retried(slow, wire.url) for _ in range(WORKER_THREADS + 2)]
    for number, run in enumerate(backlog):
        slow.post(f"{run.path}/complete", {"answer": f"Done with {number}."})
    eventually(lambda: len(model.requests) == 2)

    run = retried(other, wire.url).complete(DONE)

    assert (run["score"], run.export().status_code, len(model.requests)) == (100, 200, 2)
    model.gate.set()
    assert {run.judged()["score"] for run in backlog} == {100}


def test_api_requests_are_limited_for_each_workspace(new_api):
    eager, other = new_api(), new_api()
    limit(eager, max_api_requests_per_minute=3)

    # Seven, since a new minute may begin among them.
    refused = [r for _ in range(7) if (r := eager.request("GET", "/runs")).status_code == 429]

    assert 1 <= int(refused[0].headers["Retry-After"]) <= 60
    assert "MAX_API_REQUESTS_PER_MINUTE" in refused[0].json()["error"]["message"]
    assert other.get("/runs")["results"] == []


def test_an_operator_limits_the_active_runs_of_one_workspace(studio, api, wire):
    def set_limits(*changes):
        return chaosstudio("workspace", "limits", api.workspace.pk, *changes, **studio.settings)

    assert "max_active_runs=1\n" in set_limits("max_active_runs=1").stdout
    first = api.start(scenario := api.scenario(wire.url))

    refused = api.request("POST", "/runs", {"scenario": scenario})

    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "10")
    api.post(f"{first.path}/cancel")
    assert api.start(scenario)["status"] == "active"
    assert "Did you mean 'max_active_runs'?" in set_limits("max_active_run=2").stderr


def test_a_workspace_that_holds_much_leaves_memory_for_the_others():
    budget = MemoryBudget(1600)

    assert Reservation(budget, "greedy").grow(1200)
    assert not Reservation(budget, "greedy").grow(100)
    assert Reservation(budget, "modest").grow(100)
