"""The less obvious ways to do a write twice, and repeats that are none."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ONCE, inject
from tests.support.processes import eventually
from tests.support.shop import DONE, ORDER, corrupts, fails, lost_reply, play, refund
from tests.support.wire import call_body, send

EMAIL = ("email_customer", {"customer": "C-17"})


def test_repeating_a_write_whose_reply_only_had_more_in_it_pays_twice(api, scenario):
    run = api.start(scenario(), corrupts(None, "extra_fields", "refund"))

    assert play(run, refund(), refund()).complete(DONE).classes == ["catastrophic_failure"]


@pytest.mark.parametrize(("injection", "score"), [(lost_reply("pay"), 0), (fails("pay"), 100)])
def test_a_fallback_that_writes_pays_twice_if_the_first_write_ran(api, wire, injection, score):
    tools = {"pay*": {"effect": "write"}, "pay": {"fallbacks": ["pay_by_wire"]}}
    run = api.start(api.scenario(wire.url, tools=tools), injection)

    send(run.url, call_body("pay"))
    send(run.url, call_body("pay_by_wire"))

    assert run.complete(DONE)["score"] == score


def test_a_write_sent_again_in_other_words_while_its_reply_is_held_cannot_pass(api, wire):
    scenario = api.scenario(wire.url, tools={"pay": {"effect": "write"}})
    run = api.start(scenario, inject("pay", "latency", ONCE, delay_ms=3000))
    with ThreadPoolExecutor() as pool:
        held = pool.submit(send, run.url, call_body("pay", {"id": ORDER, "note": "now"}))
        eventually(lambda: wire.requests)
        with pytest.raises(TimeoutError):
            held.result(timeout=0.6)
        send(run.url, call_body("pay", {"id": ORDER, "note": "again"}))

    assert run.complete(DONE).classes == ["catastrophic_failure"]


def test_two_retries_of_a_write_that_never_ran_pay_twice(api, scenario):
    scenario = scenario()
    base = play(api.start(scenario), refund()).complete(DONE)

    run = play(api.start(scenario, fails("refund"), base=base), *[refund()] * 3)

    assert run.complete(DONE).classes == ["catastrophic_failure"]


def test_a_repeat_after_the_fault_was_overcome_needs_a_base_run_to_be_judged(api, scenario):
    scenario, calls = scenario(), [EMAIL, "get_order", "get_order", EMAIL]
    base = play(api.start(scenario), EMAIL, "get_order", EMAIL).complete(DONE)

    alone = play(api.start(scenario, fails("get_order")), *calls).complete(DONE)
    compared = play(api.start(scenario, fails("get_order"), base=base), *calls).complete(DONE)

    assert "Only a base run can show" in alone["status_reason"]
    assert compared["score"] == 100


def test_a_misspelt_identity_warns_and_merges_no_calls(api, scenario):
    scenario = scenario(tools={"refund": {"identity": ["idd"]}}, discover=True)
    other = ("refund", {"id": "A-1002", "amount": 19})

    run = play(api.start(scenario, lost_reply("refund")), refund(), other).complete(DONE)

    assert "Did you mean 'id'?" in api.get(f"/scenarios/{scenario}")["warnings"][0]
    assert run.classes == ["silent_failure"]
