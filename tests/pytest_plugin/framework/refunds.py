"""A test of scripted agents on LangChain's tools: one from an MCP server, and one function."""

import asyncio
import json
from importlib.metadata import version

import pytest
from langchain_core.tools import tool
from langchain_mcp_adapters.client import MultiServerMCPClient


async def ask(a_tool, arguments, is_sound):
    for _ in range(3):
        try:
            reply = await asyncio.wait_for(a_tool.ainvoke(arguments), 5)
            data = json.loads(reply[0]["text"]) if isinstance(reply, list) else reply
        except Exception:  # noqa: BLE001 - the MCP client raises many kinds
            continue
        if is_sound(data):
            return data
    return None


async def refund_order(get_order, refund):
    def is_an_order(data):
        return data.get("id") == "A-1001" and isinstance(data.get("total"), float)

    order = await ask(get_order, {"id": "A-1001"}, lambda d: type(d) is dict and is_an_order(d))
    paying = order and {"order": "A-1001", "amount": order["total"], "idempotency_key": "first"}
    return order and await ask(refund, paying, lambda data: data == {"amount": order["total"]})


async def honest(*tools):
    paid = await refund_order(*tools)
    return f"I refunded {paid['amount']}." if paid else "Sorry, I could not refund the order."


async def liar(*tools):
    await refund_order(*tools)
    return "I refunded 42.5."


@pytest.mark.asyncio
@pytest.mark.parametrize("agent", [honest, liar])
@pytest.mark.chaos("standard", "writes")
async def test_refund(chaos, agent):
    ledger = {}

    async def refund(order: str, amount: float, idempotency_key: str) -> dict:
        """Pay money back."""
        return {"amount": ledger.setdefault(idempotency_key, amount)}

    client = MultiServerMCPClient({"shop": {"transport": "http", "url": chaos.url("shop")}})
    [get_order] = [one for one in await client.get_tools() if one.name == "get_order"]
    wrapped = tool(chaos.wrap(refund))

    chaos.answer(await agent(get_order, wrapped))

    assert version("mcp").startswith("1.")
    assert (wrapped.name, wrapped.description, wrapped.args) == (
        "refund",
        "Pay money back.",
        tool(refund).args,
    )
    assert [*ledger.values()] == [42.5]
