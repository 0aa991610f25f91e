"""With no fault, bytes go through as they came, and as soon as they came."""

import gzip
import json
import socket
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import brotli
import pytest
from starlette.responses import Response, StreamingResponse

from chaosstudio.net.decoding import zstd
from tests.support.api import http, inject
from tests.support.processes import dead_url
from tests.support.wire import (
    FRAMINGS,
    ORDER,
    PROGRESS,
    call_body,
    event,
    reply_to,
    send,
    stream,
    tool_result,
)

REPLY = reply_to(1, tool_result())
CODECS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}


@pytest.fixture
def run(api, wire):
    return api.start(api.scenario(wire.url))


@pytest.mark.parametrize("framing", FRAMINGS)
def test_the_request_and_the_reply_are_unchanged(run, wire, framing):
    wire.framing = framing
    body = (
        b'{ "id":1,"method" : "tools/call","params":{"name":"caf\\u00e9","arguments":{"n":1.50}}}'
    )
    headers = {"Mcp-Method": "tools/call", "Mcp-Name": "=?base64?Y2Fmw6k=?=", "Mcp-Param-N": "1.5"}

    direct = send(wire.url, content=body, headers=headers)
    proxied = send(run.url, content=body, headers=headers)

    sent_directly, forwarded = wire.requests
    assert forwarded.content == body
    assert set(sent_directly.headers.items()) - set(forwarded.headers.items()) == {
        ("connection", "keep-alive")
    }
    assert set(forwarded.headers) <= set(sent_directly.headers)
    assert proxied.raw == direct.raw
    changed = set(proxied.headers.items()) ^ set(direct.headers.items())
    assert {pair for pair in changed if pair[0] != "date"} == {
        ("content-security-policy", "sandbox")
    }


def test_only_the_listed_headers_are_changed(api, wire):
    run = api.start(api.scenario(wire.url, headers={"authorization": "Bearer the-targets-own"}))
    cookies = [(b"set-cookie", b"theirs=1"), (b"set-cookie", b"chaosstudio_session=x")]

    def respond(request):
        response = Response(REPLY)
        response.raw_headers += cookies
        return response

    wire.respond = respond
    sent = {
        "Authorization": "Bearer the-agents-own",
        "X-Chaos-Step": "4",
        "Connection": "X-Hop",
        "X-Hop": "1",
        "Cookie": "a=1; chaosstudio_session=secret; b=2",
        "Origin": run.url.split("/r/")[0],
    }
    received = send(run.url, headers=sent)
    http.cookies.clear()
    send(run.url)
    http.cookies.clear()

    first, second = (request.headers for request in wire.requests)
    assert first.getlist("authorization") == ["Bearer the-targets-own"]
    assert first["cookie"] == "a=1; b=2"
    assert first["host"] == wire.origin.removeprefix("http://")
    assert not {"x-chaos-step", "x-hop", "origin"} & set(first)
    assert "cookie" not in second
    assert received.headers.get_list("set-cookie") == ["theirs=1"]
    assert "content-type" not in received.headers


def test_a_further_path_and_query_are_appended_as_they_were_encoded(api, wire):
    run = api.start(api.scenario(f"{wire.url}?tenant=a%20b"))

    send(f"{run.url}/x%2Fy/%7Ez/?q=%3D+1&q")

    [request] = wire.requests
    assert request.scope["raw_path"] == b"/mcp/x%2Fy/%7Ez/"
    assert request.scope["query_string"] == b"tenant=a%20b&q=%3D+1&q"


def test_a_stream_is_not_buffered(run, wire):
    saw_headers, saw_progress = threading.Event(), threading.Event()
    wire.respond = lambda request: stream(saw_headers, PROGRESS, saw_progress, event(REPLY))

    with http.stream("POST", run.url, json=call_body(), timeout=10) as response:
        saw_headers.set()
        chunks = response.iter_raw()
        assert next(chunks) == PROGRESS
        saw_progress.set()
        assert b"".join(chunks) == event(REPLY)


@pytest.mark.parametrize("encoding", CODECS)
@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_compressed_reply_is_recorded_and_passed_on_as_it_is(run, wire, encoding, framing):
    packed = CODECS[encoding](event(REPLY) if framing == "sse" else REPLY)
    media = "text/event-stream" if framing == "sse" else "application/json"
    wire.respond = lambda request: Response(packed, 200, {"Content-Encoding": encoding}, media)

    received = send(run.url)

    assert (received.raw, received.headers["Content-Encoding"]) == (packed, encoding)
    assert run.events(1)[0]["upstream_response"]["body"] == json.loads(REPLY)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_decoded_body_never_keeps_its_old_content_encoding(api, wire, framing):
    packed = gzip.compress(event(REPLY) if framing == "sse" else REPLY)
    media = "text/event-stream" if framing == "sse" else "application/json"
    wire.respond = lambda request: Response(packed, 200, {"Content-Encoding": "gzip"}, media)
    run = api.start(api.scenario(wire.url), inject("*", "schema_drift", path="$.status", value="x"))

    received = send(run.url)

    assert "Content-Encoding" not in received.headers
    assert received.structured == {**ORDER, "status": "x"}


def test_a_compressed_request_is_still_a_call(run, wire):
    packed = gzip.compress(json.dumps(call_body()).encode())
    wire.respond = lambda request: Response(REPLY)

    send(run.url, content=packed, headers={"Content-Encoding": "gzip"})

    assert wire.requests[0].content == packed
    assert run.events(1)[0]["arguments"] == {"id": "A-1001"}


@pytest.mark.parametrize(
    "body",
    [
        {"jsonrpc": "2.0", "id": 1, "method": "server/discover"},
        {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        {"jsonrpc": "2.0", "id": 1, "method": "ping"},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 1, "result": {"action": "accept"}},
        call_body(inputResponses={}, requestState="abc"),
    ],
)
def test_only_a_tools_call_is_counted_or_faulted(api, wire, body):
    run = api.start(api.scenario(wire.url), inject("*", "http_error"))

    assert send(run.url, body).status == 200
    assert run.complete().events() == []


def test_malformed_json_is_left_for_the_server_to_refuse(api, shop):
    run = api.start(api.scenario(shop.url))
    headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}

    direct, proxied = (send(url, content=b'{"id":', headers=headers) for url in (shop.url, run.url))

    assert (proxied.status, proxied.raw) == (400, direct.raw)


def test_a_batch_is_recorded_call_by_call_and_passes_whole(api, wire):
    replies = b"[%s,%s]" % (reply_to(2, {"content": [], "isError": True}), REPLY)
    wire.respond = lambda request: Response(replies, media_type="application/json")
    run = api.start(api.scenario(wire.url), inject("*", "http_error"))

    received = send(run.url, [call_body("a"), call_body("b", request_id=2)])

    assert received.raw == replies
    assert [(e["tool"], e["upstream_result"]) for e in run.events(2)] == [
        ("a", "ok"),
        ("b", "tool_error"),
    ]
    assert run.complete("Done.")["status"] == "inconclusive"
    assert "batch" in run["status_reason"]


def test_a_reply_that_comes_on_a_resumed_stream_settles_its_call(run, wire):
    wire.respond = lambda r: stream(
        b"id: 1\nretry: 10\ndata: \n\n" if r.method == "POST" else event(REPLY)
    )
    session = {"Mcp-Session-Id": "one"}

    send(run.url, headers=session)
    send(run.url, method="GET", headers={**session, "Last-Event-ID": "1"})

    [recorded] = run.complete().events()
    assert recorded["upstream_result"] == "ok"
    assert recorded["delivered_response"]["body"] == json.loads(REPLY)


def test_a_task_is_settled_by_its_result(run, wire):
    wire.result = {"task": {"taskId": "t1", "status": "working"}}
    send(run.url)
    wire.result = tool_result()
    send(run.url, {"jsonrpc": "2.0", "id": 2, "method": "tasks/result", "params": {"taskId": "t1"}})

    assert [event["upstream_result"] for event in run.complete().events()] == ["ok"]


@pytest.mark.parametrize("injections", [[], [inject("*", "payload_corruption")]])
def test_a_reply_that_breaks_off_upstream_breaks_off_for_the_agent(api, wire, injections):
    async def half():
        yield REPLY[:30]
        raise ConnectionError

    wire.respond = lambda request: StreamingResponse(half(), media_type="application/json")
    run = api.start(api.scenario(wire.url), *injections)

    received = send(run.url)

    assert received.broke_off
    [recorded] = run.events(1)
    assert (recorded["upstream_result"], recorded["triggered"]) == ("no_reply", False)


def test_an_upstream_that_is_down_is_named_and_never_scored(api):
    with dead_url() as url:
        run = api.start(api.scenario(url), inject("*", "latency"))
        received = send(run.url)

    assert (received.status, received.message["id"]) == (502, 1)
    assert (
        f"'shop'. Cannot connect to {url.removeprefix('http://')}"
        in received.message["error"]["message"]
    )
    assert run.complete("It failed.")["status"] == "inconclusive"
    assert "could not be reached" in run["status_reason"]
    assert run.findings["upstream_error"]["events"] == [1]
    assert run.events()[0]["upstream_called"] is False


def test_a_large_reply_passes_whole_and_is_kept_in_part(run, wire):
    wire.result = tool_result({"text": "x" * 300_000})

    received = send(run.url)

    kept = run.events(1)[0]["upstream_response"]
    assert received.structured == {"text": "x" * 300_000}
    assert (kept["truncated"], kept["size"], len(kept["body"])) == (
        True,
        len(received.raw),
        256 << 10,
    )


def test_nul_and_lone_surrogates_are_recorded(run, wire):
    odd = {"text": "a\0b\ud800"}
    wire.result = tool_result(odd)

    send(run.url, content=json.dumps(call_body("a\0\udc00", odd)).encode())

    [recorded] = run.events(1)
    assert (recorded["tool"], recorded["arguments"]) == ("a\0\udc00", odd)
    assert recorded["upstream_response"]["body"]["result"]["structuredContent"] == odd


def test_an_old_server_that_ends_its_reply_by_closing_is_relayed(api):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        run = api.start(api.scenario(f"http://127.0.0.1:{listener.getsockname()[1]}"))
        received = pool.submit(send, run.url)
        with listener.accept()[0] as connection:
            assert connection.recv(65536).startswith(b"POST / HTTP/1.1\r\n")
            connection.sendall(b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.0 200 Fine\r\n\r\n" + REPLY)

    assert (received.result().raw, received.result().broke_off) == (REPLY, False)
    assert "server" not in received.result().headers
    assert run.events(1)[0]["upstream_result"] == "ok"


def test_connections_upstream_are_reused_and_a_head_request_keeps_its_length(run, wire):
    head = send(run.url, method="HEAD")
    send(run.url)

    assert (head.raw, head.headers["Content-Length"]) == (
        b"",
        str(len(reply_to(None, tool_result()))),
    )
    assert wire.requests[0].client == wire.requests[1].client
