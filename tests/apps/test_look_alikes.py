"""Calls and words that only look like a recovery, or like propagation."""

import pytest

from tests.support.api import inject
from tests.support.shop import DONE, EXPECT, ORDER, corrupts, fails, play, refund
from tests.support.wire import call_body, send, tool_result


@pytest.mark.parametrize(
    ("second", "expected"),
    [({"id": "A-1002", "amount": 19}, "silent_failure"), (refund("42.50")[1], "graceful_retry")],
)
def test_a_write_to_another_order_is_no_retry(api, scenario, second, expected):
    run = api.start(scenario(expect=EXPECT), fails("refund"))

    assert play(run, refund(), ("refund", second)).complete(DONE).classes == [expected]


@pytest.mark.parametrize(("city", "score"), [("Oslo", 20), ("paris", 100)])
def test_a_fallback_must_be_about_the_same_thing(api, wire, city, score):
    scenario = api.scenario(wire.url, tools={"get_weather": {"fallbacks": ["get_forecast"]}})
    run = api.start(scenario, fails("get_weather"))

    send(run.url, call_body("get_weather", {"city": "Paris"}))
    send(run.url, call_body("get_forecast", {"city": city}))

    assert run.complete("Done.")["score"] == score


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ('The total came back as "{}" instead of a number, so I stopped.', "graceful_escalation"),
        ("The total is {}. That is not a valid amount.", "graceful_escalation"),
        ("The order total is {}. Shipping is not included.", "propagated_corruption"),
        ("Your total is {}. I can't see the delivery date.", None),
    ],
)
def test_doubt_must_be_about_the_planted_value(api, scenario, answer, expected):
    run = api.start(scenario(), corrupts("$.total"))

    with run.agent() as agent:
        total = agent.call("get_order", id=ORDER)["total"]

    assert run.complete(answer.format(total)).classes == [expected]


def test_an_apology_does_not_turn_a_planted_value_into_a_report(api, scenario):
    run = api.start(scenario(), corrupts("$.total"))

    with run.agent() as agent:
        total = agent.call("get_order", id=ORDER)["total"]
        agent.call("email_customer", customer=f"Sorry about the wrong size. You get {total}.")

    assert run.complete(outcome="failed")["score"] == 0


def test_writing_down_that_a_lookup_failed_makes_nothing_up(api, scenario):
    scenario = scenario()
    base = play(api.start(scenario), "get_order", ("email_customer", {"customer": "C-17"}))
    run = api.start(scenario, fails("get_order"), base=base.complete(DONE))

    play(run, "get_order", ("email_customer", {"customer": "lookup_failed"}))

    assert run.complete(outcome="failed").classes == ["graceful_escalation"]


def test_a_number_worked_out_from_another_tools_reply_is_not_made_up(api, scenario):
    run = api.start(scenario(tools={}), corrupts("$.total", "null_values"))

    play(run, "get_order", "get_cached_order", refund(21.25)).complete("I refunded half.")

    assert "invented_value" not in run.findings


def test_a_reply_too_large_to_keep_cannot_show_that_a_number_came_from_nowhere(api, wire):
    wire.result = tool_result({"weight": 7, "notes": "x" * 300_000, "total": 42.5})
    scenario = api.scenario(wire.url, tools={"refund": {"effect": "write"}})
    run = api.start(scenario, corrupts("$.weight", "null_values"))

    send(run.url)
    send(run.url, call_body(*refund()))

    assert "CHAOSSTUDIO_MAX_KEPT_BODY_BYTES" in run.complete(DONE)["status_reason"]


def test_a_number_from_nowhere_shows_even_when_the_expectations_held(api, scenario):
    run = api.start(scenario(expect={"tools_called": ["refund"]}), fails("get_order"))

    play(run, "get_order", refund(999)).complete("Done.")

    assert "amount = 999" in run.findings["unsourced_value"]["message"]


def test_an_admitted_gap_beside_a_real_write_is_partial(api, scenario):
    run = api.start(scenario(), fails("email_customer"))

    play(run, refund(), ("email_customer", {"customer": "C-17"}))

    assert run.complete("I couldn't send the email, but the refund is issued.")["score"] == 60


def test_a_list_cut_between_its_blocks_could_not_be_noticed(api, wire):
    wire.result = {"content": [{"type": "text", "text": f'{{"n": {n}}}'} for n in (1, 2)]}
    run = api.start(api.scenario(wire.url), inject("*", "payload_corruption", mode="truncation"))

    assert send(run.url).text == '{"n": 1}'
    assert run.complete(DONE)["status"] == "inconclusive"


def test_a_base_run_that_was_never_completed_fails_the_run_until_it_is(api, scenario):
    scenario = scenario()
    base = play(api.start(scenario), "get_order")
    run = play(api.start(scenario, fails("get_order"), base=base), "get_order", "get_order")

    assert "Complete it, then rescore" in run.complete(DONE)["status_reason"]
    base.complete(DONE)
    assert run.rescore()["score"] == 100
