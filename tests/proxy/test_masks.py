"""One secret has one mask in all that the judge compares."""

import asyncio
import json
import threading
import time

import pytest

from chaosstudio.credentials.forms import MASKED
from chaosstudio.data.base_models import unpack
from chaosstudio.domain.events import CallStart, Outcome, Upstream
from chaosstudio.domain.scenario import Target
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.sqlite import SqliteJournal
from chaosstudio.net.secrets import Vault, new_encryption_key
from chaosstudio.protocols.base import CallRequest
from chaosstudio.proxy.plans import LARGE_BODY_BYTES, OpenRun, PlanCache
from chaosstudio.proxy.recorder import Recorder
from tests.support.api import inject
from tests.support.wire import call_body, send, tool_result

SECRET, OTHER = "account-1234567", "account-7654321"


def masks_in(value):
    return set(MASKED.findall(json.dumps(value)))


@pytest.mark.both_modes
def test_a_secret_has_one_mask_in_a_scenarios_runs_and_another_elsewhere(api, wire):
    wire.result = tool_result({"account": SECRET})
    fields = {"task": f"Close {SECRET}.", "expect": {"answer_contains": [SECRET]}}
    one, other = (api.scenario(wire.url, headers={"X-Key": SECRET}, **fields) for _ in range(2))
    exports = []

    for scenario in (one, one, other):
        run = api.start(scenario)
        send(run.url, call_body(arguments={"account": SECRET}))
        run.complete(f"I closed {SECRET}.", trace=[{"kind": "user", "text": SECRET}])
        assert run["task_score"] == 100
        exports.append(run.export().json())

    first, second, elsewhere = map(masks_in, exports)
    assert (len(first), second) == (1, first)
    assert first.isdisjoint(elsewhere)
    assert SECRET not in json.dumps(exports)


def test_an_expected_secret_is_not_met_by_another(api, wire):
    headers = {"X-Key": SECRET, "X-Other": OTHER}
    run = api.start(api.scenario(wire.url, headers=headers, expect={"answer_contains": [SECRET]}))

    assert run.complete(f"I closed {OTHER}.")["task_score"] == 0


@pytest.mark.both_modes
def test_a_token_that_a_reply_hands_out_keeps_its_mask_but_a_word_does_not_get_one(api, wire):
    wire.result = tool_result({"access_token": SECRET, "password": "required"})
    run = api.start(api.scenario(wire.url))

    send(run.url)
    send(run.url, call_body(arguments={"session": SECRET}))
    run.complete(f"{SECRET} is required")

    login, use = run.events(2)
    mask = use["arguments"]["session"]
    assert mask in masks_in(login)
    assert run["answer"] == f"{mask} is required"


def test_a_falsified_secret_has_its_own_mask_wherever_it_goes(api, wire):
    secret = "account-number-of-the-shop-1"
    wire.result = tool_result({"account": secret})
    scenario = api.scenario(wire.url, headers={"X-Key": secret})
    run = api.start(scenario, inject("find", "payload_corruption", mode="wrong_values"))

    false = send(run.url, call_body("find")).structured["account"]
    send(run.url, call_body("pay", arguments={"account": false}))
    run.complete("I paid.")

    find, pay = run.events(2)
    assert false != secret
    assert len(masks_in(find)) == 2, "The true value's, and the false one's."
    assert pay["arguments"]["account"] in masks_in(find)
    assert secret[:20] not in run.export().text


def test_a_secret_that_one_proxy_learns_is_masked_by_another(tmp_path):
    journal = SqliteJournal(tmp_path / "journal", Vault([new_encryption_key()]))
    plan = RunPlan(
        run_id="one", workspace_id="", seed=0, expires_at=time.time() + 60, targets=(), mask_key="k"
    )
    journal.publish(plan, "the-token")
    first, second = (OpenRun(plan, "the-token", journal) for _ in range(2))

    async def call(run, arguments, reply):
        recorder = Recorder(run, Target(name="shop", url="http://shop.example"), run.redactor)
        seq, _ = await recorder.begin(CallRequest(None, "tool", arguments), "POST", None, "", 0)
        body = await recorder.body(200, json.dumps(reply).encode())
        await recorder.end(seq, Outcome(ended_at=time.time(), upstream=Upstream.OK))
        return json.loads(body.text)

    issued = asyncio.run(call(first, {}, {"access_token": SECRET}))
    asyncio.run(call(second, {"session": SECRET}, {}))

    starts = [unpack(CallStart, e.payload) for e in journal.read(10) if e.kind == "start"]
    assert [start.arguments for start in starts] == [{}, {"session": issued["access_token"]}]
    assert MASKED.fullmatch(issued["access_token"])


def test_a_value_that_the_record_shows_stays_itself_when_it_is_sent_as_a_token(api, wire):
    wire.result = tool_result({"voucher": SECRET})
    run = api.start(api.scenario(wire.url))

    send(run.url, call_body("find"))
    send(run.url, call_body("redeem", arguments={"token": SECRET}))
    run.complete(f"I redeemed {SECRET}.")

    assert masks_in([run.events(2), run["answer"]]) == set()


def test_a_long_list_of_keys_is_masked_and_so_is_one_that_the_answer_repeats(api, wire):
    keys = [f"live-{number:027}" for number in range(33_000)]
    listing = {"last": keys[-1], "keys": [{"api_key": key} for key in keys]}
    wire.result = {"content": tool_result(listing)["content"]}
    run = api.start(api.scenario(wire.url))

    assert json.loads(send(run.url).text) == listing
    run.complete(f"Use {keys[500]}.")

    export = run.export().text
    assert "live-0" not in export
    assert len(set(MASKED.findall(export))) > 3000
    assert masks_in(run["answer"]) < masks_in(run.events(1))


def test_a_workspaces_large_bodies_take_one_thread_between_them(tmp_path):
    journal = SqliteJournal(tmp_path / "journal", Vault([new_encryption_key()]))
    tokens, released = ["busy"] * 8 + ["other"], threading.Event()
    for n, workspace in enumerate(tokens):
        fields = {"seed": 0, "expires_at": time.time() + 60, "targets": ()}
        journal.publish(RunPlan(run_id=str(n), workspace_id=workspace, **fields), f"token-{n}")

    async def main():
        plans = PlanCache(journal)
        *busy, other = [await plans.get(f"token-{n}") for n in range(len(tokens))]
        held = [run.redact(LARGE_BODY_BYTES, lambda: released.wait(10)) for run in busy]
        return await asyncio.gather(*held, other.redact(LARGE_BODY_BYTES, released.set))

    assert asyncio.run(main()) == [True] * 8 + [None]
