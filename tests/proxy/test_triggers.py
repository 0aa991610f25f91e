"""Which calls an injection hits."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import inject
from tests.support.wire import call_body, send

pytestmark = pytest.mark.both_modes


@pytest.fixture
def start(api, wire):
    def start(trigger=None, tool="*", **match):
        return api.start(api.scenario(wire.url), {**inject(tool, "http_error", trigger), **match})

    return start


def hit(received):
    return [number for number, reply in enumerate(received, start=1) if reply.status == 500]


@pytest.mark.parametrize(
    ("trigger", "calls"),
    [
        ({}, [1, 2, 3, 4, 5, 6]),
        ({"times": 2}, [1, 2]),
        ({"mode": "after_n_calls", "n": 3}, [4, 5, 6]),
        ({"mode": "after_n_calls", "n": 3, "times": 1}, [4]),
        ({"mode": "at_step", "step": 2}, [2]),
        ({"mode": "first_call_only"}, [1]),
        ({"mode": "probabilistic", "probability": 0}, []),
        ({"mode": "probabilistic", "probability": 1, "times": 3}, [1, 2, 3]),
    ],
)
def test_each_trigger_fires_on_its_calls(start, trigger, calls):
    run = start(trigger)

    assert hit([send(run.url) for _ in range(6)]) == calls
    run.events(6)
    [tally] = run.refresh()["injections"]
    assert (tally["matched"], tally["fired"]) == (6, len(calls))


def test_the_agent_can_name_its_step_in_a_header_or_in_meta(start):
    run = start({"mode": "at_step", "step": 7, "times": 2})
    in_meta = call_body(_meta={"chaosstudio/step": 7})

    received = [
        send(run.url, headers={"X-Chaos-Step": "6"}),
        send(run.url, headers={"X-Chaos-Step": "7"}),
        send(run.url, in_meta),
        send(run.url, in_meta),
        send(run.url, headers={"X-Chaos-Step": "soon"}),
    ]

    assert hit(received) == [2, 3]
    assert [event["step"] for event in run.events(5)] == [6, 7, 7, 7, 5]


def test_an_injection_counts_only_the_calls_that_match_it(start):
    run = start({"mode": "after_n_calls", "n": 1}, "get_*", arguments={"id": 2}, method="post")
    calls = [("refund", 2), ("get_a", 2), ("get_a", 1), ("get_a", "2"), ("get_b", 2.0)]

    assert hit([send(run.url, call_body(tool, {"id": id_})) for tool, id_ in calls]) == [5]


def test_counts_hold_under_concurrent_calls(start):
    run = start({"mode": "after_n_calls", "n": 20, "times": 5})

    with ThreadPoolExecutor(20) as pool:
        received = list(pool.map(lambda _: send(run.url), range(100)))

    events = run.events(100)
    assert len(hit(received)) == 5
    assert [event["seq"] for event in events] == list(range(1, 101))
    assert [event["seq"] for event in events if event["triggered"]] == [21, 22, 23, 24, 25]
