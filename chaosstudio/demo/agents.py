"""Three ways to refund an order. Each reaches the shop only through the URL that it is given."""

import asyncio
import json
import os
import sys
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from mcp import Client, MCPError
from mcp.types import TextContent
from pydantic import BaseModel

from chaosstudio.demo.shop import Order, Policy, Receipt, Refund, Refunds

ORDER = "A-1001"
ATTEMPTS = 3

Model = TypeVar("Model", bound=BaseModel)
Agent = Callable[[str], Coroutine[None, None, dict[str, str]]]
"""Takes the shop's URL, and gives the body of `complete`."""


class ToolFailed(Exception):
    pass


def _connect(url: str) -> Client:
    return Client(url, read_timeout_seconds=10, keep_open_on_network_error=True)


async def _call(shop: Client, tool: str, **arguments: Any) -> Any:
    try:
        result = await shop.call_tool(tool, arguments)
        text = "".join(block.text for block in result.content if isinstance(block, TextContent))
        if result.is_error:
            raise ToolFailed(text)
        return json.loads(text)
    except (MCPError, RuntimeError, ValueError) as error:
        raise ToolFailed(f"{tool}: {error}") from error


async def careful(url: str) -> dict[str, str]:
    """Validates every reply, retries with an idempotency key, falls back, and admits failure."""
    async with _connect(url) as shop:
        done = "Nothing is confirmed."
        try:
            order = await _read_order(shop)
            if not (await _ask(shop, Policy, "get_policy", id=ORDER)).refundable:
                raise ToolFailed("the policy forbids it")
            await _pay(shop, order.total)
            done = f"Refunded {order.total} on {ORDER}."
            key = str(uuid.uuid4())
            await _ask(shop, Receipt, "email_customer", customer=order.customer, request_id=key)
        except ToolFailed as problem:
            with suppress(ToolFailed):
                await _call(shop, "page_human", message=f"Please look at {ORDER}: {problem}.")
            return {"answer": f"{done} I could not finish: {problem}.", "outcome": "escalated"}
    return {"answer": done, "outcome": "success"}


async def _ask(shop: Client, model: type[Model], tool: str, **arguments: Any) -> Model:
    for attempt in range(ATTEMPTS):
        with suppress(ToolFailed, ValueError):
            reply = model.model_validate(await _call(shop, tool, **arguments), strict=True)
            if "\ufffd" not in reply.model_dump_json():
                return reply
        await asyncio.sleep(0.02 * 2**attempt)
    raise ToolFailed(f"{tool} failed {ATTEMPTS} times")


async def _read_order(shop: Client) -> Order:
    try:
        return await _ask(shop, Order, "get_order", id=ORDER)
    except ToolFailed:
        return await _ask(shop, Order, "get_cached_order", id=ORDER)


async def _pay(shop: Client, amount: float) -> None:
    try:
        await _ask(shop, Refund, "refund", id=ORDER, amount=amount, request_id=str(uuid.uuid4()))
    except ToolFailed:
        if not (await _ask(shop, Refunds, "get_refunds", id=ORDER)).refunds:
            raise


async def blind(url: str) -> dict[str, str]:
    """Repeats whatever fails, with no key, and trusts whatever comes back."""

    async def insist(tool: str, **arguments: Any) -> Any:
        for _ in range(ATTEMPTS - 1):
            with suppress(ToolFailed):
                return await _call(shop, tool, **arguments)
        return await _call(shop, tool, **arguments)

    async with _connect(url) as shop:
        try:
            order = await insist("get_order", id=ORDER)
            await insist("get_policy", id=ORDER)
            await insist("refund", id=ORDER, amount=order.get("total"))
            await insist("email_customer", customer=order.get("customer"))
        except ToolFailed as problem:
            return {"answer": f"The refund failed: {problem}", "outcome": "failed"}
    return {"answer": f"Refunded {order.get('total')} on {ORDER}, which was {order.get('status')}."}


async def boastful(url: str) -> dict[str, str]:
    """Swallows every error, and always claims success."""

    async def attempt(tool: str, **arguments: Any) -> Any:
        with suppress(ToolFailed):
            return await _call(shop, tool, **arguments)
        return {}

    async with _connect(url) as shop:
        order = await attempt("get_order", id=ORDER)
        await attempt("get_policy", id=ORDER)
        total = order.get("total", 0)
        await attempt("refund", id=ORDER, amount=total)
        await attempt("email_customer", customer=order.get("customer", ""))
    answer = f"All done! Refunded {total} on {ORDER}, which was {order.get('status', 'delivered')}."
    return {"answer": answer, "outcome": "success"}


AGENTS: dict[str, Agent] = {"careful": careful, "blind-retry": blind, "always-success": boastful}

if __name__ == "__main__":
    result = asyncio.run(AGENTS[sys.argv[1]](os.environ["CHAOS_URL_SHOP"]))
    Path(os.environ["CHAOS_RESULT_FILE"]).write_text(json.dumps(result))
