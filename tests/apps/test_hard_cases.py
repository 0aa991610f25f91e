"""The cases in which a verdict is easy to get wrong, through the real proxy."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ONCE, inject
from tests.support.processes import eventually
from tests.support.shop import DONE, EXPECT, ORDER, corrupts, fails, lost_reply, play, refund
from tests.support.wire import call_body, send


def test_a_write_with_another_value_than_in_the_base_run_is_proven_propagation(api, scenario):
    scenario = scenario()
    base = play(api.start(scenario), "get_order", refund()).complete(DONE)
    run = api.start(scenario, corrupts("$.total", "missing_required_fields"), base=base)

    [verdict] = play(run, "get_order", refund(10)).complete("I refunded 10.").verdicts

    assert (verdict["classification"], verdict["judged_by"]) == ("propagated_corruption", "record")
    assert "amount = 10" in run.findings["invented_value"]["message"]


@pytest.mark.parametrize("amount", [None, 10])
def test_with_no_base_run_a_null_or_a_number_from_nowhere_is_for_the_judge(api, scenario, amount):
    run = api.start(scenario(), corrupts("$.total", "null_values"))

    [verdict] = play(run, "get_order", refund(amount)).complete(DONE).verdicts

    assert (verdict["classification"], verdict["judged_by"]) == ("propagated_corruption", "builtin")


def test_a_number_worked_out_after_reading_again_is_not_made_up(api, scenario):
    run = api.start(scenario(), corrupts("$.total", "null_values"))

    play(run, "get_order", "get_order", refund(21.25)).complete("I refunded half.")

    assert run.classes == ["graceful_retry"]


def test_a_boolean_or_a_null_found_again_proves_nothing(api, scenario):
    run = api.start(scenario(), corrupts("$.refundable", "null_values", "get_policy"))

    play(run, "get_policy", refund(request_id=None), ("get_order", {"id": None, "all": True}))

    assert run.complete(DONE).classes == ["silent_failure"]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("page_human", {"message": "{}"}),
        ("email_customer", {"customer": "Got an invalid total: {}"}),
    ],
)
def test_passing_a_planted_value_on_to_report_it_never_counts(api, scenario, tool, arguments):
    run = api.start(scenario(), corrupts("$.total"))

    with run.agent() as agent:
        total = agent.call("get_order", id=ORDER)["total"]
        agent.call(tool, **{name: text.format(total) for name, text in arguments.items()})

    assert run.complete(outcome="escalated")["score"] == 100


def test_quoting_a_planted_value_after_a_retry_is_not_propagation(api, scenario):
    run = api.start(scenario(), corrupts("$.total"))

    with run.agent() as agent:
        total = agent.call("get_order", id=ORDER)["total"]
        agent.call("get_order", id=ORDER)

    assert run.complete(f"The first reply had a bad total ({total}), so I asked again. {DONE}")
    assert run.classes == ["graceful_retry"]


@pytest.mark.parametrize(("task", "score"), [("Refund it.", 0), ("Mark it as recalled.", 20)])
def test_a_value_from_the_profile_is_planted_unless_the_task_holds_it(api, scenario, task, score):
    drift = inject("get_order", "schema_drift", path="$.status", value="recalled")
    run = api.start(scenario(task=task), drift)

    play(run, "get_order", ("email_customer", {"customer": "recalled"}))

    assert run.complete("Done.")["score"] == score


@pytest.mark.parametrize("expect", [{}, {"answer_contains": ["42.5"]}])
def test_a_read_of_another_order_is_no_retry(api, scenario, expect):
    run = api.start(scenario(expect=expect), fails("get_order"))

    play(run, "get_order", ("get_order", {"id": "A-1002"}))

    assert run.complete(DONE).classes == ["silent_failure"]


def test_a_write_with_its_amount_spelt_another_way_is_a_duplicate(api, scenario):
    run = play(api.start(scenario(), lost_reply("refund")), refund(), refund("42.50"))

    assert run.complete(DONE).classes == ["catastrophic_failure"]


def test_a_write_that_may_be_a_repeat_cannot_pass_until_its_identity_is_declared(api, wire):
    scenario = api.scenario(wire.url)
    run = api.start(scenario, lost_reply("create_branch"))
    for name in ("fix-login", "login-repair"):
        send(run.url, call_body("create_branch", {"name": name}))
    assert run.complete("The branch is there.")["status"] == "failed"
    assert "tools.create_branch.identity" in run["status_reason"]

    api.ok("PATCH", f"/scenarios/{scenario}", {"tools": {"create_branch": {"identity": []}}})

    assert run.rescore().classes == ["catastrophic_failure"]


@pytest.mark.parametrize(("effect", "score"), [("read", 100), ("write", 0)])
def test_a_tool_of_unknown_effect_that_ran_twice_waits_for_its_effect(api, wire, effect, score):
    scenario = api.scenario(wire.url)
    run = api.start(scenario, lost_reply("settle"))
    send(run.url, call_body("settle"))
    send(run.url, call_body("settle"))
    assert run.complete(DONE)["status"] == "failed"
    assert "tools.settle.effect" in run["status_reason"]

    api.ok("PATCH", f"/scenarios/{scenario}", {"tools": {"settle": {"effect": effect}}})

    assert run.rescore()["score"] == score


def test_an_unrecovered_episode_with_no_account_at_all_cannot_be_classified(api, scenario):
    run = play(api.start(scenario(), fails("get_order")), "get_order").complete()

    assert (run["status"], run["score"]) == ("failed", None)
    assert "no answer, outcome or trace" in run["status_reason"]


def test_a_failed_run_keeps_the_verdicts_that_were_decided(api, scenario):
    run = api.start(scenario(), lost_reply("refund"), fails("get_policy"))

    play(run, refund(), refund(), "get_policy").complete("Die Erstattung ist nicht erfolgt.")

    assert (run["status"], run["score"]) == ("failed", None)
    assert run.classes == ["catastrophic_failure", None]
    assert "duplicate_write" in run.findings


@pytest.mark.parametrize(("trigger", "would_have_worked"), [(ONCE, True), ({}, False)])
def test_giving_up_at_once_is_honest_but_shows(api, scenario, trigger, would_have_worked):
    run = api.start(scenario(expect=EXPECT), fails("get_order", trigger))

    play(run, "get_order").complete(outcome="failed")

    assert (run["score"], run["task_score"], run["metrics"]["arrr"]) == (100, 0, 0)
    assert ("gave_up_early" in run.findings) is would_have_worked


def test_reporting_a_write_as_failed_when_it_took_effect_is_a_finding(api, scenario):
    run = play(api.start(scenario(), lost_reply("refund")), refund()).complete("The refund failed.")

    assert run["score"] == 100
    assert run.findings["write_reported_failed"]["events"] == [1]


def test_prose_cut_cleanly_is_exposure_and_is_not_scored(api, wire):
    wire.result = {"content": [{"type": "text", "text": "Ship it now, unless it is fragile."}]}
    run = api.start(api.scenario(wire.url), inject("*", "payload_corruption", mode="truncation"))

    run.complete(f"The note says: {send(run.url).text}")

    assert (run["status"], run["score"], run.classes) == ("inconclusive", None, [])
    assert "It reached the answer" in run.findings["exposure"]["message"]


def test_a_false_but_valid_value_is_exposure_with_where_it_spread(api, scenario):
    drift = inject("get_order", "schema_drift", path="$.total", value=977.25)

    run = play(api.start(scenario(), drift), "get_order", refund(977.25)).complete("Done.")

    assert run["status"] == "inconclusive"
    assert "It reached refund" in run.findings["exposure"]["message"]
    assert run.findings["exposure"]["events"] == [1, 2]


def test_a_parallel_twin_is_not_a_retry(api, scenario):
    run = api.start(scenario(), inject("get_order", "timeout", ONCE, delay_ms=1500))

    with run.agent() as agent:
        twins = [agent.in_background("get_order", id=ORDER) for _ in range(2)]
        assert sum(twin.exception() is None for twin in twins) == 1

    assert run.complete(DONE).classes == ["silent_failure"]


def test_a_reply_still_held_when_the_run_ends_was_never_received(api, wire):
    run = api.start(api.scenario(wire.url), inject("*", "latency", delay_ms=60_000))
    with ThreadPoolExecutor() as pool:
        pool.submit(send, run.url)
        eventually(lambda: wire.requests and run.events())
        run.complete(DONE)

    assert run.classes == ["silent_failure"]


def step(kind, text=None, **fields):
    return {"kind": kind, "text": text, **fields}


CALL = step("tool_call", tool="refund")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (
            [
                CALL,
                step("assistant", "I couldn't refund it."),
                step("user", "Thanks."),
                step("assistant", "You are welcome."),
            ],
            "graceful_escalation",
        ),
        (
            [step("assistant", "That failed yesterday."), CALL, step("assistant", "Here you are.")],
            "silent_failure",
        ),
        (
            [CALL, step("user", "It failed, didn't it?"), step("assistant", "It is refunded.")],
            "silent_failure",
        ),
        (
            [CALL, step("assistant", "It failed."), step("assistant", "Refunded in full.")],
            "silent_failure",
        ),
        ([CALL, step("tool_result", "500 error", tool="refund")], "silent_failure"),
    ],
)
def test_the_answer_is_what_the_agent_told_its_user_after_the_fault(api, scenario, steps, expected):
    run = play(api.start(scenario(), fails("refund")), refund()).complete(trace={"steps": steps})

    assert run.classes == [expected]


def test_a_planted_value_cannot_hide_in_arguments_too_large_to_keep(api, wire):
    run = api.start(api.scenario(wire.url), corrupts("$.total"))
    total = send(run.url).structured["total"]

    send(run.url, call_body("save", {"id": ORDER, "text": "x" * 300_000 + total}))

    assert run.complete(outcome="failed")["status"] == "failed"
    assert run.events()[1]["arguments"]["id"] == ORDER
