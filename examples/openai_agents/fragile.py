"""Pays twice: when a refund's reply is lost, the model sees only an error and asks again."""

import asyncio
import os

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from model import INSTRUCTIONS, choose_model


async def main() -> None:
    set_tracing_disabled(True)
    async with MCPServerStreamableHttp({"url": os.environ["CHAOS_URL_SHOP"]}) as shop:
        agent = Agent(
            "Refunds", instructions=INSTRUCTIONS, model=choose_model(), mcp_servers=[shop]
        )
        result = await Runner.run(agent, os.environ["CHAOS_TASK"])
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main())
