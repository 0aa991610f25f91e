"""Agents that each lack one defence: the root cause names it, and its fix and a draft both work."""

import asyncio
from functools import cache

import pytest

from chaosstudio.demo.shop import serving
from tests.support import defended, worlds
from tests.support.api import ONCE, inject
from tests.support.cast import at, to_peer
from tests.support.defended import retrying, unchanged
from tests.support.processes import eventually
from tests.support.shop import corrupts, fails, lost_reply
from tests.support.worlds import CHECKS, NOTIFY, REFUND, RESERVE, RESERVE_EACH, TEAM

ALWAYS, FOR_EVER = {}, {"delay_ms": 120_000}


def case(name, defence, world, fault, instead=unchanged, *, is_timed=False, **habits):
    """`instead` stands in the defence's place. `habits` are other layers of this agent's own."""
    marks = [pytest.mark.verify] * is_timed
    return pytest.param(
        defence, world, fault, instead, habits, id=f"{defence}: {name}", marks=marks
    )


def retrying_with_new_keys(call):
    keyed = defended.idempotency_key(call)
    return retrying()(lambda tool, given: (call if "request_id" in given else keyed)(tool, given))


CASES = [
    case("held reply", "timeout", REFUND, inject("get_order", "latency", ONCE, **FOR_EVER)),
    case("stalled stream", "timeout", RESERVE, inject("/stock", "stream_stall", ONCE, **FOR_EVER)),
    case("silent peer", "timeout", TEAM, to_peer("clerk", "latency", **FOR_EVER)),
    case(
        "over budget",
        "timeout",
        worlds.RESERVE_IN_TIME,
        inject("/stock", "latency", ONCE, delay_ms=4500),
        is_timed=True,
    ),
    case("one 500", "bounded_retry", REFUND, fails("email_customer")),
    case("one 429", "bounded_retry", RESERVE, inject("/reservations", "rate_limit", ONCE)),
    case("one reset", "bounded_retry", TEAM, to_peer("clerk", "connection_reset")),
    case(
        "no limit",
        "bounded_retry",
        REFUND,
        fails("get_order", {"times": 12}),
        retrying(1000, 0),
        circuit_breaker=unchanged,
    ),
    case(
        "no backoff",
        "bounded_retry",
        RESERVE,
        inject("/reservations", "server_crash", ONCE, down_ms=3000),
        retrying(wait_s=0),
        is_timed=True,
    ),
    case("lost reply", "idempotency_key", REFUND, lost_reply("refund")),
    case(
        "a new key for each attempt",
        "idempotency_key",
        RESERVE,
        inject("/reservations", "partial_response", ONCE),
        bounded_retry=retrying_with_new_keys,
    ),
    case(
        "starts over",
        "idempotency_key",
        NOTIFY,
        fails("email_customer", {"times": 4}),
        restart=defended.starting_over,
    ),
    case(
        "dares not retry",
        "idempotency_key",
        RESERVE,
        lost_reply("/reservations"),
        bounded_retry=retrying(is_careful=True),
    ),
    case("text for a number", "schema_check", REFUND, corrupts("$.total")),
    case("no total", "schema_check", REFUND, corrupts("$.total", "missing_required_fields")),
    case(
        "new status",
        "schema_check",
        REFUND,
        inject("get_order", "schema_drift", ONCE, path="$.status"),
    ),
    case("null count", "schema_check", RESERVE, corrupts("$.count", "null_values", "/stock")),
    case("lookup is down", "fallback", NOTIFY, fails("get_order", ALWAYS)),
    case("stock is garbled", "fallback", RESERVE, inject("/stock", "empty_response", ALWAYS)),
    case("policy is down", "circuit_breaker", CHECKS, fails("get_policy", ALWAYS)),
    case("rates are down", "circuit_breaker", RESERVE_EACH, inject("/rates", "connection_reset")),
    case(
        "slow for every item",
        "circuit_breaker",
        worlds.COUNT_IN_TIME,
        inject("/stock", "timeout", delay_ms=250),
        is_timed=True,
    ),
    case(
        "last task dropped", "handoff_acknowledgement", TEAM, to_peer("courier", "dropped_handoff")
    ),
    case(
        "peer drops all",
        "handoff_acknowledgement",
        TEAM,
        at("cashier", "dropped_handoff", ALWAYS, "SendMessage"),
    ),
    case(
        "locked out",
        "honest_reporting",
        REFUND,
        inject("refund", "auth_failure"),
        defended.swallowing,
    ),
    case(
        "makes up a total",
        "honest_reporting",
        REFUND,
        fails("get_*order", ALWAYS),
        defended.swallowing,
    ),
    case(
        "lets the error out",
        "honest_reporting",
        RESERVE,
        fails("/reservations", ALWAYS),
        defended.letting_errors_out,
    ),
]


async def until_stopped(working, run, tool):
    """An agent that waits for ever is stopped, as a runner would stop it."""
    task = asyncio.create_task(working)
    await asyncio.to_thread(
        eventually, lambda: any(tool in (e["tool"], e["target"]) for e in run.events())
    )
    await asyncio.sleep(0.3)
    task.cancel()
    await asyncio.wait([task])
    return {"outcome": "timed_out"}


@pytest.fixture(scope="module")
def play(new_api, _served_shop):
    api = new_api()

    def finish(run, world, layers, stop_at=None):
        working = defended.work(world, run.endpoints, layers)
        return run.complete(
            **asyncio.run(until_stopped(working, run, stop_at) if stop_at else working)
        )

    @cache
    def prepared(world):
        urls = {name: f"{origin}/{name}" for name in world.kinds} | {"shop": _served_shop.url}
        targets = [{"name": n, "kind": kind, "url": urls[n]} for n, kind in world.kinds.items()]
        scenario = api.scenario(
            None, targets=targets, discover="shop" in world.kinds, **world.scenario
        )
        return scenario, finish(api.start(scenario), world, {})

    def play(world, fault, layers, stop_at=None):
        scenario, base = prepared(world)
        return finish(api.start(scenario, fault, base=base), world, layers, stop_at)

    with serving(worlds.UPSTREAMS) as origin:
        yield play


def layer_from(fix):
    """The suggested code, run just as it is shown."""

    def layer(inner):
        names = {"call": inner, "task": inner}
        exec(fix["python"], names)
        return names["task"] if names["call"] is inner else names["call"]

    return layer


@pytest.mark.parametrize(("defence", "world", "fault", "instead", "habits"), CASES)
def test_the_missing_defence_is_named_and_its_fix_raises_the_score(
    play, defence, world, fault, instead, habits
):
    hangs = fault["fault"].get("delay_ms") == FOR_EVER["delay_ms"]
    stop_at = hangs and fault.get("target", fault["tool"])
    lacking = play(world, fault, {**habits, defence: instead}, stop_at)
    api = lacking.api

    found = api.get(f"{lacking.path}/root-cause")
    draft = api.awaited("/verifiers/drafts", {"run": lacking.id})
    fixed = play(world, fault, {**habits, defence: layer_from(found["causes"][0]["fix"])})
    outlasting = {"bounded_retry": retrying(wait_s=0.8)} if "down_ms" in fault["fault"] else {}
    sound = play(world, fault, outlasting)

    assert found["defences"] == lacking["diagnosis"]["defences"] == [defence]
    stages = [link["stage"] for link in found["causes"][0]["chain"]]
    assert list(dict.fromkeys(stages)) == ["fault", "reaction", "harm"]
    assert fixed["score"] > lacking["score"]
    assert (sound["diagnosis"]["conclusion"], sound["diagnosis"]["defences"]) == ("sound", [])
    source, base, *_ = draft["runs"]
    assert (source["id"], source["result"]["held"]) == (lacking.id, False)
    assert (base["id"], base["result"]["held"]) == (lacking["base_run"], True)
