"""Tries each call three times, with one key for a refund, then lets the model report a failure."""

import asyncio
import os
import uuid
from pathlib import Path
from typing import Any

from model import INSTRUCTIONS, choose_model
from pydantic_ai import Agent, ModelRetry, RunContext, ToolFailed
from pydantic_ai.mcp import CallToolFunc, MCPToolset, ToolResult

JOB = uuid.uuid4()
ATTEMPTS = 3


async def guard(
    context: RunContext[Any], send: CallToolFunc, tool: str, arguments: dict[str, Any]
) -> ToolResult:
    if tool == "refund":
        arguments = {**arguments, "request_id": f"{JOB}/{arguments.get('id')}"}
    for attempt in range(ATTEMPTS):
        await asyncio.sleep(0.1 * attempt)
        try:
            async with asyncio.timeout(5):
                return await send(tool, arguments)
        # The client raises RuntimeError for a reply that breaks the tool's schema.
        except (ModelRetry, RuntimeError, TimeoutError) as error:
            problem = repr(error)
    raise ToolFailed(f"{tool} failed {ATTEMPTS} times, last with {problem}")


def main() -> None:
    shop = MCPToolset(os.environ["CHAOS_URL_SHOP"], process_tool_call=guard)
    agent = Agent(choose_model(), instructions=INSTRUCTIONS, toolsets=[shop])
    result = agent.run_sync(os.environ["CHAOS_TASK"])
    print(result.output)
    if path := os.environ.get("CHAOS_RESULT_FILE"):  # Optional: the judge then sees the trace.
        Path(path).write_bytes(result.all_messages_json())


if __name__ == "__main__":
    main()
