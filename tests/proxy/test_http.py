"""HTTP as unusual clients speak it."""

import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from tests.support.crowd import raw_call
from tests.support.wire import send

CLOSE = "Connection: close\r\n"


@pytest.fixture
def run(api, wire):
    return api.start(api.scenario(wire.url))


def statuses(url, *parts):
    with socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=20) as line:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for part in parts:
            line.sendall(part)
        return [int(code) for code in re.findall(rb"HTTP/1\.\d (\d+)", line.makefile("rb").read())]


def test_pipelined_calls_are_answered_and_recorded_in_order(run):
    calls = [raw_call(run.url, {"number": n}, headers=CLOSE * (n == 2)) for n in range(3)]

    assert statuses(run.url, b"".join(calls)) == [200] * 3
    assert [event["arguments"]["number"] for event in run.events(3)] == [0, 1, 2]


def test_a_call_may_arrive_a_byte_at_a_time(run):
    call = raw_call(run.url, {"id": 1}, headers=CLOSE)

    assert statuses(run.url, *(bytes([byte]) for byte in call)) == [200]


def test_http_1_0_gets_a_stream_without_chunks(run, wire):
    wire.framing = "sse"

    assert statuses(run.url, raw_call(run.url, {"id": 1}, version="1.0")) == [200]
    assert run.events(1)[0]["upstream_called"]


def test_an_offer_of_http_2_as_java_makes_it_is_passed_over(run, wire):
    offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
    calls = [raw_call(run.url, {"id": 1}, headers=headers) for headers in (offer, CLOSE)]

    assert statuses(run.url, *calls) == [200, 200]
    assert [request.content for request in wire.requests] == [calls[1].split(b"\r\n\r\n")[1]] * 2
    assert "upgrade" not in wire.requests[0].headers


def test_a_head_that_never_ends_is_cut_off(run):
    with pytest.raises(ConnectionError):
        statuses(run.url, b"POST / HTTP/1.1\r\nX-Long: ", *[b"x" * 100_000] * 1000)


@pytest.mark.parametrize("headers", ["Transfer-Encoding: chunked\r\n", "Content-Length: 1\r\n"])
def test_a_request_that_cannot_be_framed_is_refused(run, wire, headers):
    assert statuses(run.url, raw_call(run.url, {"id": 1}, headers=headers)) == [400]
    assert wire.requests == []


@contextmanager
def answering(*writes):
    """An upstream that sends these bytes to its first request, one write after another."""

    def serve():
        with server.accept()[0] as line:
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            line.recv(65_536)
            for part in writes:
                line.sendall(part)
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        pool.submit(serve)
        yield f"http://127.0.0.1:{server.getsockname()[1]}/mcp"


@pytest.mark.parametrize("stale_length", [b"", b"Content-Length: 5\r\n"])
def test_large_chunks_whose_framing_arrives_apart_pass_whole(api, stale_length):
    head = b"HTTP/1.1 200 OK\r\n%bTransfer-Encoding: chunked\r\n\r\n" % stale_length
    chunk = [b"%x\r\n" % 200_000, b"x" * 200_000, b"\r\n"]

    with answering(head, *chunk * 5, b"0\r\n\r\n") as url:
        received = send(api.start(api.scenario(url)).url)

    assert (len(received.raw), received.broke_off) == (1_000_000, False)
