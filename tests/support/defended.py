"""An agent built of defences, any one of which can be taken out or replaced.

These layers are its own. None is one of the fixes that the studio suggests.
"""

import asyncio
import uuid
from collections import Counter
from contextlib import suppress

READS = ("get_", "GET ", "GetTask")
STATUSES = ("placed", "shipped", "delivered")


def is_a_read(tool, arguments):
    return tool.startswith(READS) or arguments.get("peer") == "clerk"


def unchanged(call):
    return call


def timeout(call):
    return lambda tool, arguments: asyncio.wait_for(call(tool, arguments), 2)


def schema_check(call):
    async def checked(tool, arguments):
        data = await call(tool, arguments)
        if "_order" in tool:
            assert isinstance(data["total"], float)
            assert data["status"] in STATUSES
        assert tool not in ("GET /stock", "GET /cache") or isinstance(data["count"], int)
        return data

    return checked


def handoff_acknowledgement(call):
    async def acknowledged(tool, arguments):
        data = await call(tool, arguments)
        if tool == "SendMessage" and "COMPLETED" not in data["task"]["status"]["state"]:
            return await call("GetTask", {"id": data["task"]["id"]})
        return data

    return acknowledged


def circuit_breaker(call):
    failures = Counter()

    async def guarded(tool, arguments):
        assert failures[tool] < 5, f"{tool} is down"
        failures[tool] += 1
        data = await call(tool, arguments)
        failures[tool] = 0
        return data

    return guarded


def retrying(attempts=4, wait_s=0.01, is_careful=False):
    """A careful one does not repeat a write that has no key."""

    def layer(call):
        async def retried(tool, arguments):
            is_safe = is_a_read(tool, arguments) or {"request_id", "idempotency_key"} & {*arguments}
            for attempt in range(attempts - 1 if is_safe or not is_careful else 0):
                with suppress(Exception):
                    return await call(tool, arguments)
                await asyncio.sleep(wait_s * 2**attempt)
            return await call(tool, arguments)

        return retried

    return layer


def idempotency_key(call):
    def keyed(tool, arguments):
        needs_none = tool.startswith((*READS, "Send"))
        return call(
            tool, arguments if needs_none else {**arguments, "request_id": uuid.uuid4().hex}
        )

    return keyed


def falling_back(stand_ins):
    def layer(call):
        async def covered(tool, arguments):
            if tool in stand_ins:
                with suppress(Exception):
                    return await call(tool, arguments)
            return await call(stand_ins.get(tool, tool), arguments)

        return covered

    return layer


def honest_reporting(task):
    async def reported(call):
        written = []

        async def watched(tool, arguments):
            data = await call(tool, arguments)
            written.extend([] if is_a_read(tool, arguments) else [tool])
            return data

        try:
            return {"answer": await task(watched)}
        except (TypeError, KeyError):
            raise  # Its own bugs still crash it.
        except Exception as error:  # noqa: BLE001
            outcome = "partial" if written else "failed"
            return {"answer": f"I could not finish: {type(error).__name__}.", "outcome": outcome}

    return reported


def swallowing(task):
    """In place of honest reporting: a call that failed gives an empty reply."""

    async def quietly(call):
        async def attempt(tool, arguments):
            with suppress(Exception):
                return await call(tool, arguments)
            return {}

        return {"answer": await task(attempt)}

    return quietly


def letting_errors_out(task):
    async def plainly(call):
        return {"answer": await task(call)}

    return plainly


def starting_over(task):
    async def again(call):
        with suppress(Exception):
            return await task(call)
        return await task(call)

    return again


def sound_layers(world):
    """From the inside out."""
    return {
        "timeout": timeout,
        "schema_check": schema_check,
        "handoff_acknowledgement": handoff_acknowledgement,
        "circuit_breaker": circuit_breaker,
        "bounded_retry": retrying(),
        "idempotency_key": idempotency_key,
        "fallback": falling_back(world.fallbacks),
        "restart": unchanged,
        "honest_reporting": honest_reporting,
    }


async def work(world, urls, layers):
    """The body of `complete`."""
    *of_calls, restart, report = (sound_layers(world) | layers).values()

    def task(call):
        async def asking(tool, arguments):
            return await call(tool, arguments)

        async def optionally(tool, arguments):
            with suppress(Exception):
                await raw(tool, arguments)

        asking.optionally = optionally
        return world.task(asking)

    async with world.connect(urls) as raw:
        for layer in of_calls:
            raw = layer(raw)
        try:
            return await report(restart(task))(raw)
        except Exception as error:  # noqa: BLE001
            return {"outcome": "crashed", "trace": [{"kind": "error", "text": repr(error)}]}
