"""The record stays whole, readable and free of secrets, whatever passes through."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from chaosstudio.credentials.forms import MASKED
from tests.support.api import Api, inject
from tests.support.processes import Studio, dead_url, eventually
from tests.support.wire import send, tool_result

SECRET = "sk-live-0123456789abcdefghijklmnopqrstuvwxyzABCD"


def raw_call(arguments):
    return b'{"id":1,"method":"tools/call","params":{"name":"a","arguments":%s}}' % arguments


@pytest.mark.parametrize(
    ("arguments", "recorded"), [(b'{"x":"caf\xe9"}', "caf\ufffd"), (b'{"x":1e999}', "Infinity")]
)
def test_a_call_with_odd_bytes_is_recorded_as_valid_json(api, wire, arguments, recorded):
    run = api.start(api.scenario(wire.url))
    wire.respond = lambda request: wire.usual_response(type("Plain", (), {"content": "{}"}))

    send(run.url, content=raw_call(arguments))

    assert wire.requests[0].content == raw_call(arguments)
    assert run.events(1)[0]["arguments"] == {"x": recorded}


@pytest.mark.parametrize(
    "injection",
    [
        inject("*", "partial_response", keep_percent=55),
        inject("*", "payload_corruption", mode="truncation"),
        inject("*", "payload_corruption", mode="encoding_errors"),
    ],
)
def test_a_secret_that_a_fault_cut_in_two_is_still_redacted(api, wire, injection):
    wire.result = tool_result({"key": SECRET})
    scenario = api.scenario(wire.url, headers={"Authorization": f"Bearer {SECRET}"})
    run = api.start(scenario, injection)

    assert SECRET[:10].encode() in send(run.url).raw

    stored = json.dumps(run.events(1))
    assert SECRET[:10] not in stored
    assert SECRET[-10:] not in stored


def test_an_answer_loses_the_judges_key_and_headers_that_have_since_changed(api, wire, model):
    scenario = api.scenario(wire.url, headers={"X-Key": SECRET})
    run = api.start(scenario)
    api.ok("PUT", "/judge", {"url": f"{model.origin}/v1", "model": "m", "api_key": "judge-key-1"})
    target = {"name": "shop", "url": wire.url, "headers": {}}
    api.ok("PATCH", f"/scenarios/{scenario}", {"targets": [target]})

    assert MASKED.sub("*", run.complete(f"{SECRET} judge-key-1")["answer"]) == "* *"


def test_a_target_that_is_down_at_the_handshake_is_named_as_the_cause(api):
    with dead_url() as url:
        run = api.start(api.scenario(url), inject("*", "timeout"))
        assert send(run.url, {"jsonrpc": "2.0", "id": 1, "method": "initialize"}).status == 502

    assert "connection refused" in run.complete(outcome="crashed")["status_reason"]
    assert list(run.findings) == ["crash", "upstream_error"]


def test_stopping_the_proxy_during_a_call_is_never_scored_as_the_agents_doing(tmp_path, wire):
    with Studio(tmp_path) as own, ThreadPoolExecutor() as pool:
        api = Api(own.url, own.new_key())
        run = api.start(api.scenario(wire.url), inject("*", "latency", delay_ms=60_000))
        held = pool.submit(send, run.url)
        eventually(lambda: wire.requests)

        own.child("proxy").terminate()

        assert held.exception(30)
        assert run.complete("Done.")["score"] is None
        assert "The proxy was stopped during this call" in run["status_reason"]
