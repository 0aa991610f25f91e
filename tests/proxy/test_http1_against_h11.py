"""Our HTTP/1.1 parsing, compared with h11's on the same bytes. No socket is opened."""

import asyncio
from contextlib import suppress
from itertools import pairwise
from random import Random
from typing import NamedTuple

import h11
import pytest
from multidict import CIMultiDict

from chaosstudio.proxy.http1.client import UpstreamConnection
from chaosstudio.proxy.http1.message import ConnectionLost
from chaosstudio.proxy.http1.server import ClientConnection

SEEDS = range(500)
REWRITTEN = (b"content-length", b"transfer-encoding", b"upgrade")
"""The proxy writes framing afresh, and declines an upgrade."""
FIELDS = (
    *(b"Accept: */*", b"X-Empty:", b"X-Padded: \t a  b \t", b"x-twice: 1", b"X-Twice:2"),
    *(
        b"X-Utf8: caf\xc3\xa9",
        b"X-Latin: caf\xe9",
        b"X-Content-Length: 7",
        b"X-Long: " + b"a" * 300,
    ),
)
BODY_PARTS = (b"{}", b"\r\n", b"0\r\n\r\n", b"\x00\xff", b"GET /inner HTTP/1.1\r\nHost: h\r\n\r\n")
NOISE = (
    *(
        b"",
        b"\r",
        b"\n",
        b"\r\n",
        b" ",
        b"\t",
        b"\x00",
        b"\x0b",
        b":",
        b",",
        b";",
        b"0",
        b"-",
        b"x",
    ),
    *(b"Content-Length: 3\r\n", b"Transfer-Encoding: chunked\r\n", b"Transfer-Encoding: gzip\r\n"),
)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
ABC_IN_CHUNKS = b"3\r\nabc\r\n0\r\n\r\n"
BAD_FRAMING = (
    b"Content-Length: 3\r\nContent-Length: 4\r\n\r\nabcd",
    b"Content-Length: 3, 4\r\n\r\nabcd",
    b"Content-Length: +3\r\n\r\nabc",
    b"Content-Length: -3\r\n\r\nabc",
    b"Content-Length: 0x3\r\n\r\nabc",
    b"Content-Length: 0 3\r\n\r\nabc",
    b"Content-Length:\r\n\r\nabc",
    b"Content-Length : 3\r\n\r\nabc",
    b"Content-Length: 4\r\n\r\nabc",
    b"Transfer-Encoding : chunked\r\n\r\n" + ABC_IN_CHUNKS,
    b"Transfer-Encoding: xchunked\r\n\r\n" + ABC_IN_CHUNKS,
    b"Transfer-Encoding: gzip, chunked\r\n\r\n" + ABC_IN_CHUNKS,
    b"Transfer-Encoding: chunked, gzip\r\n\r\n" + ABC_IN_CHUNKS,
    b"Transfer-Encoding: gzip\r\n" + CHUNKED + ABC_IN_CHUNKS,
    b"Transfer-Encoding: gzip\r\n\r\nabc",
    b"Transfer-Encoding: gzip\r\nContent-Length: 3\r\n\r\nabcdef",
    b"Transfer-Encoding:\r\nContent-Length: 3\r\n\r\nabcdef",
    CHUNKED + b"0x3\r\nabc\r\n0\r\n\r\n",
    CHUNKED + b"-3\r\nabc\r\n0\r\n\r\n",
    CHUNKED + b"2\r\nabc\r\n0\r\n\r\n",
    CHUNKED + b"10000000000000003\r\nabc\r\n0\r\n\r\n",
    CHUNKED + b"3\r\nabc\r\n",
)


class Parsed(NamedTuple):
    first_line: tuple
    headers: list
    body: bytes


class Transport:
    def __init__(self):
        self.written, self.closed = b"", False

    def write(self, data):
        self.written += data

    def close(self):
        self.closed = True

    abort = close

    def is_closing(self):
        return self.closed


# Making messages.


def rest_of_message(rng, framing):
    """Return some headers and a body."""
    head = b"".join(field + b"\r\n" for field in rng.sample(FIELDS, rng.randint(0, 4)))
    parts = rng.choices(BODY_PARTS, k=rng.randint(0, 4))
    body = b"".join(parts)
    if framing == "length":
        return head + b"content-length: %b%d\r\n\r\n" % (rng.choice([b"", b"00"]), len(body)) + body
    if framing == "chunked":
        sizes = (b"%x", b"%X", b"0%x", b"%x;name=value")
        chunks = [rng.choice(sizes) % len(part) + b"\r\n" + part + b"\r\n" for part in parts]
        trailer = rng.choice([b"", b"X-Trailer: t\r\n", b"X-Trailer:\r\n"])
        head += b"Transfer-Encoding: %b\r\n\r\n" % rng.choice([b"chunked", b"Chunked"])
        return head + b"".join(chunks) + b"0\r\n" + trailer + b"\r\n"
    return head + b"\r\n" + (body if framing == "close" else b"")


def a_request(rng, version=b"1.1"):
    method, path = rng.choice([b"GET", b"POST", b"DELETE"]), rng.choice([b"/", b"/a%20b?c=d&e"])
    upgrade = rng.choice([b"", b"", b"Connection: Upgrade\r\nUpgrade: h2c\r\n"])
    framing = rng.choice(["none", "length", "chunked" if version == b"1.1" else "none"])
    line = b"%b %b HTTP/%b\r\nHost: h\r\n" % (method, path, version)
    return line + upgrade + rest_of_message(rng, framing)


def some_requests(rng):
    pipelined = b"".join(a_request(rng) for _ in range(rng.randint(0, 3)))
    return pipelined + a_request(rng, rng.choice([b"1.1", b"1.0"]))


def a_response(rng, method="GET", framings=("length", "chunked", "close")):
    hints = rng.choice([b"", b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 \r\nLink: a\r\n\r\n"])
    status = rng.choice(
        [b"200 OK", b"200 ", b"404 Not Found", b"500 Tr\xe8s mal", b"204 A", b"304 B"]
    )
    rest = rest_of_message(rng, "none" if status[:3] == b"204" else rng.choice(framings))
    if method == "HEAD" or status[:3] == b"304":
        rest = (b"\r\n" + rest).partition(b"\r\n\r\n")[0][2:]
        rest += b"\r\n\r\n" if rest else b"\r\n"
    return hints + b"HTTP/1.1 " + status + b"\r\n" + rest


def damaged(rng, data):
    for _ in range(rng.randint(1, 2)):
        line_ends = [at + 1 for at, byte in enumerate(data) if byte in b"\r\n"]
        at = rng.choice([rng.randrange(len(data)), rng.choice(line_ends)])
        data = data[:at] + rng.choice(NOISE) + data[at + rng.randint(0, 1) :]
    return data


def split(rng, data):
    count = min(rng.choice([0, 1, 5, 40]), len(data) - 1)
    cuts = sorted(rng.sample(range(1, len(data)), count))
    return [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]


# Reading them, both ways.


def comparable(headers):
    return [(name, value) for name, value in headers if name.lower() not in REWRITTEN]


def raw(text):
    return text.encode(errors="surrogateescape")


def raw_headers(headers):
    return comparable((raw(name), raw(value)) for name, value in headers.items())


def h11_message(connection):
    """Return the next message, or None if h11 finds no whole and valid one."""
    head, body = None, b""
    with suppress(h11.RemoteProtocolError):
        while (event := connection.next_event()) not in (h11.NEED_DATA, h11.PAUSED):
            match event:
                case h11.Request() | h11.Response():
                    head = event
                case h11.Data():
                    body += event.data
                case h11.EndOfMessage():
                    is_request = isinstance(head, h11.Request)
                    line = (
                        (head.method, head.target)
                        if is_request
                        else (head.status_code, head.reason)
                    )
                    return Parsed(line, comparable(head.headers.raw_items()), body)
                case h11.ConnectionClosed():
                    break
    return None


def h11_requests(data):
    requests = []
    while data:
        connection = h11.Connection(h11.SERVER)
        connection.receive_data(data)
        if (request := h11_message(connection)) is None:
            break
        requests.append(request)
        data = connection.trailing_data[0]
    return requests


def h11_response(data, method="GET"):
    connection = h11.Connection(h11.CLIENT)
    connection.send(h11.Request(method=method, target="/", headers=[("Host", "h")]))
    connection.receive_data(data)
    connection.receive_data(b"")
    return h11_message(connection)


async def body_of(message):
    body, last = b"", False
    while not last:
        chunk, last = await message.read()
        body += chunk
    return body


async def feed(connection, pieces):
    for piece in pieces:
        if not connection.transport.closed:
            connection.data_received(piece)
            await asyncio.sleep(0)


async def our_requests(pieces):
    """Return the requests that the proxy would forward, and its connection to the agent."""
    requests = []

    async def answer(request):
        with suppress(ConnectionLost):
            body = await body_of(request.message)
            line = (raw(request.method), raw(request.path))
            requests.append(Parsed(line, raw_headers(request.headers), body))
            await request.start(200, CIMultiDict())
            await request.write(body)

    connection = ClientConnection(answer, lambda request: None, set())
    connection.connection_made(Transport())
    await feed(connection, pieces)
    connection.connection_lost(None)
    await asyncio.sleep(0)
    return requests, connection.transport


def to_a_target():
    connection = UpstreamConnection()
    connection.connection_made(Transport())
    return connection


async def our_response(pieces, method="GET", connection=None):
    """Return the response that the proxy would pass on whole. Only a new connection is closed."""
    closes, connection = connection is None, connection or to_a_target()
    head = connection.send(b"", is_head=method == "HEAD")
    await feed(connection, pieces)
    if closes:
        connection.connection_lost(None)
    try:
        response = await head
        body = await body_of(response)
    except ConnectionLost:
        return None
    if method != "HEAD" and response.status not in (204, 304):
        length = response.headers.get("Content-Length", len(body))
        assert int(length) == len(body), "The agent would look for its end elsewhere."
    return Parsed((response.status, raw(response.reason)), raw_headers(response.headers), body)


def for_each_seed(check):
    """Run an async check once for each seed, and return what it returned."""

    async def run():
        results = []
        for seed in SEEDS:
            try:
                results.append(await check(Random(seed)))
            except AssertionError as error:
                error.add_note(f"With seed {seed}.")
                raise
        return results

    return asyncio.run(run())


def test_valid_requests_are_read_as_h11_reads_them_however_they_are_split():
    async def check(rng):
        data = some_requests(rng)
        ours, _ = await our_requests(split(rng, data))
        assert ours == h11_requests(data) != []

    for_each_seed(check)


def test_h11_reads_our_answer_and_an_old_client_gets_no_chunks():
    async def check(rng):
        version = rng.choice([b"1.1", b"1.0"])
        [request], transport = await our_requests([a_request(rng, version)])
        assert h11_response(transport.written).body == request.body
        assert transport.closed == (version == b"1.0")

    for_each_seed(check)


def test_valid_responses_are_read_as_h11_reads_them_however_they_are_split():
    async def check(rng):
        method = rng.choice(["GET", "GET", "HEAD"])
        data = a_response(rng, method)
        assert (
            await our_response(split(rng, data), method) == h11_response(data, method) is not None
        )

    for_each_seed(check)


def test_nothing_of_one_response_shows_in_the_next_on_its_connection():
    async def check(rng):
        connection = to_a_target()
        for method in rng.choices(["GET", "GET", "HEAD"], k=3):
            data = a_response(rng, method, ("length", "chunked"))
            ours = await our_response(split(rng, data), method, connection)
            assert ours == h11_response(data, method)
            assert connection.is_reusable

    for_each_seed(check)


def test_a_connection_that_brings_more_than_was_asked_for_is_not_used_again():
    async def check(rng):
        connection, method = to_a_target(), rng.choice(["GET", "HEAD"])
        data, surplus = a_response(rng, method, ("length", "chunked")), a_response(rng)
        surplus = surplus[: rng.randint(1, len(surplus))]
        assert await our_response([data + surplus], method, connection) == h11_response(
            data, method
        )
        assert not connection.is_reusable

    for_each_seed(check)


def test_a_damaged_request_that_both_accept_is_the_same_request_to_both():
    async def check(rng):
        data = damaged(rng, some_requests(rng))
        ours, _ = await our_requests(split(rng, data))
        theirs = h11_requests(data)
        both = min(len(ours), len(theirs))
        assert ours[:both] == theirs[:both]
        return both > 0

    assert sum(for_each_seed(check)) > len(SEEDS) / 5


def test_a_damaged_response_that_both_accept_is_the_same_response_to_both():
    async def check(rng):
        data = damaged(rng, a_response(rng))
        ours, theirs = await our_response(split(rng, data)), h11_response(data)
        assert ours == theirs or None in (ours, theirs)
        return None not in (ours, theirs)

    assert sum(for_each_seed(check)) > len(SEEDS) / 5


@pytest.mark.parametrize("rest", BAD_FRAMING)
def test_framing_that_h11_refuses_is_never_passed_on(rest):
    request, response = b"POST / HTTP/1.1\r\nHost: h\r\n" + rest, b"HTTP/1.1 200 OK\r\n" + rest

    assert asyncio.run(our_requests([request]))[0] == h11_requests(request) == []
    assert asyncio.run(our_response([response])) is h11_response(response) is None


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 3\r\n" + CHUNKED + ABC_IN_CHUNKS,
        b"Transfer-Encoding: chunked\r\nContent-Length: 3\r\n\r\n" + ABC_IN_CHUNKS,
        b"Transfer-Encoding:\r\n chunked\r\n\r\n" + ABC_IN_CHUNKS,
        b"X-Bare: a\nContent-Length: 3\r\n\r\nabc",
    ],
)
def test_an_ambiguous_request_is_refused_even_where_h11_picks_a_meaning(rest):
    request = b"POST / HTTP/1.1\r\nHost: h\r\n" + rest

    ours, transport = asyncio.run(our_requests([request]))

    assert (ours, transport.closed) == ([], True)
    assert h11_requests(request)[0].body == b"abc"


@pytest.mark.parametrize(
    "rest",
    [
        b"Transfer-Encoding: identity\r\n\r\nabc",
        b"Transfer-Encoding: chunked\r\n" + CHUNKED + ABC_IN_CHUNKS,
        b"Content-Length: 1\r\n" + CHUNKED + ABC_IN_CHUNKS,
    ],
)
def test_a_sloppy_response_with_one_meaning_is_forgiven(rest):
    assert asyncio.run(our_response([b"HTTP/1.1 200 OK\r\n" + rest])).body == b"abc"
