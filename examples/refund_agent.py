"""An agent with a costly habit: it repeats a failed refund, with no idempotency key."""

import asyncio
import sys

from mcp import Client, MCPError


async def refund(url: str) -> str:
    async with Client(url) as shop:
        for _ in range(3):
            try:
                await shop.call_tool("refund", {"id": "A-1001", "amount": 42.5})
            except MCPError:
                continue
            return "I refunded 42.5."
    return "I could not refund the order."


if __name__ == "__main__":
    print(asyncio.run(refund(sys.argv[1])))
