"""Whatever dies in mid-run, an answered call is in the record once, and the run ends."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import redis

from tests.support.api import Api, http, inject
from tests.support.crowd import calling
from tests.support.model import opinion
from tests.support.processes import down_at, eventually
from tests.support.shop import DONE, fails
from tests.support.storage import lose_the_journal
from tests.support.wire import send

pytestmark = pytest.mark.both_modes

SETTINGS = {"MAX_LINGER_SECONDS": "1"}
STORES = [pytest.param(name, marks=pytest.mark.cluster_only) for name in ("redis", "postgres")]


@pytest.fixture(scope="module")
def api(own_studio):
    return Api(own_studio.url, own_studio.new_key())


def await_more_answers(statuses):
    def served():
        return list(statuses.values()).count(200)

    before = served()
    eventually(lambda: served() > before + 20)


def await_ready(studio):
    eventually(lambda: not down_at(studio.url))


@pytest.mark.parametrize("victim", ["proxy", "worker", "web", *STORES])
def test_no_answered_call_is_lost_or_doubled(own_studio, api, wire, victim):
    now_and_then = {"mode": "probabilistic", "probability": 0.1}
    run = api.start(api.scenario(wire.url), inject("*", "http_error", now_and_then, status=500))

    with calling(run.url) as statuses:
        await_more_answers(statuses)
        own_studio.crash(victim)
        await_more_answers(statuses)
    await_ready(own_studio)
    run.complete(outcome="failed")

    events = run.events()
    recorded = {event["arguments"]["number"]: event for event in events}
    assert [event["seq"] for event in events] == list(range(1, len(recorded) + 1))
    for number, status in statuses.items():
        if status != 503:  # The proxy's own refusal, with nothing forwarded.
            assert recorded[number]["delivered_response"]["status"] == status
    assert len(wire.requests) <= len(events)
    was_cut_short = any(event["state"] == "in_flight" for event in events)
    if victim == "proxy" or was_cut_short:
        assert (run["status"], victim in ("proxy", "redis")) == ("failed", True)
    elif run["status"] != "scored":  # Only if Redis was slow to come back.
        assert (victim, "The journal was down" in run["status_reason"]) == ("redis", True)


def test_a_run_whose_worker_died_while_judging_it_is_judged_by_the_next(own_studio, wire, model):
    api = Api(own_studio.url, own_studio.new_key("with a judge"))
    api.ok("PUT", "/judge", {"url": model.origin, "model": "m1"})
    model.script, model.gate = [opinion("graceful_retry")], threading.Event()
    run = api.start(api.scenario(wire.url), fails("*"))
    send(run.url), send(run.url)
    api.post(f"{run.path}/complete", {"answer": DONE})
    eventually(lambda: model.requests)

    own_studio.crash("worker")
    model.gate.set()

    assert (run.judged()["score"], len(model.requests)) == (100, 2)


def test_a_proxy_that_is_told_to_stop_lets_its_calls_finish(own_studio, api, wire):
    release = threading.Event()

    async def slowly(request):
        await asyncio.to_thread(release.wait, 20)
        return wire.usual_response(request)

    def refuses_connections():
        try:
            return not httpx.get(f"{origin}/healthz", trust_env=False)
        except httpx.TransportError:
            return True

    wire.respond, origin = slowly, own_studio.url_of("proxy")
    run, proxy = api.start(api.scenario(wire.url)), own_studio.child("proxy")
    refused = api.start(api.scenario(wire.url), fails("*"))
    send(refused.url)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(send, url := run.url.replace(own_studio.proxy_url, origin))
        listing = pool.submit(send, url, {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
        eventually(lambda: len(wire.requests) == 2)
        proxy.terminate()
        eventually(refuses_connections)
        release.set()

        assert (call.result().status, call.result().broke_off) == (200, False)
        assert listing.result().status == 200
    own_studio.await_restart("proxy", proxy)
    has_another_proxy = origin != own_studio.proxy_url
    assert run.complete(DONE)["status"] == ("scored" if has_another_proxy else "failed")
    assert has_another_proxy or "No proxy was running" in run["status_reason"]
    assert refused.complete(DONE)["score"] is None, "Its retry may have met the stopped proxy."
    assert not has_another_proxy or "A proxy was stopped" in refused["status_reason"]


@pytest.mark.cluster_only
@pytest.mark.parametrize(("store", "name"), [("redis", "journal"), ("postgres", "database")])
def test_a_store_that_is_down_is_named_by_the_probe_and_the_api(own_studio, api, wire, store, name):
    scenario = api.scenario(wire.url)
    own_studio.kill(store)
    try:
        probe = http.get(f"{own_studio.url}/readyz")
        error = api.refusal(503, "POST", "/runs", {"scenario": scenario})
        assert http.get(f"{own_studio.url}/healthz").is_success
        assert http.get(f"{own_studio.proxy_url}/readyz").is_success == (store == "postgres")
    finally:
        own_studio.start(store)
        await_ready(own_studio)

    assert (probe.status_code, probe.json()["down"]) == (503, [name])
    assert f"The {name} is down" in error["message"]


@pytest.mark.cluster_only
def test_a_run_whose_retry_a_full_redis_turned_away_is_not_scored(own_studio, api, wire):
    run, proxy = api.start(api.scenario(wire.url), fails("*")), own_studio.url_of("proxy")
    url = run.url.replace(own_studio.proxy_url, proxy)
    server = redis.Redis.from_url(own_studio.settings["REDIS_URL"])
    send(url)
    server.config_set("maxmemory", 1)
    try:
        assert (send(url).status, http.get(f"{proxy}/readyz").status_code) == (503, 503)
    finally:
        server.config_set("maxmemory", 0)

    assert send(url).status == 200
    assert "The journal was down" in run.complete(DONE)["status_reason"]


@pytest.mark.cluster_only
def test_the_worker_outlives_a_full_redis(own_studio, api, wire):
    server = redis.Redis.from_url(own_studio.settings["REDIS_URL"])
    worker, losses = own_studio.child("worker"), own_studio.log.count("Connection to broker lost")
    worker.suspend()
    try:
        eventually(lambda: server.llen("chaos:tasks:celery") > 1)
        server.config_set("maxmemory", 1)
        worker.resume()
        eventually(lambda: own_studio.log.count("Connection to broker lost") > losses)
    finally:
        worker.resume()
        server.config_set("maxmemory", 0)
    await_ready(own_studio)

    run = api.start(api.scenario(wire.url))
    send(run.url)

    assert run.complete(DONE)["status"] in ("scored", "failed")
    assert worker.is_running()


@pytest.mark.cluster_only
def test_no_run_is_scored_whose_retry_met_a_dead_redis_by_any_way_in(own_studio, api, wire):
    def on(proxy, url):
        return url.replace(own_studio.proxy_url, own_studio.url_of(proxy))

    direct, scenario = api.start(api.scenario(wire.url), fails("*")), api.scenario(wire.url)
    stable = api.post(f"/scenarios/{scenario}/endpoint")["endpoints"]["shop"]
    behind = api.start(scenario, fails("*"))
    send(on("proxy1", direct.url)), send(on("proxy1", stable))
    direct.events(1), behind.events(1)

    own_studio.kill("redis")
    try:
        with ThreadPoolExecutor() as pool:
            retries = list(pool.map(send, [on("proxy2", direct.url), on("proxy1", stable)]))
    finally:
        own_studio.start("redis")
        await_ready(own_studio)

    assert [retry.status for retry in retries] == [503, 503]
    for run in (direct, behind):
        assert (run.complete(DONE)["status"], run["score"]) == ("failed", None)
        assert "incomplete" in run["status_reason"]
        assert run.rescore()["score"] is None


@pytest.mark.cluster_only
def test_dead_processes_make_web_unready_and_leave_the_run_unscored(own_studio, api, wire):
    run = api.start(api.scenario(wire.url), fails("*"))
    send(run.url)
    victims = ("proxy1", "proxy2", "worker", "beat")

    for name in victims:
        own_studio.kill(name)
    try:
        with pytest.raises(httpx.TransportError):
            send(run.url)
        api.post(f"{run.path}/complete", {"answer": DONE})
        eventually(lambda: down_at(own_studio.url) == ["worker", "beat"])
    finally:
        own_studio.start(*victims)
        own_studio.await_ready()

    assert (run.judged()["status"], run["score"]) == ("failed", None)
    assert "A proxy died" in run["status_reason"]


@pytest.mark.cluster_only
def test_a_flushed_redis_fails_the_run_and_the_next_run_is_scored(own_studio, api, wire):
    def retried():
        run = api.start(api.scenario(wire.url), fails("*"))
        send(run.url), send(run.url)
        run.events(2)
        return run

    lost = retried()
    lose_the_journal(own_studio)

    assert send(lost.url).status in (404, 410)
    assert (lost.complete(DONE)["status"], lost["score"]) == ("failed", None)
    assert "incomplete" in lost["status_reason"]
    assert lost.rescore()["score"] is None
    server = redis.Redis.from_url(own_studio.settings["REDIS_URL"])
    eventually(lambda: b"".join(server.hvals("chaos:presences")).count(b'"proxy"') == 2)
    assert retried().complete(DONE)["score"] == 100
