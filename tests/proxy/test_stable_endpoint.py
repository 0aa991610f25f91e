"""One URL for an agent that runs as a service."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.agent import ERAS, connected_agent
from tests.support.api import inject
from tests.support.processes import eventually
from tests.support.shop import DONE, ORDER, fails
from tests.support.wire import send

pytestmark = pytest.mark.both_modes


def stable_url(api, scenario):
    return api.post(f"/scenarios/{scenario}/endpoint")["endpoints"]["shop"]


@pytest.mark.parametrize("era", ERAS)
def test_one_session_outlives_runs_and_only_a_runs_calls_are_recorded(api, scenario, era):
    scenario, runs = scenario(), []

    with connected_agent(stable_url(api, scenario), mode=era) as agent:
        for _ in range(2):
            assert agent.call("get_order", id=ORDER)
            runs.append(api.start(scenario, fails("get_order")))
            assert [bool(agent.call("get_order", id=ORDER)) for _ in "12"] == [False, True]
            runs[-1].complete(DONE)
        assert agent.call("get_order", id=ORDER)

    assert [(run["score"], len(run.events())) for run in runs] == [(100, 2)] * 2


def test_of_several_active_runs_the_header_picks_one(api, wire):
    scenario = api.scenario(wire.url)
    url, foreign = stable_url(api, scenario), api.start(api.scenario(wire.url))
    api.start(scenario)
    run = api.start(scenario, inject("*", "auth_failure"))

    statuses = [
        send(url, headers={"X-Chaos-Run": name}).status for name in ("", run.id, foreign.id)
    ]

    assert statuses == [409, 401, 410]
    assert wire.requests == []


def test_a_call_still_held_when_its_run_ends_is_answered_but_not_credited(api, wire):
    scenario = api.scenario(wire.url)
    url, run = (
        stable_url(api, scenario),
        api.start(scenario, inject("*", "latency", delay_ms=90_000)),
    )
    with ThreadPoolExecutor() as pool:
        held = pool.submit(send, url)
        eventually(run.events)
        run.complete(DONE)

    assert (held.result().structured["total"], run.classes) == (42.5, ["silent_failure"])


def test_it_follows_its_scenario_until_it_is_revoked(api, wire):
    scenario = api.scenario(wire.url)
    url = stable_url(api, scenario)
    send(url)

    moved = {"name": "shop", "url": f"{wire.url}/v2", "headers": {"X-Key": "added-later"}}
    api.ok("PATCH", f"/scenarios/{scenario}", {"targets": [moved]})
    send(url)
    assert (stable_url(api, scenario), wire.requests[1].url.path) == (url, "/mcp/v2")
    assert wire.requests[1].headers["x-key"] == "added-later"

    api.ok("DELETE", f"/scenarios/{scenario}/endpoint")
    assert send(url).status == 404
    assert stable_url(api, scenario) != url


@pytest.mark.parametrize("change", ["edited", "revoked"])
def test_a_call_in_flight_outlives_an_edit_and_is_not_blamed_for_a_revocation(api, wire, change):
    scenario = api.scenario(wire.url)
    url = stable_url(api, scenario)
    run = api.start(scenario, inject("*", "latency", delay_ms=3000))
    with ThreadPoolExecutor() as pool:
        held = pool.submit(send, url)
        eventually(run.events)
        if change == "edited":
            target = {"name": "shop", "url": wire.url, "headers": {"X-Key": "added-later"}}
            api.ok("PATCH", f"/scenarios/{scenario}", {"targets": [target]})
        else:
            api.ok("DELETE", f"/scenarios/{scenario}/endpoint")

    run.complete(DONE)
    assert (held.exception() is None, run["score"]) == (
        (True, 100) if change == "edited" else (False, None)
    )
