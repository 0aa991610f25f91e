"""Counters are the journal's, so any number of proxies act as one."""

import pytest

from tests.support.api import inject
from tests.support.crowd import all_at_once
from tests.support.wire import send

pytestmark = pytest.mark.cluster_only

CALLS = 1000


def on_both(studio, run, calls):
    origins = [studio.url_of("proxy1"), studio.url_of("proxy2")]
    return [run.url.replace(studio.proxy_url, origins[number % 2]) for number in range(calls)]


def test_a_thousand_calls_at_once_are_numbered_and_faulted_exactly(studio, api, wire):
    run = api.start(
        api.scenario(wire.url),
        inject("*", "http_error", {"mode": "after_n_calls", "n": 300, "times": 50}, status=500),
        inject("*", "http_error", {"mode": "after_n_calls", "n": 990}, status=502),
        inject("*", "latency", {"mode": "probabilistic", "probability": 0.5, "times": 7}),
    )

    statuses = all_at_once(on_both(studio, run, CALLS))

    events = run.events(CALLS)
    assert [event["seq"] for event in events] == list(range(1, CALLS + 1))
    assert sorted(event["arguments"]["number"] for event in events) == list(range(CALLS))
    assert [statuses[event["arguments"]["number"]] for event in events] == (
        [200] * 300 + [500] * 50 + [200] * 640 + [502] * 10
    )
    assert sum("latency" in event["faults"] for event in events) == 7
    assert len(wire.requests) == CALLS - 60


def test_a_seed_damages_a_reply_alike_on_either_proxy(studio, api, wire):
    scenario = api.scenario(wire.url)
    runs = [api.start(scenario, inject("*", "payload_corruption")) for _ in range(2)]

    first, second = (send(on_both(studio, run, 2)[index]) for index, run in enumerate(runs))

    assert first.raw == second.raw != send(wire.url).raw


def test_a_cut_reaches_the_agent_as_a_cut_through_the_balancer(api, wire):
    received = send(api.start(api.scenario(wire.url), inject("*", "partial_response")).url)

    assert (received.status, received.broke_off) == (200, True)
