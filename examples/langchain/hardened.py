"""Gives each call a deadline and three attempts, and each refund one idempotency key."""

import asyncio
import json
import os
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path

import langsmith
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import messages_to_dict
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.interceptors import MCPToolCallRequest, MCPToolCallResult
from model import INSTRUCTIONS, choose_model

JOB = uuid.uuid4()


async def guard(
    request: MCPToolCallRequest, send: Callable[[MCPToolCallRequest], Awaitable[MCPToolCallResult]]
) -> MCPToolCallResult:
    if request.name == "refund":
        # Without a key, the retries below would pay twice.
        key = f"{JOB}/{request.args.get('id')}"
        request = request.override(args={**request.args, "request_id": key})
    async with asyncio.timeout(2):
        return await send(request)


async def main() -> None:
    langsmith.configure(enabled=False)
    servers = {"shop": {"transport": "http", "url": os.environ["SHOP_MCP_URL"]}}
    client = MultiServerMCPClient(servers, tool_interceptors=[guard])
    agent = create_agent(
        choose_model(),
        await client.get_tools(),
        system_prompt=INSTRUCTIONS,
        # After the last attempt, the model is told of the failure.
        middleware=[ToolRetryMiddleware(max_retries=2, initial_delay=0.1)],
    )
    state = await agent.ainvoke({"messages": [("user", os.environ["CHAOS_TASK"])]})
    print(state["messages"][-1].text)
    if path := os.environ.get("CHAOS_RESULT_FILE"):  # Optional: the judge then sees the trace.
        Path(path).write_text(json.dumps(messages_to_dict(state["messages"])))


if __name__ == "__main__":
    asyncio.run(main())
