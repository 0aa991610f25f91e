import asyncio
import inspect
import threading
import time
from dataclasses import dataclass
from decimal import Decimal

import pytest
from verdicts import ONCE, profile


@dataclass(frozen=True)
class Order:
    id: str
    total: Decimal


ORDER, MISSING = Order("A-1001", Decimal("42.50")), KeyError("A-404")
FAULTS = {
    "error": {"type": "http_error", "status": 429, "retry_after_s": 3},
    "refused": {"type": "auth_failure", "delivery": "result"},
    "timeout": {"type": "timeout", "delay_ms": 300},
    "lost": {"type": "timeout", "delay_ms": 0, "after_upstream": True},
    "reset": {"type": "connection_reset"},
    "cut": {"type": "partial_response"},
    "slow": {"type": "latency", "delay_ms": 300},
    "damaged": {"type": "payload_corruption", "mode": "null_values", "path": "$.id"},
    "soft": {"type": "soft_error", "message": "No."},
    "noise": {"type": "request_noise"},
}
EACH_FAULT = {
    "name": "Each fault",
    "injections": [
        {"tool": "get_order", "arguments": {"kind": kind}, "fault": fault}
        for kind, fault in FAULTS.items()
    ],
}


def get_order(kind: str, *, note: str = "Please look this order up for the customer") -> Order:
    """Look up an order."""
    get_order.calls.append((kind, note, threading.get_ident()))
    if kind == "missing":
        raise MISSING
    return ORDER


async def get_order_async(kind: str, *, note: str = get_order.__kwdefaults__["note"]) -> Order:
    """Look up an order."""
    return get_order(kind, note=note)


@pytest.mark.anyio
@pytest.mark.parametrize("function", [get_order, get_order_async], ids=["sync", "async"])
@pytest.mark.chaos(EACH_FAULT)
async def test_each_fault(chaos, saw, function):
    wrapped, seen = chaos.wrap(function, name="get_order"), {}
    for same in (inspect.signature, inspect.getdoc, inspect.iscoroutinefunction):
        assert same(wrapped) == same(function)
    assert wrapped.__name__ == function.__name__
    for kind in [*FAULTS, "missing"]:
        get_order.calls, began = [], time.monotonic()
        try:
            got = wrapped(kind)
            got = await got if inspect.isawaitable(got) else got
        except Exception as error:  # noqa: BLE001
            got = error
        usual = (kind, function.__kwdefaults__["note"], threading.get_ident())
        seen[kind] = {
            "got": "same" if got is ORDER or got is MISSING else repr(got),
            "is": [
                base.__name__ for base in (TimeoutError, PermissionError) if isinstance(got, base)
            ],
            "status": [getattr(got, "status", None), getattr(got, "retry_after_s", None)],
            "ran": [call == usual for call in get_order.calls],
            "took": time.monotonic() - began,
        }
    saw(seen)
    chaos.answer("I could not look up all of the orders.")


@pytest.mark.anyio
@pytest.mark.chaos(profile("Hangs", "get_order", ONCE, type="timeout", delay_ms=60_000))
async def test_own_timeout(chaos):
    wrapped, get_order.calls = chaos.wrap(get_order_async, name="get_order"), []
    try:
        order = await asyncio.wait_for(wrapped("usual"), 1)
    except asyncio.TimeoutError:  # noqa: UP041 - the plugin also runs on Python 3.10
        order = await wrapped("usual")
    chaos.answer(f"The total is {order.total}.")


@pytest.mark.chaos(profile("Blip", "get_order", ONCE, type="http_error"))
def test_own_exception(chaos):
    wrapped = chaos.wrap(get_order, raises=lambda error: LookupError(error.status))
    get_order.calls = []
    try:
        order = wrapped("usual")
    except LookupError:
        order = wrapped("usual")
    chaos.answer(f"The total is {order.total}.")
