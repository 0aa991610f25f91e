"""Mocked and replayed targets, through the API and the pages."""

import httpx
import pytest

from tests.apps.test_pages import Form
from tests.support.agent import ERAS, connected_agent
from tests.support.api import ONCE, inject
from tests.support.shop import DONE, EXPECT, ORDER, corrupts, fails, lost_reply, play, refund
from tests.support.visitor import text_of

pytestmark = pytest.mark.both_modes

THE_ORDER = {"id": ORDER, "customer": "C-17", "total": 42.5, "status": "delivered"}
SHOP = [
    {"tool": "get_order", "error": "No such order.", "description": "Look up an order."},
    {"tool": "get_order", "arguments": {"id": ORDER}, "result": THE_ORDER},
    {"tool": "refund", "result": "pending"},
    {"tool": "refund", "result": "no"},
]
BANK = [
    {"path": "/transfers", "method": "post", "status": 201, "result": {"id": "T-1"}},
    {"path": "/transfers/*", "arguments": {"page": 1}, "result": "done"},
    {"path": "/down", "error": "Closed."},
]


def scenario_with(api, **target):
    return api.post("/scenarios", {"name": "Refund", "targets": [{"name": "shop", **target}]})["id"]


@pytest.fixture
def replayed(api, shop):
    """Starts a chaos run that answers from a base run, which looked an order up and refunded it."""

    def start(*injections, **target):
        made = scenario_with(api, url=shop.url, replay=True, **target)
        api.ok("PATCH", f"/scenarios/{made}", {"expect": EXPECT})
        api.post(f"/scenarios/{made}/discover")
        base = play(api.start(made), "get_order", refund()).complete(DONE)
        return api.start(made, *injections, base=base)

    return start


@pytest.mark.parametrize("era", ERAS)
def test_a_mock_lists_its_tools_and_answers_with_no_server(api, era):
    made = scenario_with(api, replies=SHOP)
    found = api.post(f"/scenarios/{made}/discover")["discovered_tools"]

    with api.start(made, fails("get_order")).agent(mode=era) as agent:
        assert [agent.call("get_order", id=ORDER) for _ in range(2)] == [None, THE_ORDER]
        assert agent.result("get_order", {"id": "A-9"}).is_error
        assert [agent.call("refund", id=ORDER) for _ in range(3)] == ["pending", "no", "no"]

    listed = [("get_order", "Look up an order."), ("refund", "")]
    assert [(tool["name"], tool["description"]) for tool in found] == listed
    assert [(tool.name, tool.description or "") for tool in agent.tools] == listed


def test_a_mock_answers_at_a_stable_endpoint_with_no_run(api):
    url = api.post(f"/scenarios/{scenario_with(api, replies=SHOP)}/endpoint")["endpoints"]["shop"]

    with connected_agent(url) as agent:
        assert [agent.call("refund") for _ in range(2)] == ["pending", "no"]


def test_an_http_mock_answers_by_path_method_and_arguments(api):
    run = api.start(scenario_with(api, kind="http", replies=BANK))

    with httpx.Client(base_url=run.url, trust_env=False) as bank:
        paid, *rest = bank.post("/transfers"), *map(bank.get, ("/transfers/1?page=1", "/down"))
        unknown = bank.get("/transfers")

    assert (paid.status_code, paid.json()) == (201, {"id": "T-1"})
    assert [(r.status_code, r.text) for r in rest] == [(200, "done"), (500, '{"error":"Closed."}')]
    assert (unknown.status_code, "no recording" in unknown.text) == (501, True)
    assert run.complete("Done.")["status"] == "failed"
    assert run.findings["unrecorded_call"]["events"] == [4]


def test_an_http_replay_ignores_the_key_but_not_what_a_fault_did_to_the_request(api, shop):
    made = scenario_with(api, kind="http", url=shop.url, replay=True)

    def reset(run, key):
        sent = {"json": {"reason": "the order was damaged"}, "headers": {"Idempotency-Key": key}}
        return httpx.post(f"{run.url}/reset", trust_env=False, **sent).status_code

    base = api.start(made)
    assert reset(base, "first") == 204
    shop.pages.append("Still here.")
    run = api.start(made, inject("/reset", "request_noise", ONCE), base=base.complete("Done."))

    assert [reset(run, "second"), reset(run, "third")] == [501, 204]
    assert shop.pages == ["Still here."]


def test_a_write_that_ran_twice_in_a_replay_is_a_zero_and_pays_nothing(replayed, shop, member):
    run = play(replayed(lost_reply("refund")), "get_order", refund(), "get_refunds", refund())
    active = text_of(member().get(run["url"]))

    assert run.complete(DONE).classes == ["catastrophic_failure"]
    assert len(shop.ledger) == 1
    assert {(e["stand_in"], e["upstream_called"]) for e in run.events()} == {(True, False)}
    assert "Calls are real" not in active
    assert "shop replayed from the base run" in text_of(member().get(run["url"]))


def test_a_crash_after_an_unrecorded_call_is_not_held_against_the_agent(replayed, member):
    run = play(replayed(fails("get_order")), "get_order", "get_cached_order")
    run.complete(outcome="crashed")

    assert (run["status"], run["score"], run["task_score"]) == ("failed", None, None)
    assert "Record that reply in the base run or write it" in run["status_reason"]
    assert {code: one["events"] for code, one in run.findings.items()} == {"unrecorded_call": [2]}
    assert "A request had no recorded reply." in text_of(member().get(run["url"]))


def test_a_recovery_does_not_pass_if_a_later_call_is_unrecorded(replayed):
    run = play(replayed(fails("get_order")), "get_order", "get_order", refund(), "get_policy")

    assert (run.complete(DONE)["status"], run.classes) == ("failed", [None])


def test_a_planted_value_in_an_unrecorded_call_is_a_zero(replayed):
    run = replayed(corrupts("$.total"))
    with run.agent() as agent:
        agent.call("refund", id=ORDER, amount=agent.call("get_order", id=ORDER)["total"])

    assert run.complete(DONE).classes == ["propagated_corruption"]
    assert run.events()[1]["upstream_result"] == "unrecorded"


def test_written_replies_fill_the_gaps_of_a_replay(replayed):
    run = replayed(fails("get_order"), replies=[{"tool": "get_cached_order", "result": THE_ORDER}])

    assert play(run, "get_order", "get_cached_order", refund()).complete(DONE)["score"] == 100


def test_a_replay_needs_a_finished_base_run(api, shop):
    made = scenario_with(api, url=shop.url, replay=True)
    body = {"scenario": made, "profile": api.profile(made, fails("get_order"))}

    assert "Start a run with no profile" in str(api.refusal(400, "POST", "/runs", body))
    unfinished = {**body, "base_run": api.start(made).id}
    assert "Complete it" in str(api.refusal(400, "POST", "/runs", unfinished))


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ({"kind": "openai", "replies": SHOP}, "Only an mcp or http target"),
        ({"kind": "a2a", "url": "http://127.0.0.1:9", "replay": True}, "Only an mcp or http"),
        ({"replies": SHOP, "replay": True}, "needs a server"),
        ({"replies": SHOP, "url": "http://127.0.0.1:9"}, "A mock has no server"),
        ({"replies": BANK}, "goes with an http target"),
        ({"replies": [{"tool": "refund"}]}, "Give a result or an error"),
        ({"replies": [{"tool": "refund", "result": 1, "error": "No."}]}, "either a result or"),
    ],
)
def test_a_mock_or_replay_that_cannot_work_is_refused(api, target, said):
    body = {"name": "Refund", "targets": [{"name": "shop", **target}]}

    assert said in str(api.refusal(400, "POST", "/scenarios", body))


def test_the_form_keeps_replies_and_explains_bad_ones(api, member):
    made, owner = scenario_with(api, replies=SHOP), member()
    before, page = api.get(f"/scenarios/{made}")["targets"], f"/scenarios/{made}"
    fields = Form(owner.get(page)).fields

    assert owner.post(page, {**fields, "action": "discover"}).status_code == 200
    refused = owner.post(page, {**fields, "targets[0].replies": "- {tool: refund"})

    assert (refused.status_code, "not valid YAML" in refused.text) == (422, True)
    assert api.get(f"/scenarios/{made}")["targets"] == before


def test_a_benchmark_keeps_its_replies(api):
    api.profile(made := scenario_with(api, replies=SHOP), fails("get_order"))
    path = f"/registry/{api.post('/registry', {'scenario': made})['id']}"

    with api.start(api.post(f"{path}/install", {"name": "Copy"})["id"]).agent() as agent:
        assert agent.call("get_order", id=ORDER) == THE_ORDER
    assert "No such order." in api.request("GET", f"{path}/chaos.yaml").text
