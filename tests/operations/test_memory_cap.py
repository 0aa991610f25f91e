"""Input far past a limit is refused by a process that has no room to hold it."""

import json
import zlib
from itertools import repeat

import psutil
import pytest
from starlette.responses import Response

from chaosstudio.domain.limits import MIB
from tests.support.api import http, inject
from tests.support.wire import send

ROOM = 200 * MIB
GZIP = {"Content-Encoding": "gzip"}


def gzip_bomb(mebibytes=1024):
    packer = zlib.compressobj(wbits=31)
    first, block = (packer.compress(b" " * MIB) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * (mebibytes - 1)


@pytest.fixture(autouse=True)
def memory_cap(studio):
    processes = [studio.child("proxy"), *studio.child("web").children()]
    before = {process: process.rlimit(psutil.RLIMIT_DATA) for process in processes}
    for process, (_, hard) in before.items():
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + ROOM, hard))
    yield
    for process, limits in before.items():
        process.rlimit(psutil.RLIMIT_DATA, limits)


@pytest.fixture
def run(api, wire):
    return api.start(api.scenario(wire.url), inject("*", "payload_corruption"))


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (lambda: {"content": gzip_bomb(), "headers": GZIP}, 413, "MAX_REQUEST_BYTES"),
        (lambda: {"content": repeat(b" " * MIB, 400)}, 413, "MAX_REQUEST_BYTES"),
        (lambda: {"content": b"[" * 16 * MIB}, 400, "nested"),
    ],
    ids=["gzip bomb", "endless chunks", "nesting"],
)
def test_the_proxy_refuses_a_request(run, wire, options, status, words):
    received = send(run.url, **options())

    assert (received.status, wire.requests) == (status, [])
    assert words in received.message["error"]["message"]


def test_a_reply_that_is_a_gzip_bomb_passes_as_it_came(run, wire):
    bomb = gzip_bomb()
    wire.respond = lambda request: Response(bomb, headers=GZIP, media_type="application/json")

    assert send(run.url).raw == bomb
    assert run.complete("Done.")["status"] == "inconclusive"


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (lambda: {"content": gzip_bomb(), "headers": GZIP}, 413, "MAX_TRACE_BYTES"),
        (lambda: {"content": repeat(b" " * MIB, 400)}, 413, "MAX_TRACE_BYTES"),
        (lambda: {"content": b"[" * 16 * MIB}, 400, "MAX_TRACE_DEPTH"),
    ],
    ids=["gzip bomb", "endless chunks", "nesting"],
)
def test_the_api_refuses_a_trace_and_the_run_stays_active(api, run, options, status, words):
    assert words in api.refusal(status, "POST", f"{run.path}/complete", **options())["message"]
    assert run.refresh()["status"] == "active"


@pytest.mark.parametrize(
    ("injections", "words"),
    [
        ([inject("*", "latency")] * 51, "MAX_INJECTIONS"),
        ([{}] * 500_000, "MAX_INJECTIONS"),
        ([inject("*", "latency", delay_ms=120_001)], "MAX_DELAY_MS"),
    ],
    ids=["one too many", "far too many", "delay"],
)
def test_the_api_refuses_a_profile(api, run, injections, words):
    body = {"scenario": run["scenario"], "name": "Faults", "injections": injections}

    assert words in json.dumps(api.refusal(400, "POST", "/profiles", body))


def test_a_long_list_of_bad_items_is_refused_briefly(api, run):
    refused = api.request("POST", f"{run.path}/complete", {"trace": {"steps": [{}] * 1_000_000}})

    assert (refused.status_code, len(refused.content) < 10_000) == (400, True)
    assert http.get(run.url.split("/r/")[0] + "/healthz").is_success
