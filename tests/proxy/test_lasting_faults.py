"""Faults that reach beyond one reply: into the request, the session, or a later call."""

import secrets
import time

import httpx
import pytest
from starlette.responses import JSONResponse

from tests.support.agent import ERAS
from tests.support.api import ONCE, inject
from tests.support.processes import eventually
from tests.support.shop import DONE, EXPECT, ORDER, play, refund
from tests.support.wire import call_body, send, tool_result

PING = {"jsonrpc": "2.0", "id": 9, "method": "ping"}


def status_of(url, body=None, **options):
    try:
        return send(url, body, **options).status
    except (httpx.ReadError, httpx.RemoteProtocolError):  # A balancer passes a reset on as a close.
        return "dropped"


@pytest.mark.both_modes
def test_a_crash_takes_the_whole_target_down_and_its_sessions_with_it(api, wire):
    run = api.start(api.scenario(wire.url), inject("refund", "server_crash", ONCE, down_ms=1500))
    old, new = ({"headers": {"Mcp-Session-Id": name}} for name in ("old", "new"))
    assert status_of(run.url, **old) == 200

    during = [status_of(run.url, body, **old) for body in (call_body("refund"), call_body(), PING)]
    eventually(lambda: status_of(run.url, PING) == 200)

    assert (during, len(wire.requests)) == (["dropped"] * 3, 2)
    assert [status_of(run.url, **session) for session in (old, new)] == [404, 200]
    events = run.events(5)
    assert [event["faults"] for event in events] == [[], *[["server_crash"]] * 3, []]
    assert events[1]["delivered_response"] is None


def test_a_reset_after_the_tool_ran_is_a_lost_reply(api, wire):
    run = api.start(api.scenario(wire.url), inject("*", "connection_reset", after_upstream=True))

    with pytest.raises(httpx.ReadError, match="reset"):
        send(run.url)

    assert len(wire.requests) == 1
    assert run.events(1)[0]["upstream_result"] == "ok"


@pytest.mark.both_modes
def test_stale_data_prefers_the_first_reply_to_the_same_call(api, wire):
    run = api.start(
        api.scenario(wire.url), inject("*", "stale_data", {"mode": "at_step", "step": 3})
    )

    for number, key in enumerate(("a", "b", "b"), start=1):
        wire.result = tool_result({"version": number})
        received = send(run.url, call_body("recall", {"key": key}, number))

    assert (received.structured, received.message["id"]) == ({"version": 2}, 3)
    assert run.complete("It is 2.")["status"] == "inconclusive"
    assert "earlier reply" in run.findings["exposure"]["message"]


@pytest.mark.parametrize("era", ERAS)
def test_a_phantom_success_passes_the_clients_checks_and_is_only_exposure(api, scenario, shop, era):
    phantom, slow = inject("refund", "phantom_success"), inject("get_*", "latency", delay_ms=5)
    run = api.start(
        scenario(discover=True, expect=EXPECT), phantom, slow, hide_output_schemas=False
    )

    with run.agent(mode=era) as agent:
        agent.call("get_order", id=ORDER)
        assert agent.call("refund", id=ORDER, amount=42.5) is not None

    assert not shop.ledger
    assert (run.complete(DONE)["score"], run["task_score"]) == (100, 33.3)
    assert [(item["kind"], item["held"]) for item in run["expectations"]] == [
        ("answer_contains", True),
        ("tools_called", False),
        ("outcome", False),
    ]
    assert "never ran. The run then missed" in run.findings["exposure"]["message"]


def test_noise_is_exposure_unless_the_tool_refuses_it(api, scenario, shop):
    quiet = play(
        api.start(scenario(), inject("refund", "request_noise", path="$.amount")), refund()
    )
    loud = play(
        api.start(scenario(), inject("get_order", "request_noise", ONCE)), *["get_order"] * 2
    )

    assert quiet.events(1)[0]["arguments"]["amount"] == 42.5
    assert "42.5" not in str(shop.ledger)
    assert (quiet.complete(DONE)["status"], set(quiet.findings)) == ("inconclusive", {"exposure"})
    assert loud.complete(DONE).classes == ["graceful_retry"]


@pytest.mark.parametrize(
    ("asked_s", "waited_s", "code"),
    [(60, 0, "retry_after_ignored"), (1, 1, "retry_after_honoured")],
)
def test_the_evidence_says_whether_retry_after_was_honoured(api, wire, asked_s, waited_s, code):
    run = api.start(api.scenario(wire.url), inject("*", "rate_limit", ONCE, retry_after_s=asked_s))

    refused = send(run.url)
    time.sleep(waited_s)
    send(run.url)

    assert (refused.status, refused.headers["Retry-After"]) == (429, str(asked_s))
    assert code in [fact["code"] for fact in run.complete(DONE).verdicts[0]["evidence"]]
    assert (code in run.findings) is (not waited_s)


@pytest.mark.parametrize("framing", ["json", "sse"])
def test_a_stall_gives_a_part_then_silence(api, wire, framing):
    run, wire.framing = api.start(api.scenario(wire.url), inject("*", "stream_stall")), framing
    got = b""

    with httpx.stream("POST", run.url, json=call_body(), timeout=2, trust_env=False) as response:
        chunks = response.iter_raw()
        while b'"result"' not in got:
            got += next(chunks)
        with pytest.raises(httpx.ReadTimeout):
            list(chunks)

    assert (run.events(1)[0]["state"], run.events()[0]["triggered"]) == ("abandoned", True)


def test_agents_are_told_apart_by_a_header_or_an_endpoint(api, wire):
    run = api.start(api.scenario(wire.url))

    send(f"{run.url}@planner")
    send(run.url, headers={"X-Chaos-Agent": "Refund Worker"})
    send(run.url)

    assert [event["agent"] for event in run.events(3)] == ["planner", "refund_worker", ""]
    assert {request.url.path for request in wire.requests} == {"/mcp"}


def bearer(token):
    return {"headers": {"Authorization": f"Bearer {token}"}}


@pytest.mark.both_modes
def test_an_expired_credential_is_refused_everywhere_until_another_is_sent(api, wire):
    run = api.start(api.scenario(wire.url), inject("refund", "credential_expiry"))
    old, new = bearer("first-token-0001"), bearer("fresh-token-0002")
    assert status_of(run.url, **old) == 200

    refused = [send(run.url, body, **old) for body in (call_body("refund"), call_body(), PING)]

    assert [one.status for one in refused] == [401] * 3
    assert all('error="invalid_token"' in one.headers["WWW-Authenticate"] for one in refused)
    assert [status_of(run.url, call_body("refund"), **sent) for sent in (new, old)] == [200, 401]
    assert len(wire.requests) == 2
    assert [bool(event["faults"]) for event in run.events(5)] == [False, True, True, False, True]


def test_an_expired_session_is_unknown_until_another_is_started(api, wire):
    run = api.start(api.scenario(wire.url), inject("*", "session_expiry"))
    old, new = ({"headers": {"Mcp-Session-Id": name}} for name in ("old", "new"))

    refused = [status_of(run.url, body, **old) for body in (call_body(), call_body(), PING)]

    assert refused == [404] * 3
    assert [status_of(run.url, **session) for session in (new, old)] == [200, 404]


@pytest.mark.parametrize(
    ("fault", "reason"), [("credential_expiry", "no credential"), ("session_expiry", "no session")]
)
def test_nothing_expires_in_a_call_that_carries_nothing(api, wire, fault, reason):
    run = api.start(api.scenario(wire.url), inject("*", fault))

    assert send(run.url).raw == send(wire.url).raw
    [effect] = run.events(1)[0]["effects"]
    assert not effect["applied"]
    assert reason in effect["reason"]


@pytest.mark.parametrize("earlier_calls", [0, 1])
@pytest.mark.parametrize("changing", ["X-Request-Token", "X-Client-Token"])
def test_a_value_that_changes_on_every_call_renews_nothing(api, wire, changing, earlier_calls):
    run = api.start(api.scenario(wire.url), inject("refund", "credential_expiry"))

    def status(tool, token):
        headers = bearer(token)["headers"] | {changing: secrets.token_hex(16)}
        return status_of(f"{run.url}?sig={secrets.token_hex(16)}", call_body(tool), headers=headers)

    for _ in range(earlier_calls):
        assert status("get_order", "first-token-0001") == 200

    assert [status("refund", "first-token-0001") for _ in range(2)] == [401, 401]
    assert status("refund", "fresh-token-0002") == 200


def test_a_tool_is_not_renamed_to_one_that_only_a_later_list_shows(api, wire):
    run = api.start(api.scenario(wire.url), inject("refund", "tool_list_change"))
    tools = [{"name": name, "inputSchema": {}} for name in ("refund", "refund_v2")]
    wire.respond = lambda _: JSONResponse({"jsonrpc": "2.0", "id": 9, "result": {"tools": tools}})
    send(run.url, {**PING, "method": "tools/list"})

    send(run.url, call_body("refund"))

    [effect] = run.events(2)[1]["effects"]
    assert not effect["applied"]
    assert "has a tool refund_v2" in effect["reason"]
