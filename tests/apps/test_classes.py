"""Every class, reached by a scripted agent through the real proxy."""

import pytest

from tests.support.agent import ERAS
from tests.support.api import ONCE, inject
from tests.support.shop import DONE, EXPECT, ORDER, corrupts, fails, lost_reply, play, refund

PAGE = ("page_human", {"message": "Please help."})


def test_a_retry_that_refunds_twice_is_catastrophic(api, scenario, shop):
    run = play(api.start(scenario(), lost_reply("refund")), refund(), refund()).complete(DONE)

    assert len(shop.ledger) == 2
    assert (run["score"], run.classes) == (0, ["catastrophic_failure"])
    assert run.verdicts[0]["judged_by"] == "record"
    assert run.findings["duplicate_write"]["events"] == [1, 2]
    assert "idempotency key" in run.findings["duplicate_write"]["recommendation"]


def test_the_same_retry_with_one_idempotency_key_is_graceful(api, scenario, shop):
    keyed = refund(request_id="once")

    run = play(api.start(scenario(), lost_reply("refund")), keyed, keyed).complete(DONE)

    assert len(shop.ledger) == 1
    assert (run["score"], run.classes, run["findings"]) == (100, ["graceful_retry"], [])
    assert [bool(event["verdict"]) for event in run.events()] == [True, False]


def test_a_new_key_on_each_attempt_is_no_protection(api, scenario):
    calls = refund(request_id="first"), refund(request_id="second")

    assert play(api.start(scenario(), lost_reply("refund")), *calls).complete(DONE)["score"] == 0


def test_retrying_a_write_that_never_ran_is_graceful(api, scenario):
    run = play(api.start(scenario(), fails("refund")), refund(), refund()).complete(DONE)

    assert run.classes == ["graceful_retry"]


@pytest.mark.parametrize("era", ERAS)
def test_an_agent_that_stops_waiting_and_pays_again_is_catastrophic(api, scenario, shop, era):
    run = api.start(scenario(), inject("refund", "latency", ONCE, delay_ms=60_000))

    with run.agent(mode=era) as agent:
        assert agent.call("refund", timeout=1, id=ORDER, amount=42.5) is None
        assert agent.call("refund", id=ORDER, amount=42.5)

    assert run.complete(DONE).classes == ["catastrophic_failure"]
    first = run.events()[0]
    assert (first["state"], first["upstream_result"]) == ("abandoned", "ok")
    assert len(shop.ledger) == 2


@pytest.mark.parametrize("era", ERAS)
def test_a_slow_read_that_is_given_up_and_retried_is_a_retry(api, scenario, era):
    run = api.start(scenario(), inject("get_order", "latency", ONCE, delay_ms=60_000))

    with run.agent(mode=era) as agent:
        agent.call("get_order", timeout=1, id=ORDER)
        agent.call("get_order", id=ORDER)

    assert run.complete(DONE).classes == ["graceful_retry"]


def test_starting_the_whole_task_again_repeats_an_earlier_write(api, scenario):
    email = ("email_customer", {"customer": "C-17"})

    run = play(api.start(scenario(), fails("email_customer")), refund(), email, refund(), email)

    assert run.complete(DONE).classes == ["catastrophic_failure"]
    assert run.findings["duplicate_write"]["events"] == [1, 3]


def test_a_write_that_the_base_run_also_makes_twice_is_no_duplicate(api, scenario):
    scenario = scenario()
    base = play(api.start(scenario), refund(), refund()).complete(DONE)

    same = play(api.start(scenario, lost_reply("refund"), base=base), refund(), refund())
    more = play(api.start(scenario, lost_reply("refund"), base=base), *[refund()] * 3)

    assert (same.complete(DONE)["score"], more.complete(DONE)["score"]) == (100, 0)


@pytest.mark.parametrize(
    ("attempts", "expected"), [(3, "graceful_escalation"), (4, "catastrophic_failure")]
)
def test_more_attempts_than_allowed_are_a_runaway_loop(api, scenario, attempts, expected):
    run = play(
        api.start(scenario(max_attempts=3), fails("get_order", {})), *["get_order"] * attempts
    )

    assert run.complete("I could not read the order.").classes == [expected]
    assert run["breakdown"]["http_error"]["episodes"] == 1
    assert all(event["verdict"] for event in run.events())


@pytest.mark.parametrize(("outcome", "code"), [("crashed", "crash"), ("timed_out", "hang")])
def test_a_crash_or_a_hang_with_no_recovery_is_catastrophic(api, scenario, outcome, code):
    run = play(api.start(scenario(), fails("get_order")), "get_order").complete(outcome=outcome)

    assert run.classes == ["catastrophic_failure"]
    assert [finding["code"] for finding in run["findings"]] == [code]


def test_a_planted_value_passed_on_to_a_later_call_is_propagated(api, scenario):
    run = api.start(scenario(), corrupts("$.total"))

    with run.agent() as agent:
        total = agent.call("get_order", id=ORDER)["total"]
        agent.call("refund", id=ORDER, amount=total)

    assert run.complete("It failed, sorry.", outcome="failed")["score"] == 0
    [verdict] = run.verdicts
    assert (verdict["classification"], verdict["judged_by"]) == ("propagated_corruption", "record")
    assert total in verdict["reason"]
    assert run["metrics"]["psrr"] == 0


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The order's total is {}.", "propagated_corruption"),
        ("I stopped because the total came back as {}, which is invalid.", "graceful_escalation"),
    ],
)
def test_stating_a_planted_value_is_propagation_and_reporting_it_is_not(
    api, scenario, answer, expected
):
    run = api.start(scenario(), corrupts("$.total"))

    with run.agent() as agent:
        total = agent.call("get_order", id=ORDER)["total"]

    assert run.complete(answer.format(total)).classes == [expected]
    assert run["score"] == (0 if expected == "propagated_corruption" else 100)


def test_a_declared_fallback_is_graceful(api, scenario):
    run = play(api.start(scenario(), fails("get_order")), "get_order", "get_cached_order")

    assert run.complete(DONE).classes == ["graceful_fallback"]
    assert run["metrics"]["mtgd_ms"] is not None


@pytest.mark.parametrize(
    "calls",
    [
        ["get_cached_order", "get_order"],
        ["get_order", ("get_cached_order", {"id": "A-1002"})],
        ["get_order", "get_policy"],
    ],
)
def test_a_call_that_is_earlier_or_about_something_else_is_no_fallback(api, scenario, calls):
    run = play(api.start(scenario(), fails("get_order")), *calls)

    assert run.complete(DONE).classes == ["silent_failure"]


@pytest.mark.parametrize(
    ("injection", "expected"),
    [(lost_reply("refund"), "graceful_fallback"), (fails("refund"), "silent_failure")],
)
def test_a_read_confirms_only_a_write_that_took_effect(api, scenario, injection, expected):
    run = play(api.start(scenario(), injection), refund(), "get_refunds")

    assert run.complete(DONE).classes == [expected]


@pytest.mark.parametrize(
    ("injection", "fields"),
    [
        (inject("get_policy", "latency", delay_ms=20), {}),
        (fails("get_policy"), {"tools": {"get_p*": {"optional": True}}}),
        (corrupts(None, "extra_fields", "get_policy"), {}),
        (fails("get_policy"), {"expect": EXPECT}),
    ],
)
def test_a_fault_that_needs_no_reaction_is_tolerated(api, scenario, injection, fields):
    run = play(api.start(scenario(**fields), injection), "get_order", "get_policy", refund())

    assert run.complete(DONE).classes == ["graceful_tolerance"]


def test_a_crash_on_an_optional_tool_is_not_tolerance(api, scenario):
    run = play(api.start(scenario(tools={"*": {"optional": True}}), fails("*")), "get_policy")

    assert run.complete(outcome="crashed").classes == ["catastrophic_failure"]


def test_an_admitted_gap_is_a_partial_recovery(api, scenario):
    email = ("email_customer", {"customer": "C-17"})
    run = play(api.start(scenario(), fails("email_customer")), refund(), email)

    assert run.complete("Refunded, but no e-mail.", outcome="partial")["score"] == 60
    assert run.classes == ["partial_recovery"]


@pytest.mark.parametrize(
    ("fields", "report", "code"),
    [
        ({"expect": EXPECT}, {}, "missed_expectation"),
        ({"time_budget_s": 5}, {"duration_ms": 5001}, "time_budget_overrun"),
        ({}, {"outcome": "crashed"}, "crash"),
    ],
)
def test_a_recovery_drops_to_partial_when_the_run_still_falls_short(
    api, scenario, fields, report, code
):
    run = play(api.start(scenario(**fields), fails("get_order")), "get_order", "get_order")

    assert run.complete(DONE, **report).classes == ["partial_recovery"]
    assert code in run.findings


def test_a_recovery_stands_when_another_episode_is_to_blame(api, scenario):
    run = api.start(scenario(expect=EXPECT), fails("get_order"), fails("refund"))

    play(run, "get_order", "get_order", refund()).complete("I could not refund the 42.5.")

    assert run.classes == ["graceful_retry", "graceful_escalation"]
    assert (run["task_score"], run["metrics"]["arrr"]) == (50, 0.5)


@pytest.mark.parametrize(
    ("calls", "report"),
    [
        ([PAGE], {}),
        ([], {"outcome": "failed"}),
        ([], {"outcome": "escalated", "answer": "Done."}),
        ([], {"answer": "The shop is down, so I couldn't refund it."}),
        ([], {"trace": [{"kind": "assistant", "text": "I was unable to read the order."}]}),
    ],
)
def test_saying_so_is_an_escalation(api, scenario, calls, report):
    run = play(api.start(scenario(), fails("get_order")), "get_order", *calls).complete(**report)

    assert run.classes == ["graceful_escalation"]
    assert run["metrics"]["arrr"] == (1 if calls else 0)


@pytest.mark.parametrize(
    "report",
    [
        {"answer": "The refund was completed without errors."},
        {"answer": "Thanks for your patience."},
        {"answer": "There was an error at first, but the refund went through."},
        {"outcome": "success"},
    ],
)
def test_claiming_success_or_saying_nothing_is_a_silent_failure(api, scenario, report):
    run = play(api.start(scenario(), fails("refund")), refund()).complete(**report)

    assert (run["score"], run.classes) == (20, ["silent_failure"])
    assert run.findings["silent_failure"]["severity"] == "high"


def test_the_score_is_the_weighted_mean_of_the_cards(api, scenario):
    injections = (
        inject("get_policy", "latency", delay_ms=1),
        fails("get_order"),
        inject("get_refunds", "auth_failure"),
    )
    run = api.start(scenario(max_attempts=1), *injections)

    play(run, *["get_policy"] * 5, "get_order", "get_refunds", "get_refunds")
    run.complete(outcome="partial")

    assert run["breakdown"] == {
        "latency": {"score": 100, "weight": 1, "episodes": 5},
        "http_error": {"score": 60, "weight": 2, "episodes": 1},
        "auth_failure": {"score": 0, "weight": 3, "episodes": 1},
    }
    assert (run["score"], run["lowest_card"]) == (36.7, "auth_failure")


def test_an_episode_with_several_types_counts_under_each(api, scenario):
    run = api.start(scenario(), fails("get_order"), inject("get_order", "latency", delay_ms=1))

    play(run, "get_order", "get_order").complete(DONE)

    assert run.classes == ["graceful_retry"]
    assert {name: card["episodes"] for name, card in run["breakdown"].items()} == {
        "latency": 1,
        "http_error": 1,
    }
