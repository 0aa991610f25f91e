"""Runs that the client records."""

import pytest

from tests.support.shop import FAULT, ONE_FAILED_CALL, START, fails

pytestmark = pytest.mark.both_modes


@pytest.fixture
def run(api, scenario):
    return api.start(scenario(), fails("get_order"), recorded_by="client")


def test_sending_the_record_twice_changes_nothing(api, run):
    for _ in range(2):
        api.post(f"{run.path}/events", {**ONE_FAILED_CALL, "count": 1})

    assert run.endpoints == {}
    assert (run.complete("Done.")["score"], len(run.events())) == (20, 1)
    assert "closed" in api.refusal(409, "POST", f"{run.path}/events", ONE_FAILED_CALL)["message"]


@pytest.mark.parametrize("count", [None, 2])
def test_a_record_with_no_count_or_too_few_calls_is_never_scored(api, run, count):
    api.post(f"{run.path}/events", {**ONE_FAILED_CALL, "count": count})

    assert "The record is incomplete" in run.complete(outcome="failed")["status_reason"]


@pytest.mark.parametrize(
    "body",
    [
        {"starts": {1: {**START, "target": "bank"}}},
        {"starts": {1: {**START, "matched": [3]}}},
        {"starts": {1: {**START, "started_at": 1e300}}},
        {"starts": {10**9: START}},
        {"outcomes": {1: {"ended_at": 2, "upstream": "ok", "effects": [{**FAULT, "type": "x"}]}}},
    ],
)
def test_what_could_not_have_happened_in_this_run_is_refused(api, run, body):
    assert api.refusal(400, "POST", f"{run.path}/events", body)["code"] == "invalid"


def test_a_run_that_the_studio_records_takes_no_events(api, scenario):
    error = api.refusal(409, "POST", f"{api.start(scenario()).path}/events", ONE_FAILED_CALL)

    assert "recorded_by" in error["message"]
