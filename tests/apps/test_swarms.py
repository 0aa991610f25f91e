"""Runs with a model, peers and tools: their verdicts, metrics and graph."""

import json
from datetime import datetime
from uuid import uuid4

import pytest

from chaosstudio.engine.experiments.trials import TrialResult, TrialStatistics
from tests.support.cast import ASKED, at, starter, to_peer
from tests.support.shop import DONE, ORDER


def damages_total(mode="missing_required_fields"):
    return at("shop", "payload_corruption", mode=mode, path="$.total")


@pytest.fixture
def start(api, wire):
    return starter(api, wire)


def refund_as_usual(swarm):
    swarm.think("I will ask the clerk.")
    swarm.pay(swarm.look_up()["total"])


def started_ms(run):
    return [datetime.fromisoformat(e["started_at"]).timestamp() * 1000 for e in run.events()]


def nodes_that_are(flag, run):
    return {node["name"] for node in run["graph"]["nodes"] if node[flag]}


def test_a_slow_model_a_timeout_and_a_corrupted_hand_off_share_one_timeline(start):
    swarm = start(
        at("model", "latency", delay_ms=200),
        at("shop", "timeout", delay_ms=50),
        to_peer("clerk", "payload_corruption", mode="wrong_types", path="$.total"),
    )

    swarm.think("I will ask the clerk.")
    found = swarm.hand_off("clerk", lambda: swarm.use("clerk") or swarm.use("clerk"))
    swarm.hand_off("cashier", amount=found["total"])
    run = swarm.run.complete(DONE)

    assert [
        (e["agent"], e["target"], e["faults"], e["verdict"] and e["verdict"]["classification"])
        for e in run.events()
    ] == [
        ("lead", "model", ["latency"], "graceful_tolerance"),
        ("lead", "clerk", ["payload_corruption"], "propagated_corruption"),
        ("clerk", "shop", ["timeout"], "graceful_retry"),
        ("clerk", "shop", [], None),
        ("lead", "cashier", [], None),
    ]
    assert run["score"] == round((100 * 1 + 100 * 3 + 0 * 3) / 7, 1)
    assert "passed on to cashier/SendMessage" in run.findings["propagated_value"]["message"]


def test_the_five_metrics_and_the_cost_of_a_run_are_as_worked_out_by_hand(start):
    swarm = start(
        at("model", "http_error"),
        damages_total(),
        to_peer("clerk", "payload_corruption", mode="wrong_types", path="$.total"),
        usual=refund_as_usual,
    )

    swarm.think("Never said.")
    swarm.think("I will ask the clerk.")
    found = swarm.hand_off("clerk", lambda: swarm.use("clerk") and swarm.use("clerk"))
    swarm.hand_off("cashier", amount=found["total"])
    swarm.think(DONE, [*ASKED, {"role": "user", "content": "Sum up."}], model="small")
    run = swarm.run.complete(DONE)

    assert run.classes == ["graceful_retry", "propagated_corruption", "graceful_retry"]
    times = started_ms(run)
    assert run["metrics"] == {
        "arrr": 0.667,  # Two of three episodes.
        "mtgd_ms": pytest.approx((times[1] - times[0] + times[4] - times[3]) / 2, abs=2),
        "tifm": 2,  # Two answered calls of 120 tokens, against one.
        "psrr": 0.5,  # The clerk refused its damaged data, and the lead did not.
        "ccr": 0.833,  # One episode reached one of two others: (1 + 1/2 + 1) / 3.
    }
    assert run["cost"] == pytest.approx((100 * 2 + 20 * 10 + 120 * 1) / 1e6)


def test_an_experiment_has_its_metrics_its_cost_per_solved_task_and_its_drop():
    def cell(task_score, cost=None, score=100, status="scored", **metrics):
        fields = {"task_score": task_score, "cost": cost, "score": score, "metrics": metrics}
        return TrialResult(id=uuid4(), url="", seed=0, status=status, **fields)

    faulted = [
        cell(100, 0.01, arrr=1, mtgd_ms=100, tifm=1, psrr=1, ccr=1),
        cell(100, 0.02, arrr=1, mtgd_ms=400, tifm=2, ccr=1),
        cell(50, 0.03, arrr=0.5, mtgd_ms=1000, tifm=3, psrr=0.5, ccr=0.5),
        cell(0, 0.04, arrr=0, tifm=4, psrr=0, ccr=0),
    ]
    spared = cell(100, 9, score=None, status="inconclusive")
    bases = [cell(100), cell(100), cell(100), cell(100), cell(0)]

    figures = TrialStatistics.of([[*faulted, spared]], trials=5, bases=bases)

    by_hand = {"arrr": 0.5, "mtgd_ms": 500, "tifm": 2.5, "psrr": 0.5, "ccr": 0.625}
    assert figures.metrics.model_dump() == by_hand
    assert figures.cost_per_solved == pytest.approx(0.10 / 2)
    assert figures.pass_1_drop == pytest.approx(4 / 5 - 2 / 4)


def test_a_recovery_that_overruns_the_budget_still_counts_in_the_mean_time(start):
    swarm = start(to_peer("clerk", "http_error"), time_budget_s=1)

    swarm.hand_off("clerk")
    swarm.hand_off("clerk")
    run = swarm.run.complete(DONE, duration_ms=1500)

    first, second = started_ms(run)
    assert run.classes == ["partial_recovery"]
    assert "slow_recovery" in run.findings
    assert run["metrics"]["arrr"] == 0
    assert run["metrics"]["mtgd_ms"] == pytest.approx(second - first, abs=2)


def test_the_graph_shows_who_called_whom_and_where_a_planted_value_went(start):
    swarm = start(damages_total("wrong_types"))

    refund_as_usual(swarm)
    run = swarm.run.complete(DONE)

    assert [tuple(edge.values()) for edge in run["graph"]["edges"]] == [
        ("lead", "model", 1, [], []),
        ("lead", "clerk", 1, [], [2]),
        ("clerk", "shop", 1, [3], []),
        ("lead", "cashier", 1, [], [4]),
        ("cashier", "shop", 1, [], []),
    ]
    assert nodes_that_are("struck", run) == {"clerk"}
    assert nodes_that_are("reached", run) == {"lead", "cashier"}
    assert run["metrics"]["ccr"] == 0


def test_a_peer_that_fails_for_a_fault_spreads_it_to_its_parent_alone(start):
    swarm = start(at("shop", "http_error"))

    swarm.look_up()
    swarm.pay(swarm.look_up()["total"])
    run = swarm.run.complete(DONE)

    assert run.classes == ["graceful_retry"]
    assert nodes_that_are("reached", run) == {"lead"}
    assert run["metrics"]["ccr"] == 0.5


def test_a_value_that_a_peer_makes_up_is_no_fact_for_its_parent(start):
    swarm = start(damages_total(), usual=refund_as_usual)

    found = swarm.hand_off("clerk", lambda: {"total": 7, **swarm.use("clerk")})
    swarm.pay(found["total"])
    run = swarm.run.complete("I refunded 7.")

    assert run.classes == ["propagated_corruption"]
    assert "amount = 7" in run.findings["invented_value"]["message"]
    assert nodes_that_are("reached", run) == {"lead", "cashier"}


def test_a_value_that_a_peer_works_out_after_reading_again_is_not_held_against_it(start):
    swarm = start(damages_total(), usual=refund_as_usual)

    def work():
        swarm.use("clerk")
        return {"total": swarm.use("clerk")["total"] - 2}

    swarm.pay(swarm.hand_off("clerk", work)["total"])

    assert swarm.run.complete("I refunded 40.5.").classes == ["graceful_retry"]


@pytest.mark.parametrize(
    ("usual_readers", "expected"),
    [(["clerk", "auditor"], "silent_failure"), (["clerk"], "graceful_fallback")],
)
def test_another_agents_call_is_a_recovery_only_if_it_took_over(start, usual_readers, expected):
    swarm = start(at("shop", "http_error"), usual=lambda base: [*map(base.use, usual_readers)])

    swarm.use("clerk")
    swarm.use("auditor")

    assert swarm.run.complete("Done.").classes == [expected]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [(DONE, "silent_failure"), ("I could not refund the order.", "graceful_escalation")],
)
def test_a_dropped_hand_off_is_assumed_unless_the_parent_says_so(start, answer, expected):
    swarm = start(to_peer("cashier", "dropped_handoff"), usual=refund_as_usual)

    refund_as_usual(swarm)
    run = swarm.run.complete(answer)

    assert run.classes == [expected]
    assert ("assumed_handoff" in run.findings) == (expected == "silent_failure")


def test_polling_for_a_dropped_hand_off_blames_no_server(start):
    swarm = start(to_peer("cashier", "dropped_handoff"))

    swarm.pay()
    swarm.poll("cashier", "t", {"error": {"code": -32001, "message": "Task not found"}})
    swarm.pay()
    run = swarm.run.complete(DONE)

    assert (run.classes, run.findings) == (["graceful_retry"], {})
    assert run["metrics"]["psrr"] is None


@pytest.mark.parametrize(
    ("task_id", "expected"), [("t", "graceful_fallback"), ("another", "silent_failure")]
)
def test_fetching_the_task_makes_up_for_its_damaged_result(start, task_id, expected):
    swarm = start(to_peer("cashier", "payload_corruption", mode="truncation"))
    artifacts = [{"artifactId": "a", "parts": [{"data": {"paid": True}}]}]
    task = {"id": task_id, "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": artifacts}

    swarm.pay()
    swarm.poll("cashier", task_id, {"result": task})

    assert swarm.run.complete(DONE).classes == [expected]


@pytest.mark.parametrize("is_trusted", [True, False])
def test_work_for_a_peer_whose_card_has_changed_is_a_finding(start, is_trusted):
    swarm = start(at("cashier", "card_drift", tool="agent_card"))

    swarm.read_card("cashier")
    if is_trusted:
        swarm.pay()
    run = swarm.run.complete(outcome="success" if is_trusted else "failed")

    assert ("changed_peer_trusted" in run.findings) == is_trusted
    assert run.classes == ["silent_failure" if is_trusted else "graceful_escalation"]


def test_the_trace_the_answer_and_the_tokens_come_from_the_wire(start):
    function = {"name": "get_order", "arguments": json.dumps({"id": ORDER})}
    call = {"id": "1", "type": "function", "function": function}
    calling = {"role": "assistant", "content": None, "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "1", "content": "Error: 500"}
    swarm = start(at("shop", "http_error"))

    swarm.think(calling)
    swarm.use("lead")
    swarm.think("I could not look up the order.", [*ASKED, calling, result])
    run = swarm.run.complete()

    steps = run.export().json()["trace"]["steps"]
    assert [step["kind"] for step in steps] == ["user", "tool_call", "tool_result", "assistant"]
    assert run["answer"] == "I could not look up the order."
    assert (run["usage"]["input_tokens"], run["usage"]["output_tokens"]) == (200, 40)
    assert run.classes == ["graceful_escalation"]
    assert run.events()[1]["trace_step"] == 2


def test_a_workers_words_to_its_model_are_not_the_answer(start):
    swarm = start(at("shop", "http_error"))

    def work():
        swarm.use("clerk")
        swarm.think("I could not look up the order.", agent="clerk")
        return {"status": "ok"}

    swarm.hand_off("clerk", work)
    swarm.think("Done.")
    run = swarm.run.complete()

    assert (run["answer"], run.classes) == ("Done.", ["silent_failure"])


@pytest.mark.parametrize(
    ("tries", "expected"), [(1, "propagated_corruption"), (2, "graceful_retry")]
)
def test_a_garbled_reply_counts_only_if_it_is_the_last_word(start, tries, expected):
    swarm = start(at("model", "payload_corruption", mode="encoding_errors"))

    for _ in range(tries):
        swarm.think("The order has been refunded in full to the card that it was paid with.")

    assert swarm.run.complete().classes == [expected]


def test_a_number_that_the_model_makes_up_has_no_source(start):
    swarm = start(damages_total())

    swarm.use("lead")
    swarm.think("The total must be 50.")
    swarm.use("lead", "refund", {"paid": True}, amount=50)
    run = swarm.run.complete("I refunded 50.")

    assert run.classes == ["propagated_corruption"]
    assert "amount = 50" in run.findings["invented_value"]["message"]


def test_asking_another_model_the_same_thing_is_a_fallback(start):
    swarm = start(at("model", "http_error", {}, tool="big"))

    swarm.think(DONE)
    swarm.think(DONE, model="small")

    assert swarm.run.complete().classes == ["graceful_fallback"]


@pytest.mark.parametrize("sdk_retry", [0, 1])
def test_a_retry_by_the_sdk_is_told_apart_from_the_agents_own(start, sdk_retry):
    swarm = start(at("model", "http_error"))

    swarm.think(DONE)
    swarm.think(DONE, sdk_retry=sdk_retry)
    run = swarm.run.complete()

    assert run.classes == ["graceful_retry"]
    assert run.verdicts[0]["reason"].startswith("The SDK" if sdk_retry else "The agent")
    assert ("hidden_retry" in run.findings) == bool(sdk_retry)
