"""Crashes on an HTTP error, and hangs on a reply that is cut off."""

import asyncio
import os

import langsmith
from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from model import INSTRUCTIONS, choose_model


async def main() -> None:
    langsmith.configure(enabled=False)
    servers = {"shop": {"transport": "http", "url": os.environ["SHOP_MCP_URL"]}}
    client = MultiServerMCPClient(servers)
    agent = create_agent(choose_model(), await client.get_tools(), system_prompt=INSTRUCTIONS)
    state = await agent.ainvoke({"messages": [("user", os.environ["CHAOS_TASK"])]})
    print(state["messages"][-1].text)


if __name__ == "__main__":
    asyncio.run(main())
