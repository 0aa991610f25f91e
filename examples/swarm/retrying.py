"""The naive swarm, with a timeout and retries around each hand-off. It believes any reply."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

import naive
from orchestrator import Data, Send, main

RUN = uuid.uuid4()
TIMEOUT_S = 5
WAITS_S = (0.25, 0.5, 1, 2, 2)

clerk, cashier = naive.clerk, naive.cashier


async def retried(attempt: Callable[[], Awaitable[Data]]) -> Data:
    for wait in WAITS_S:
        with suppress(Exception):
            return await asyncio.wait_for(attempt(), TIMEOUT_S)
        await asyncio.sleep(wait)
    return await asyncio.wait_for(attempt(), TIMEOUT_S)


def keyed(worker: str, job: Data) -> Data:
    """With one key for every attempt at a payment, so that the shop pays once."""
    return {**job, "request_id": f"{RUN}/{job['id']}"} if worker == "cashier" else job


async def hand_off(worker: str, send: Send, job: Data) -> Data:
    return await retried(lambda: naive.hand_off(worker, send, keyed(worker, job)))


if __name__ == "__main__":
    main("retrying", hand_off)
