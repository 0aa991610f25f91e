"""Gives each refund one idempotency key, which makes it safe to turn the SDK's retries on."""

import asyncio
import json
import os
import uuid
from pathlib import Path
from typing import Any

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from mcp.types import CallToolResult
from model import INSTRUCTIONS, choose_model

JOB = uuid.uuid4()


class Shop(MCPServerStreamableHttp):
    async def call_tool(
        self, tool_name: str, arguments: dict[str, Any] | None, meta: dict[str, Any] | None = None
    ) -> CallToolResult:
        if tool_name == "refund" and arguments:
            # The key is the same whether the SDK or the model repeats the call.
            arguments = {**arguments, "request_id": f"{JOB}/{arguments.get('id')}"}
        return await super().call_tool(tool_name, arguments, meta)


async def main() -> None:
    set_tracing_disabled(True)
    async with Shop(
        {"url": os.environ["CHAOS_URL_SHOP"]}, max_retry_attempts=2, retry_backoff_seconds_base=0.1
    ) as shop:
        agent = Agent(
            "Refunds", instructions=INSTRUCTIONS, model=choose_model(), mcp_servers=[shop]
        )
        result = await Runner.run(agent, os.environ["CHAOS_TASK"])
    print(result.final_output)
    if path := os.environ.get("CHAOS_RESULT_FILE"):  # Optional: the judge then sees the trace.
        Path(path).write_text(json.dumps(result.to_input_list()))


if __name__ == "__main__":
    asyncio.run(main())
