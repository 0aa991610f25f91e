"""What the proxy turns away, and what it says."""

import asyncio
import gzip
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from ipaddress import ip_network

import httpx
import pytest
import trustme
from anyio.from_thread import start_blocking_portal
from starlette.responses import Response

from chaosstudio.data.base_models import unpack
from chaosstudio.demo.shop import serving
from chaosstudio.domain.events import Note, Outcome
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import Target
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.sqlite import SqliteJournal
from chaosstudio.net.egress import EgressPolicy
from chaosstudio.net.secrets import Vault, new_encryption_key
from chaosstudio.proxy.server import running_proxy
from deploy.ports import reserve_ports
from tests.support.api import http, inject
from tests.support.processes import eventually
from tests.support.wire import FRAMINGS, call_body, send, stream, tool_result

LOOPBACK = EgressPolicy([ip_network("127.0.0.0/8")])


def message(received):
    return received.message["error"]["message"]


@pytest.fixture
def run(api, wire):
    return api.start(api.scenario(wire.url))


@pytest.mark.parametrize("ending", ["complete", "cancel"])
@pytest.mark.parametrize("used_before", [False, True])
def test_an_ended_runs_token_stops_working(api, run, wire, ending, used_before):
    if used_before:
        send(run.url)
    api.post(f"{run.path}/{ending}")

    for received in (send(run.url), send(run.url, method="GET")):
        assert received.status == 410
        assert "This run has ended" in message(received)
    assert len(wire.requests) == used_before


def test_an_open_stream_is_closed_when_its_run_ends(api, run, wire):
    never = threading.Event()
    wire.respond = lambda request: stream(never)

    with http.stream("GET", run.url, timeout=10) as response:
        api.post(f"{run.path}/cancel")
        with pytest.raises(httpx.RemoteProtocolError):
            response.read()
    never.set()


def test_a_wrong_token_or_target_is_named(run):
    assert "No run has this URL" in message(send(run.url.replace("/r/", "/r/x")))
    assert "Did you mean 'shop'?" in message(send(run.url + "p"))


@pytest.mark.parametrize(
    "path", ["/%2e%2e/admin", "/a/..%2fb", "/%252e%252e/", "/a%5c..%5cb", "/..;/x"]
)
def test_a_path_cannot_climb_out_of_its_target(run, wire, path):
    assert send(run.url + path).status == 400
    assert wire.requests == []


def test_a_foreign_host_or_origin_is_refused(run, wire):
    assert send(run.url, headers={"Host": "rebound.example"}).status == 421
    assert send(run.url, headers={"Origin": "https://pages.example"}).status == 403
    assert send(run.url, headers={"Origin": "null"}).status == 403
    assert wire.requests == []


def test_a_redirect_is_never_followed(run, wire):
    wire.respond = lambda request: Response(status_code=307, headers={"Location": "/elsewhere"})

    assert send(run.url).headers["Location"] == f"{wire.origin}/elsewhere"
    assert len(wire.requests) == 1


def test_a_request_over_the_limit_is_refused_and_the_run_goes_on(run, wire):
    bomb = gzip.compress(b" " * (17 << 20))

    too_long = send(run.url, content=b" " * (17 << 20))
    expands = send(run.url, content=bomb, headers={"Content-Encoding": "gzip"})
    too_deep = send(run.url, content=b"[" * 100_000 + b"]" * 100_000)

    assert (too_long.status, expands.status, too_deep.status) == (413, 413, 400)
    assert "CHAOSSTUDIO_MAX_REQUEST_BYTES" in message(too_long)
    assert wire.requests == []
    assert send(run.url).status == 200
    assert run.complete()["status"] == "scored"
    assert "request_refused" in run.findings


@pytest.fixture
def own_proxy(tmp_path, wire):
    """A proxy on a journal of its own, for a test that needs other limits or another policy."""
    journal = SqliteJournal(tmp_path / "journal.sqlite3", Vault([new_encryption_key()]))

    @contextmanager
    def start(*injections, policy=LOOPBACK, url=None, public_host="127.0.0.1", **limits):
        [port], limits = reserve_ports(1), Limits(**limits)
        plan = RunPlan(
            run_id="run",
            workspace_id="workspace",
            seed=0,
            expires_at=time.time() + 600,
            targets=[Target(name="shop", url=url or wire.url)],
            injections=injections,
            limits=limits,
        )
        journal.publish(plan, "the-token")
        scheme = "http" if public_host == "127.0.0.1" else "https"
        address = {"host": "127.0.0.1", "port": port, "public_url": f"{scheme}://{public_host}"}
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(running_proxy(journal, policy, limits, **address)),
        ):
            yield f"http://127.0.0.1:{port}/r/the-token/shop"

    start.written = lambda model, kind: [
        unpack(model, e.payload) for e in journal.read(99) if e.kind == kind
    ]
    return start


def test_a_redirect_keeps_the_proxys_public_scheme_and_host(own_proxy, shop):
    with own_proxy(url=shop.url, public_host="proxy.example") as url:
        received = send(f"{url}/", headers={"Host": "proxy.example"})

    assert received.headers["Location"] == "https://proxy.example/r/the-token/shop"


@pytest.mark.parametrize("host", ["127.0.0.1", "shop.example"])
def test_the_egress_policy_guards_literal_addresses_and_names(own_proxy, wire, host):
    strict = EgressPolicy(resolver=lambda host, port: ["127.0.0.1"])

    with own_proxy(policy=strict, url=wire.url.replace("127.0.0.1", host)) as url:
        received = send(url)

    assert received.status == 502
    assert "CHAOSSTUDIO_EGRESS_ALLOW" in message(received)
    assert wire.requests == []


def test_the_proxy_connects_to_the_address_that_was_checked(own_proxy, wire):
    policy = EgressPolicy(LOOPBACK.allowed, resolver=lambda host, port: ["127.0.0.1"])

    with own_proxy(policy=policy, url=wire.url.replace("127.0.0.1", "shop.example")) as url:
        assert send(url).status == 200

    assert wire.requests[0].headers["host"].startswith("shop.example:")


@pytest.mark.parametrize(("name", "status"), [("shop.example", 200), ("other.example", 502)])
def test_a_tls_upstream_must_have_a_trusted_certificate_for_its_name(
    own_proxy, wire, monkeypatch, tmp_path, name, status
):
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    policy = EgressPolicy(LOOPBACK.allowed, resolver=lambda host, port: ["127.0.0.1"])

    with serving(wire, ssl_certfile=pem) as origin:
        target = origin.replace("http://127.0.0.1", "https://shop.example")
        with own_proxy(policy=policy, url=target) as url:
            received = [send(url) for _ in range(2)]

    assert [reply.status for reply in received] == [status] * 2
    assert status == 200 or "certificate is not trusted" in message(received[0])


def test_nothing_is_forwarded_while_the_journal_is_down(own_proxy, wire, tmp_path):
    with own_proxy() as url, closing(sqlite3.connect(tmp_path / "journal.sqlite3")) as db:
        db.execute("ALTER TABLE entries RENAME TO lost")
        assert send(url).status == 503
        assert wire.requests == []

        db.execute("ALTER TABLE lost RENAME TO entries")
        assert send(url).status == 200


@pytest.mark.parametrize("limit", ["max_calls_per_run", "max_bytes_per_run"])
def test_a_run_that_outgrows_a_limit_is_stopped_and_marked(own_proxy, wire, limit):
    with own_proxy(**{limit: 1}) as url:
        first, second = send(url), send(url)

    assert (first.status, second.status, len(wire.requests)) == (200, 429, 1)
    assert limit.upper() in message(second)
    assert [note.kind for note in own_proxy.written(Note, "note")] == ["overflow"]


def test_calls_in_flight_are_limited(own_proxy, wire):
    release = threading.Event()

    async def slowly(request):
        await asyncio.to_thread(release.wait, 20)
        return wire.usual_response(request)

    wire.respond = slowly
    with own_proxy(max_calls_in_flight=1) as url:
        held = threading.Thread(target=send, args=(url,))
        held.start()
        eventually(lambda: wire.requests)
        refused = send(url)
        release.set()
        held.join()
        assert send(url).status == 200

    assert "CHAOSSTUDIO_MAX_CALLS_IN_FLIGHT" in message(refused)


def test_bytes_held_are_limited_and_given_back(own_proxy):
    with own_proxy(max_held_bytes=1000) as url:
        refused = send(url, call_body(arguments={"text": "x" * 2000}))
        assert [send(url).status for _ in range(20)] == [200] * 20

    assert "CHAOSSTUDIO_MAX_HELD_BYTES" in message(refused)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_reply_too_large_to_hold_passes_unharmed(own_proxy, wire, framing):
    wire.framing, wire.result = framing, tool_result({"text": "x" * 1_000_000, "paid": True})

    with own_proxy(inject("*", "schema_drift"), max_reply_bytes=1000) as url:
        assert send(url).raw == send(wire.url).raw

    [outcome] = own_proxy.written(Outcome, "end")
    assert (outcome.upstream, outcome.effects[0].applied) == ("ok", False)
    assert "CHAOSSTUDIO_MAX_REPLY_BYTES" in outcome.effects[0].reason
