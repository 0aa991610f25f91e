"""`replay: until_fault`, with each API's real client. Calls are counted at the model's server."""

import re
import uuid
from datetime import UTC, datetime

import pytest

from tests.support.api import ONCE, inject
from tests.support.function_agent import LOOPS, TASK, Chat, HeldResponses, Responses, Thread, Tools
from tests.support.refund_policies import DONE, LOOK_UP
from tests.support.visitor import Visitor, session_of, text_of

WITHHELD = inject("refund", "http_error", ONCE)


@pytest.fixture
def base_of(api, llm):
    """Makes a base run, and returns a function that starts a chaos run against it."""

    def make(loop=Chat, streams=False, tools=Tools, task=TASK):
        url = llm.origin + loop.path
        targets = [
            {"name": "llm", "kind": loop.kind, "url": url, "replay": "until_fault"},
            {"name": "tools", "kind": "functions", "model": "llm"},
        ]
        scenario = api.post("/scenarios", {"name": "Refund", "task": TASK, "targets": targets})
        base = api.start(scenario["id"])
        base.complete(loop(base.url, streams, tools()).answer(task))
        llm.seen.clear()
        return lambda *injections: api.start(scenario["id"], *injections, base=base)

    return make


def replayed_in(run):
    return [event["replayed"] for event in run.events() if event["target"] == "llm"]


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
def test_no_turn_before_the_fault_is_live_and_every_later_one_is(base_of, llm, loop, streams):
    run = base_of(loop, streams)(WITHHELD)
    agent = loop(run.url, streams)

    run.complete(answer := agent.answer())

    assert (answer, agent.tools.ran.count("refund")) == (DONE, 1)
    assert [len(uses) for uses in llm.seen] == [2, 3, 4]
    assert "500" in llm.seen[0][-1].text
    assert run["model_calls"] == {"live": 3, "replayed": 2}
    assert run.classes == ["graceful_retry"]


@pytest.mark.both_modes
def test_the_fault_fires_though_the_live_model_would_now_go_another_way(base_of, llm, api, studio):
    run = base_of()(inject("refund", "timeout", ONCE, after_upstream=True))
    llm.policy = lambda uses: "The refund timed out, so I cannot tell if it went through."

    run.complete(Chat(run.url).answer())

    assert replayed_in(run) == [True, True, False]
    assert run["status"] == "scored"
    visitor = Visitor(studio.url, session_of(api.workspace, "viewer"))
    assert "Replayed" in text_of(visitor.get(f"/chaos-studio?chaosRunId={run.id}&event=1"))


class Tickets(Tools):
    """Its replies have a new id and time in every run."""

    def get_order(self, order_id):
        self.ticket = str(uuid.uuid4())
        return {"ticket": self.ticket, "at": datetime.now(UTC).isoformat()}

    def refund(self, order_id, amount):
        self.given = order_id
        return "Refunded."


def passes_the_ticket_on(uses):
    if len(uses) == 1:
        return [("refund", {"order_id": re.split("['\"]", uses[0].text)[3], "amount": 42.5})]
    return DONE if uses else [LOOK_UP]


def test_new_ids_and_timestamps_still_match_and_the_replay_passes_them_on(base_of, llm):
    llm.policy = passes_the_ticket_on
    run = base_of(tools=Tickets)(inject("refund", "empty_response"))
    agent = Chat(run.url, tools=Tickets())

    agent.answer()

    assert agent.tools.given == agent.tools.ticket
    assert replayed_in(run.complete()) == [True, True, False]


@pytest.mark.parametrize("loop", [HeldResponses, Thread])
def test_a_history_that_the_provider_holds_never_has_the_base_runs_ids(base_of, llm, loop):
    def reads_the_policy_first(uses):
        return [("get_policy", {})] if len(uses) == 1 else passes_the_ticket_on(uses[:1] + uses[2:])

    llm.policy = reads_the_policy_first
    run = base_of(loop, tools=Tickets)(inject("refund", "empty_response"))
    agent = loop(run.url, tools=Tickets())

    agent.answer()

    assert agent.tools.given == agent.tools.ticket
    assert agent.tools.ticket in llm.seen[-1][0].text


def test_a_reply_that_the_provider_holds_is_live_if_it_would_need_a_new_id(base_of, llm):
    llm.policy = passes_the_ticket_on
    run = base_of(Responses, tools=Tickets)(inject("refund", "empty_response"))

    Responses(run.url, tools=Tickets()).answer()

    assert replayed_in(run.complete()) == [True, False, False]


def test_a_request_that_the_base_run_did_not_make_is_live(base_of):
    run = base_of(task="Refund it.")(WITHHELD)

    Chat(run.url).answer("Refund it, please.")

    assert not any(replayed_in(run.complete()))


def test_a_turn_after_a_fault_is_live_even_if_the_base_run_had_it(base_of):
    run = base_of()(inject("m-1", "http_error", ONCE) | {"target": "llm"})

    Chat(run.url).answer()

    assert run.complete()["model_calls"]["live"] == 3


def test_a_damaged_call_that_the_agent_turned_down_was_not_passed_on(base_of):
    damage = inject("*", "payload_corruption", ONCE, mode="wrong_types", path="$.order_id")
    run = base_of()(damage | {"target": "llm"})
    agent = Chat(run.url)
    agent.history = [agent.user(TASK)]
    _, [(_, _, arguments)] = agent.ask()

    run.complete(agent.answer())

    assert not isinstance(arguments["order_id"], str)
    assert run.classes == ["graceful_retry"]
