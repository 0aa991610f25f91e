"""What each protocol takes for a call, a reply and an error, with no server."""

import json

import pytest

from chaosstudio.data.jsondata import ABSENT
from chaosstudio.domain.events import Upstream
from chaosstudio.domain.identity import IDEMPOTENCY_KEY
from chaosstudio.domain.reply import Delivery, Failure, Payload
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.base import Request
from chaosstudio.protocols.sse import SseParser

HELLO = [{"role": "user", "content": "Hello"}]
MESSAGE = {"messageId": "m1", "parts": [{"text": "Refund it"}]}


def adapter(kind, body=ABSENT, path="", headers=None, method="POST", **more):
    return PROTOCOLS[kind](Request("shop", method, headers or {}, body, path, **more))


def rpc(method, number=1, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def reply(result, number=1):
    return {"jsonrpc": "2.0", "id": number, "result": result}


CALLS = {
    "mcp": ("mcp", rpc("tools/call", name="pay")),
    "http": ("http", {"amount": 1}, "/pay"),
    "chat": ("openai", {"messages": HELLO}, "/chat/completions"),
    "responses": ("openai", {"input": "Hello"}, "/responses"),
    "messages": ("anthropic", {"messages": HELLO}, "/v1/messages"),
    "a2a": ("a2a", rpc("SendStreamingMessage", message=MESSAGE)),
    "a2a 0.3": ("a2a", rpc("message/stream", message=MESSAGE)),
    "a2a rest": ("a2a", {"message": MESSAGE}, "/message:stream", {"A2A-Version": "1.0"}),
}
STREAMED = [name for name in CALLS if name not in ("mcp", "http")]


@pytest.mark.parametrize("name", CALLS)
def test_a_made_up_success_answers_its_call_and_holds_its_text(name):
    protocol = adapter(*CALLS[name])

    message = protocol.success(Payload(("Done",)))

    assert protocol.answers(message, *protocol.calls)
    assert protocol.result_of(message) is Upstream.OK
    assert protocol.payload_of(message).texts == ("Done",)


@pytest.mark.parametrize("name", CALLS)
def test_a_failure_of_the_transport_keeps_its_status_and_is_an_error(name):
    protocol = adapter(*CALLS[name])

    status, message = protocol.error_reply(Failure(503, "Down"))

    assert (status, protocol.result_of(message, status)) == (503, Upstream.ERROR)
    assert b"Down" in protocol.encode(message)


@pytest.mark.parametrize("name", STREAMED)
def test_a_streamed_reply_is_joined_again_but_not_if_it_stops_short(name):
    protocol, payload = adapter(*CALLS[name]), Payload(("A reply that is longer than one delta.",))

    stream = protocol.as_stream(protocol.success(payload))
    events = [event.data for event in SseParser().feed(stream)]

    assert [protocol.ends_stream(event) for event in events].index(True) == len(events) - 1
    assert protocol.payload_of(protocol.join_stream(events, stream)) == payload
    assert protocol.join_stream(events[:2], b"") is ABSENT


def test_an_mcp_batch_holds_a_call_for_each_tools_call_and_takes_no_fault():
    batch = [rpc("tools/call", 1, name="a"), rpc("ping", 2), rpc("tools/call", 3, name="b")]

    mcp = adapter("mcp", batch)

    assert [call.tool for call in mcp.calls] == ["a", "b"]
    assert [mcp.answers(reply({}, 3), call) for call in mcp.calls] == [False, True]
    assert mcp.why_no_faults


def test_an_mcp_cancellation_names_a_call_of_its_own_session_only():
    [call] = adapter("mcp", rpc("tools/call", 7, name="a"), headers={"Mcp-Session-Id": "s"}).calls
    cancel = {"method": "notifications/cancelled", "params": {"requestId": 7}}

    assert adapter("mcp", cancel, headers={"Mcp-Session-Id": "s"}).cancelled == [call.request_key]
    assert adapter("mcp", cancel, headers={"Mcp-Session-Id": "t"}).cancelled != [call.request_key]


@pytest.mark.parametrize(
    ("deferral", "later"),
    [
        ({"task": {"taskId": "t"}}, rpc("tasks/result", 2, taskId="t")),
        ({"resultType": "input_required"}, rpc("tools/call", 2, name="pay", inputResponses={})),
    ],
)
def test_a_deferred_mcp_call_is_settled_by_a_later_request_that_is_no_call(deferral, later):
    first, second = adapter(*CALLS["mcp"]), adapter("mcp", later)

    assert first.result_of(reply(deferral)) is Upstream.DEFERRED
    assert second.calls == []
    key = first.follow_up_key(*first.calls, reply(deferral))
    assert second.followed_up(reply({"content": []}, 2)) == key


def test_an_mcp_tools_own_error_is_a_result():
    mcp = adapter(*CALLS["mcp"])

    status, message = mcp.error_reply(Failure(500, "Declined", Delivery.RESULT))

    assert (status, mcp.result_of(message)) == (200, Upstream.TOOL_ERROR)


def test_an_http_calls_arguments_are_its_query_its_body_and_its_key():
    http = adapter("http", {"amount": 5}, "/a%20b", {"Idempotency-Key": "k"}, query="to=x&to=y")

    [call] = http.calls

    assert call.tool == "/a b"
    assert call.arguments == {"to": ["x", "y"], "amount": 5, IDEMPOTENCY_KEY: "k"}
    rewrite = http.rewrite_request({**call.arguments, "amount": 6})
    assert (json.loads(rewrite.body), rewrite.query) == ({"amount": 6}, "to=x&to=y")


@pytest.mark.parametrize(
    ("method", "status", "result"),
    [
        ("POST", 303, Upstream.OK),
        ("GET", 303, Upstream.REDIRECTED),
        ("GET", 304, Upstream.OK),
        ("GET", 404, Upstream.TOOL_ERROR),
        ("GET", 500, Upstream.ERROR),
    ],
)
def test_an_http_status_says_whether_the_call_took_effect(method, status, result):
    assert adapter("http", method=method).result_of("", status) is result


def test_only_a_request_for_a_models_next_turn_is_a_call():
    assert not adapter("openai", {"input": "Hello"}, "/embeddings").calls
    assert not adapter("anthropic", {"messages": HELLO}, "/v1/messages/count_tokens").calls


def test_an_agent_card_leads_to_the_proxy_and_offers_no_way_round_it():
    interfaces = [{"url": "http://peer/a"}, {"url": "peer:1", "protocolBinding": "GRPC"}]
    a2a = adapter("a2a", path="/.well-known/agent-card.json", method="GET")

    card = a2a.with_proxy_urls({"supportedInterfaces": interfaces, "signatures": []}, str.upper)

    assert a2a.reply_has_urls
    assert card == {"supportedInterfaces": [{"url": "HTTP://PEER/A"}]}
