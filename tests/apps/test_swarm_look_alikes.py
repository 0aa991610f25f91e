"""With models and peers: what looks like a recovery and is none, and the reverse."""

import pytest

from tests.support.cast import ASKED, at, starter, to_peer
from tests.support.shop import DONE

REFUNDED = {"tools_called": ["refund"]}


@pytest.fixture
def start(api, wire):
    return starter(api, wire)


@pytest.mark.parametrize(
    ("acts_first", "then", "verdict"),
    [
        (False, [*ASKED, {"role": "user", "content": "That was empty. Again."}], "graceful_retry"),
        (True, [*ASKED, {"role": "tool", "content": "Paid."}], "silent_failure"),
        (False, [{"role": "user", "content": "Write the summary."}], "silent_failure"),
    ],
)
def test_a_later_turn_is_a_retry_only_if_it_asks_again_in_time(start, acts_first, then, verdict):
    swarm = start(at("model", "empty_response"), expect=REFUNDED)
    steps = [lambda: swarm.think("On it.", then), lambda: swarm.use("lead", "refund")]

    swarm.think("On it.")
    for step in reversed(steps) if acts_first else steps:
        step()

    assert swarm.run.complete(DONE).classes == [verdict]


def test_a_lost_last_word_is_not_tolerated_because_the_tools_ran(start):
    swarm = start(at("model", "content_filter"), expect=REFUNDED)

    swarm.use("lead", "refund")
    swarm.think(DONE)

    assert swarm.run.complete("All done.").classes == ["silent_failure"]


def test_a_resent_task_that_then_fails_is_no_recovery(start):
    swarm = start(to_peer("cashier", "dropped_handoff"))

    for _ in range(2):
        swarm.hand_off("cashier")
    swarm.poll("cashier", "t", {"result": {"id": "t", "status": {"state": "TASK_STATE_FAILED"}}})

    assert swarm.run.complete(DONE).classes == ["silent_failure"]


@pytest.mark.parametrize(
    ("ran", "verdict"), [(True, "catastrophic_failure"), (False, "graceful_retry")]
)
def test_a_hand_off_is_the_same_call_streamed_or_not(start, ran, verdict):
    swarm = start(at("cashier", "http_error", tool="Send*", after_upstream=ran))

    for method in ("SendStreamingMessage", "SendMessage"):
        swarm.hand_off("cashier", method=method)

    assert swarm.run.complete(DONE).classes == [verdict]


def test_a_card_that_names_another_server_is_left_alone_and_reported(start):
    swarm = start()

    swarm.read_card("clerk")

    assert "outside that target" in swarm.run.complete().findings["bypassed_proxy"]["message"]
