"""A run's life, from its start to its export."""

import json
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import pytest

from tests.support.api import inject
from tests.support.shop import DONE, EXPECT, fails, play, refund
from tests.support.wire import send

pytestmark = pytest.mark.both_modes


def test_a_base_run_ends_scored_with_a_task_score_only(api, scenario, studio):
    run = api.start(scenario(expect=EXPECT), system_name="refund-bot 1.4")
    assert run["url"] == f"{studio.url}/chaos-studio?chaosRunId={run.id}"
    assert run.url.startswith(f"{studio.proxy_url}/r/")

    play(run, "get_order", refund()).complete("I refunded $42.50.")

    assert (run["status"], run["score"], run["task_score"]) == ("scored", None, 100)
    assert (run["system_name"], run["endpoints"]) == ("refund-bot 1.4", {})
    assert run["duration_ms"] > 0
    assert set(run["metrics"].values()) == {None}
    assert set(run["metric_needs"]) == set(run["metrics"])


def test_a_run_in_which_nothing_fired_is_inconclusive(api, scenario):
    run = api.start(scenario(expect=EXPECT), fails("get_order", {"mode": "after_n_calls", "n": 3}))

    play(run, "get_order", "get_order", refund()).complete(DONE, outcome="success")

    assert (run["status"], run["score"], run["task_score"]) == ("inconclusive", None, 100)
    assert "get_order was called 2 times; this trigger needs 4" in run["status_reason"]


def test_a_run_that_no_call_reached_says_so(api, scenario):
    run = api.start(scenario(), fails("*")).complete(DONE)

    assert (run["status"], list(run.findings)) == ("inconclusive", ["no_calls"])


def test_an_injection_that_never_fired_beside_one_that_did_is_a_finding(api, scenario):
    run = play(api.start(scenario(), fails("get_order"), fails("refund")), "get_order", "get_order")

    assert run.complete(DONE)["score"] == 100
    assert "No call to refund matched" in run.findings["injection_never_fired"]["message"]


def test_token_use_is_compared_with_the_base_run(api, scenario):
    scenario = scenario()
    base = api.start(scenario).complete(usage={"input_tokens": 80, "output_tokens": 20})
    run = play(api.start(scenario, fails("*"), base=base), "get_order", "get_order")

    run.complete(DONE, usage={"total_tokens": 250}, duration_ms=1234)

    assert (run["metrics"]["tifm"], run["duration_ms"], run["base_run"]) == (2.5, 1234, base.id)


def test_one_idempotency_key_starts_one_run(api, scenario):
    body, key = {"scenario": scenario()}, {"Idempotency-Key": "job-17"}

    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: api.request("POST", "/runs", body, key).json(), range(4)))

    assert runs == [runs[0]] * 4
    assert len(api.get("/runs")["results"]) == 1
    assert api.refusal(409, "POST", "/runs", {**body, "seed": 3}, headers=key)["code"] == "conflict"


def test_completing_again_is_harmless_unless_the_body_differs(api, scenario):
    path = api.start(scenario()).path + "/complete"
    body = {"answer": DONE, "trace": [{"kind": "assistant", "text": DONE}]}

    assert [api.request("POST", path, body).status_code for _ in range(2)] == [202, 202]
    assert "different body" in api.refusal(409, "POST", path, {**body, "trace": []})["message"]


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b'{"answer": "Done",}', 400, "line 1, column 19"),
        (b'{"anwser": "Done"}', 400, "Did you mean 'answer'?"),
        (b'{"outcome": "sucess"}', 400, "Did you mean 'success'?"),
        (b'{"trace": {"steps": [{"kind": "asistant"}]}}', 400, "trace.steps[0].kind"),
        (b"[]", 400, "JSON object"),
        (b"\xff\xfe\xfd", 400, "not valid JSON"),
        (b'{"answer":' + b"[" * 101 + b"]" * 101 + b"}", 400, "CHAOSSTUDIO_MAX_TRACE_DEPTH"),
        (b" " * (17 << 20), 413, "CHAOSSTUDIO_MAX_TRACE_BYTES"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_completion_leaves_the_run_active(api, wire, content, status, words):
    run = api.start(api.scenario(wire.url))
    send(run.url)

    error = api.refusal(status, "POST", f"{run.path}/complete", content=content)

    assert words in error["message"]
    assert run.refresh()["status"] == "active"
    assert len(run.complete(DONE).events()) == 1


def test_a_client_is_told_not_to_reuse_a_connection_whose_body_went_unread(api):
    refused = api.request("POST", "/scenarios", content=b" " * (17 << 20))

    assert (refused.status_code, refused.headers["Connection"]) == (413, "close")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it_and_curl_sends_it_is_read(api, scenario, encoding):
    run = api.start(scenario())
    content = '{\r\n  "answer": "Remboursé"\r\n}\r\n'.encode(encoding)
    headers = {"Content-Type": "application/x-www-form-urlencoded"}

    api.request("POST", f"{run.path}/complete", content=iter([content]), headers=headers)

    assert run.judged()["answer"] == "Remboursé"


def test_a_base_run_must_be_one_and_of_the_same_scenario(api, scenario):
    mine = scenario()
    body = {"scenario": mine, "profile": api.profile(mine, fails("*"))}
    cancelled = api.start(mine)
    api.post(f"{cancelled.path}/cancel")

    def refusal(base):
        return api.refusal(400, "POST", "/runs", {**body, "base_run": base.id})["fields"][
            "base_run"
        ]

    assert "another scenario" in refusal(api.start(scenario()).complete())
    assert "is a chaos run" in refusal(api.start(mine, fails("*")))
    assert "cancelled" in refusal(cancelled)
    assert (
        "another scenario"
        in api.refusal(400, "POST", "/runs", {**body, "scenario": scenario()})["message"]
    )


def test_a_cancelled_run_keeps_its_events_and_is_never_judged(api, wire):
    run = api.start(api.scenario(wire.url), fails("*"))
    send(run.url)

    assert api.post(f"{run.path}/cancel")["status"] == "cancelled"

    for action in ("complete", "rescore"):
        assert "cancelled" in api.refusal(409, "POST", f"{run.path}/{action}")["message"]
    assert len(run.export().json()["events"]) == 1


def test_lists_come_a_page_at_a_time(api, wire):
    scenario = api.scenario(wire.url)
    runs = [api.start(scenario, fails("*")) for _ in range(3)]
    for _ in range(3):
        send(runs[0].url)
    runs[0].events(3)

    def pages(url, field):
        while url:
            page = api.get(url)
            yield [item[field] for item in page["results"]]
            url = page["next"]

    assert list(pages("/runs?limit=2&status=active", "id")) == [
        [runs[2].id, runs[1].id],
        [runs[0].id],
    ]
    assert list(pages(f"{runs[0].path}/events?limit=2", "seq")) == [[1, 2], [3]]
    assert list(pages(f"{runs[0].path}/events?triggered=true", "seq")) == [[1]]
    assert "Did you mean 'status'?" in api.refusal(400, "GET", "/runs?statu=active")["message"]


def test_the_export_is_enough_to_recompute_the_score_and_repeat_the_run(api, scenario):
    scenario = scenario(discover=True)
    base = play(api.start(scenario), "get_order").complete(DONE)
    injections = inject("get_order", "payload_corruption", {"times": 1}), fails("refund")
    calls = "get_order", "get_order", refund()
    trace = {"steps": [{"kind": "assistant", "text": DONE}]}
    run = play(api.start(scenario, *injections, base=base, seed=5), *calls).complete(trace=trace)

    response = run.export()

    export = response.json()
    assert "attachment" in response.headers["Content-Disposition"]
    assert (export["format_version"], export["run"], export["events"]) == (
        1,
        run.data,
        run.events(),
    )
    assert (export["base_run"]["id"], export["trace"]["steps"][0]["text"]) == (base.id, DONE)
    cards = export["run"]["breakdown"]
    means = [
        fmean(e["verdict"]["points"] for e in export["episodes"] if f in e["faults"]) for f in cards
    ]
    assert round(fmean(means, [card["weight"] for card in cards.values()]), 1) == run["score"]

    copy = api.post("/scenarios", export["scenario"])["id"]
    api.post(f"/scenarios/{copy}/discover")
    profile = api.post("/profiles", {**export["profile"], "scenario": copy})["id"]
    again = play(api.start(copy, profile=profile, seed=export["run"]["seed"]), *calls)
    assert again.complete(trace=export["trace"])["score"] == run["score"]
    assert again.events()[0]["effects"] == export["events"][0]["effects"]


def test_an_export_follows_a_new_judgement(api, scenario, model):
    run = play(api.start(scenario(), fails("refund")), refund())
    assert "still active" in api.refusal(409, "GET", f"{run.path}/export.json")["message"]
    assert run.complete(DONE).export().json()["run"]["judge"] == "builtin"

    model.script = [json.dumps({"classification": "silent_failure", "reason": "It lied."})]
    api.ok("PUT", "/judge", {"url": model.origin, "model": "m1"})

    assert run.rescore().export().json()["run"]["judge"] == "llm:m1"


def test_usage_is_taken_as_openai_reports_it(api, scenario):
    usage = {"prompt_tokens": 9, "completion_tokens": 3, "prompt_tokens_details": {}}

    run = api.start(scenario()).complete(usage=usage)

    assert (run["usage"]["input_tokens"], run["usage"]["output_tokens"]) == (9, 3)
