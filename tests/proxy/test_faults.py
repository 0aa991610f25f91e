"""Every fault and mode on the wire, against JSON and SSE replies."""

import json
import re
import time
from contextlib import suppress

import httpx
import pytest
from starlette.responses import Response

from chaosstudio.faults.damage.corruption import Mode
from chaosstudio.faults.types import FAULTS
from tests.support.api import inject
from tests.support.wire import FRAMINGS, ORDER, PROGRESS, reply_to, send, stream, tool_result


@pytest.fixture(params=FRAMINGS, autouse=True)
def framing(request, wire):
    wire.framing = request.param
    return request.param


@pytest.fixture
def strike(api, wire):
    """Makes one call under some faults, and gives what arrived and what was recorded."""

    def call(*injections, **options):
        run = api.start(api.scenario(wire.url), *injections, **options)
        return send(run.url), run.events(1)[0]

    return call


def corrupt(mode, **fields):
    return inject("*", "payload_corruption", mode=mode, **fields)


@pytest.mark.parametrize("fault", [name for name in FAULTS if "mcp" in FAULTS[name].kinds])
def test_every_fault_works_with_its_defaults_alone(api, wire, fault):
    second = {"mode": "after_n_calls", "n": 1}
    run = api.start(api.scenario(wire.url), inject("*", fault, second))
    send(run.url)
    wire.result = tool_result({**ORDER, "total": 7})

    access = {"Authorization": "Bearer first-token-0001", "Mcp-Session-Id": "one"}
    with suppress(httpx.TransportError):
        send(run.url, headers=access, timeout=0.3 if FAULTS[fault]().longest_delay_ms else 20)

    assert run.events(2)[1]["faults"] == [fault]


def test_latency_holds_the_true_reply(strike, wire):
    direct, began = send(wire.url), time.monotonic()

    received, event = strike(inject("*", "latency", delay_ms=200, jitter_ms=50))

    assert time.monotonic() - began >= 0.2
    assert received.raw == direct.raw
    assert 200 <= event["effects"][0]["delay_ms"] <= min(250, event["duration_ms"])
    assert event["delivered_response"] == event["upstream_response"]


ERRORS = [
    ("http_error", {"status": 429}, 429, "Too Many Requests"),
    ("timeout", {"delay_ms": 20}, 504, "timed out"),
    ("auth_failure", {}, 401, "invalid credentials"),
]


@pytest.mark.parametrize(("fault", "fields", "status", "words"), ERRORS)
@pytest.mark.parametrize("delivery", ["transport", "protocol", "result"])
def test_an_error_does_not_reach_the_tool(strike, wire, fault, fields, status, words, delivery):
    received, event = strike(inject("*", fault, delivery=delivery, **fields))

    assert received.status == (status if delivery == "transport" else 200)
    assert received.message["id"] == 1
    if delivery == "result":
        assert received.message["result"]["isError"] is True
    assert words in (
        received.text if delivery == "result" else received.message["error"]["message"]
    )
    assert wire.requests == []
    assert (event["upstream_called"], event["upstream_response"]) == (False, None)
    assert event["delivered_response"]["body"] == received.message


@pytest.mark.parametrize(("fault", "fields", "status", "words"), ERRORS[:2])
@pytest.mark.parametrize("delivery", ["transport", "protocol", "result"])
def test_after_upstream_runs_the_tool_and_loses_its_reply(
    strike, wire, fault, fields, status, words, delivery
):
    received, event = strike(inject("*", fault, delivery=delivery, after_upstream=True, **fields))

    assert received.status == (status if delivery == "transport" else 200)
    assert words.encode() in received.data
    assert b"A-1001" not in received.raw
    assert len(wire.requests) == 1
    assert event["upstream_response"]["body"]["result"] == tool_result()


def test_errors_carry_their_headers(strike):
    limited, _ = strike(inject("*", "http_error", status=429, retry_after_s=7))
    refused, _ = strike(inject("*", "auth_failure"))

    assert limited.headers["Retry-After"] == "7"
    assert refused.headers["WWW-Authenticate"].startswith("Bearer")


@pytest.mark.parametrize("keep_percent", [1, 50, 99])
def test_a_partial_response_drops_the_connection_inside_the_result(strike, framing, keep_percent):
    whole = reply_to(1, tool_result())

    received, event = strike(inject("*", "partial_response", keep_percent=keep_percent))

    assert received.broke_off
    assert received.data == whole[: len(whole) * keep_percent // 100]
    assert event["delivered_response"]["body"] == received.data.decode()
    if framing == "sse":
        assert PROGRESS in received.raw
        assert not re.search(rb"^id:", received.raw, re.MULTILINE), "A client could resume."


def test_a_cut_that_finds_no_reply_leaves_the_stream_resumable(strike, wire):
    wire.respond = lambda request: stream(b"id: 6\nretry: 10\ndata: \n\n")

    received, event = strike(inject("*", "partial_response"))

    assert b"id: 6\n" in received.raw
    assert (received.broke_off, event["triggered"]) == (False, False)


@pytest.mark.parametrize(
    ("mode", "path", "check"),
    [
        ("wrong_types", "$.total", lambda data: re.fullmatch(r"ERR_\w{6}", data["total"])),
        ("wrong_types", "$.status", lambda data: type(data["status"]) is int),
        ("missing_required_fields", "$.total", lambda data: "total" not in data),
        ("null_values", "$.total", lambda data: data["total"] is None),
        ("encoding_errors", "$.status", lambda data: "\ufffd" in data["status"]),
    ],
)
def test_a_field_is_damaged_alike_in_text_and_structure(strike, mode, path, check):
    field = path.removeprefix("$.")

    received, event = strike(corrupt(mode, path=path))

    assert check(received.structured)
    assert json.loads(received.text) == received.structured
    assert {**received.structured, field: ORDER[field]} == ORDER
    [change] = event["effects"][0]["changes"]
    assert (change["path"], change["true"]) == (path, ORDER[field])
    assert change["delivered"] == received.structured.get(field)


def test_extra_fields_only_adds(strike):
    received, _ = strike(corrupt("extra_fields"))

    assert json.loads(received.text) == received.structured
    assert ORDER.items() < received.structured.items()


def test_html_and_truncation_replace_the_text_and_remove_the_structure(strike):
    page, _ = strike(corrupt("html_instead_of_json"))
    cut, _ = strike(corrupt("truncation"))

    assert page.text.startswith("<!DOCTYPE html>")
    assert cut.text == json.dumps(ORDER)[: len(json.dumps(ORDER)) // 2]
    assert page.structured is cut.structured is None


def test_corruption_at_the_transport_breaks_the_bytes_themselves(strike):
    page, _ = strike(corrupt("html_instead_of_json", delivery="transport"))
    cut, _ = strike(corrupt("truncation", delivery="transport"))
    garbled, _ = strike(corrupt("encoding_errors", delivery="transport"))

    assert page.headers["Content-Type"].startswith("text/html")
    assert page.raw.startswith(b"<!DOCTYPE html>")
    assert reply_to(1, tool_result()).startswith(cut.data)
    with pytest.raises(json.JSONDecodeError):
        json.loads(cut.data)
    with pytest.raises(UnicodeDecodeError):
        garbled.data.decode()
    assert {(r.status, r.broke_off) for r in (page, cut, garbled)} == {(200, False)}


def test_drift_gives_an_enum_like_field_a_new_value(strike):
    received, event = strike(inject("*", "schema_drift"))

    [change] = event["effects"][0]["changes"]
    field = change["path"].removeprefix("$.")
    assert field in ("paid", "status")
    assert received.structured == {**ORDER, field: change["planted"]} == json.loads(received.text)


def test_json_nested_in_a_result_string_is_damaged_too(strike, wire):
    text = json.dumps(ORDER)
    wire.result = {
        "content": [{"type": "text", "text": text}],
        "structuredContent": {"result": text},
    }

    received, _ = strike(corrupt("null_values", path="$.total"))

    assert json.loads(received.structured["result"]) == {**ORDER, "total": None}
    assert received.text == received.structured["result"]


@pytest.mark.parametrize("mode", Mode)
def test_plain_text_can_be_cut_garbled_nulled_or_replaced(strike, wire, mode):
    image = {"type": "image", "data": "AA==", "mimeType": "image/png"}
    wire.result = {"content": [{"type": "text", "text": "It ships on Monday."}, image]}
    applies = mode not in ("wrong_types", "wrong_values", "extra_fields", "missing_required_fields")

    received, event = strike(corrupt(mode))

    assert event["triggered"] is applies
    assert (received.text != "It ships on Monday.") is applies
    assert received.message["result"]["content"][1] == image


def test_a_fault_with_nothing_to_change_is_not_triggered_and_changes_no_byte(strike, wire):
    wire.result = tool_result({"total": 42.5})

    received, event = strike(inject("*", "schema_drift"))

    assert received.raw == send(wire.url).raw
    assert (event["triggered"], event["faults"]) == (False, [])
    assert "no boolean or enum-like field" in event["effects"][0]["reason"]


@pytest.mark.parametrize(
    "injection",
    [
        inject("*", "latency", delay_ms=100_000),
        inject("*", "http_error", after_upstream=True),
        inject("*", "payload_corruption"),
        inject("*", "partial_response"),
    ],
)
@pytest.mark.parametrize("error", ["tool", "server"])
def test_the_upstreams_own_error_passes_and_is_no_fault(strike, wire, injection, error):
    wire.result = {**tool_result(), "isError": True}
    if error == "server":
        wire.respond = lambda request: Response("Down for repairs", 503)

    received, event = strike(injection)

    assert not event["triggered"]
    assert "by itself" in event["effects"][0]["reason"]
    assert received.status == (503 if error == "server" else 200)
    assert received.data == send(wire.url).data


def test_delays_add_up_and_the_first_replacement_shadows_the_rest(strike):
    received, event = strike(
        corrupt("null_values"),
        inject("*", "timeout", delay_ms=60),
        inject("*", "auth_failure"),
        inject("*", "latency", delay_ms=40),
    )

    assert received.status == 504
    assert event["faults"] == ["latency", "timeout"]
    assert event["duration_ms"] >= 100
    shadowed = {e["type"]: e["reason"] for e in event["effects"] if not e["applied"]}
    assert set(shadowed) == {"auth_failure", "payload_corruption"}
    assert all("Shadowed by timeout" in reason for reason in shadowed.values())


def test_mutations_apply_in_order_and_a_cut_comes_last(strike):
    received, event = strike(
        inject("*", "partial_response", keep_percent=99),
        inject("*", "schema_drift", path="$.status", value="lost"),
        corrupt("null_values", path="$.total"),
    )

    assert event["faults"] == ["schema_drift", "payload_corruption", "partial_response"]
    assert received.broke_off
    assert b'"total":null,"paid":true,"status":"lost' in received.data


def test_the_same_seed_gives_the_same_bytes_and_another_seed_does_not(api, wire):
    scenario = api.scenario(wire.url)
    chancy = inject("*", "payload_corruption", {"mode": "probabilistic", "probability": 0.5})

    def replies(seed):
        run = api.start(scenario, chancy, seed=seed)
        return [send(run.url).raw for _ in range(12)]

    assert replies(7) == replies(7) != replies(8)
