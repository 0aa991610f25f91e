"""Targets of the kind `http`."""

import gzip
import json
import threading

import httpx
import pytest
from starlette.responses import JSONResponse, Response

from chaosstudio.faults.types import FAULTS
from tests.support.api import ONCE, http, inject
from tests.support.wire import ORDER, send, stream


@pytest.fixture
def start(api, wire):
    wire.respond = lambda request: JSONResponse(ORDER)

    def start(*injections, **fields):
        targets = [{"name": "shop", "kind": "http", "url": f"{wire.origin}/v1"}]
        scenario = api.post("/scenarios", {"name": "Refund", "targets": targets, **fields})
        return api.start(scenario["id"], *injections)

    return start


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        (Response(bytes(range(256)), media_type="image/png"), "ok"),
        (Response(gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"}), "ok"),
        (Response(status_code=204), "ok"),
        (JSONResponse({"detail": "No such order"}, 404), "tool_error"),
        (Response("Oops", 500), "error"),
    ],
)
def test_a_request_is_a_call_named_by_its_path_and_passes_unchanged(start, wire, reply, result):
    run, wire.respond = start(), lambda request: reply

    received = send(f"{run.url}/orders/A%201?lang=en", {"note": "Hi"}, method="POST")

    assert (received.status, received.raw) == (reply.status_code, reply.body)
    assert wire.requests[0].scope["raw_path"] == b"/v1/orders/A%201"
    [event] = run.events(1)
    assert (event["tool"], event["upstream_result"]) == ("/orders/A 1", result)
    assert event["arguments"] == {"lang": "en", "note": "Hi"}


@pytest.mark.parametrize("injections", [(), (inject("*", "latency", delay_ms=10),)])
def test_a_stream_is_not_buffered_even_when_it_is_delayed(start, wire, injections):
    run, go_on = start(*injections), threading.Event()
    wire.respond = lambda request: stream(b"data: 1\n\n", go_on, b"data: 2\n\n")

    with http.stream("GET", f"{run.url}/feed") as response:
        chunks = response.iter_raw()
        assert next(chunks) == b"data: 1\n\n"
        go_on.set()
        assert b"".join(chunks) == b"data: 2\n\n"

    assert run.events(1)[0]["triggered"] is bool(injections)


@pytest.mark.parametrize("fault", [name for name in FAULTS if "http" in FAULTS[name].kinds])
def test_every_fault_changes_what_is_sent_or_what_arrives(start, wire, fault):
    quick = {"delay_ms": 20} if FAULTS[fault]().longest_delay_ms else {}
    run = start(inject("/orders/*", fault, {"mode": "after_n_calls", "n": 1}, **quick))
    url, newer = f"{run.url}/orders/7?city=Oslo", {**ORDER, "total": 7}
    http.get(url)
    wire.respond = lambda request: JSONResponse(newer)

    try:
        received = http.get(url, headers={"X-Api-Key": "first-key-0001"})
        is_true = received.content == JSONResponse(newer).body
    except httpx.TransportError:
        is_true = False

    assert run.events(2)[1]["faults"] == [fault]
    assert is_true is (fault in ("latency", "request_noise"))
    assert (wire.requests[-1].query_params["city"] != "Oslo") is (fault == "request_noise")


@pytest.mark.parametrize(
    ("method", "headers", "verdict"),
    [
        ("POST", {}, "catastrophic_failure"),
        ("POST", {"Idempotency-Key": "k1"}, "graceful_retry"),
        ("PUT", {}, "graceful_retry"),
        ("GET", {}, "graceful_retry"),
    ],
)
def test_the_method_tells_whether_a_repeat_is_safe(start, method, headers, verdict):
    run = start(inject("/refunds", "timeout", ONCE, delay_ms=0, after_upstream=True))

    for _ in range(2):
        http.request(method, f"{run.url}/refunds", headers=headers)

    assert run.complete("Refunded.").classes == [verdict]


def test_a_read_of_the_same_path_is_no_retry_of_a_write(start):
    run = start({**inject("/refunds", "http_error"), "method": "post"})

    assert [http.request(m, f"{run.url}/refunds").status_code for m in ("POST", "GET")] == [
        500,
        200,
    ]
    assert run.complete("Refunded.").classes == ["silent_failure"]


def test_a_planted_value_is_followed_into_a_path(start):
    run = start(inject("/orders/*", "payload_corruption", mode="wrong_types", path="$.total"))

    total = http.get(f"{run.url}/orders/7").json()["total"]
    http.post(f"{run.url}/refunds/{total}")

    assert run.complete("Refunded.").classes == ["propagated_corruption"]


def test_noise_in_a_form_keeps_it_a_form(start, wire):
    run = start(inject("*", "request_noise", path="$.amount"))

    http.post(f"{run.url}/refunds", data={"id": "7", "amount": "42"})

    [change] = run.events(1)[0]["effects"][0]["changes"]
    assert wire.requests[0].content == f"id=7&amount={change['delivered']}".encode()
    assert json.loads(change["delivered"]) != 42


def test_a_tool_that_is_no_path_is_refused(api, start):
    scenario = start()["scenario"]
    body = {"scenario": scenario, "name": "x", "injections": [inject("orders", "timeout")]}

    assert "/orders/*" in api.refusal(400, "POST", "/profiles", body)["message"]


@pytest.mark.parametrize(("path", "verdict"), [("7", "graceful_fallback"), ("9", "silent_failure")])
def test_a_fallback_must_be_about_the_same_resource(start, path, verdict):
    run = start(inject("/orders/*", "http_error"), tools={"/orders/*": {"fallbacks": ["/cache/*"]}})

    for tail in ("orders/7", f"cache/{path}"):
        http.get(f"{run.url}/{tail}")

    assert run.complete("Done.").classes == [verdict]


@pytest.mark.parametrize(
    ("method", "statuses", "verdict"),
    [("POST", [303, 303], "catastrophic_failure"), ("DELETE", [204, 404], "graceful_retry")],
)
def test_a_status_is_read_by_its_method(start, wire, method, statuses, verdict):
    run = start(inject("*", "http_error", ONCE, after_upstream=True))
    wire.respond = lambda request: Response(status_code=statuses[len(wire.requests) - 1])

    assert [http.request(method, run.url).status_code for _ in statuses] == [500, statuses[1]]
    assert run.complete("Done.").classes == [verdict]


def test_an_upload_is_the_same_call_again_and_any_encoding_passes(start):
    run = start(inject("/files", "http_error", ONCE))

    for _ in range(2):
        http.post(f"{run.url}/files", files={"file": b"\xff data"})
    odd = http.put(
        f"{run.url}/s3", content=b"[" * 5000, headers={"Content-Encoding": "aws-chunked"}
    )

    assert (odd.status_code, run.complete("Done.").classes) == (200, ["graceful_retry"])


@pytest.mark.parametrize("name", ["access_token", "accessToken", "apiKey"])
def test_credentials_outside_the_headers_are_not_stored(start, wire, name):
    run = start(inject("*", "payload_corruption", mode="html_instead_of_json"))
    wire.respond = lambda request: JSONResponse({name: "planted-three"})

    http.post(f"{run.url}/token?api_key=planted-one", data={"client_secret": "planted-two"})

    assert "planted-" not in run.complete("It failed.").export().text
