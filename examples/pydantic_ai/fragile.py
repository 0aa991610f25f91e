"""Crashes on a reply that breaks the tool's schema, and when a tool fails twice in a row."""

import os

from model import INSTRUCTIONS, choose_model
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset


def main() -> None:
    shop = MCPToolset(os.environ["CHAOS_URL_SHOP"])
    agent = Agent(choose_model(), instructions=INSTRUCTIONS, toolsets=[shop])
    print(agent.run_sync(os.environ["CHAOS_TASK"]).output)


if __name__ == "__main__":
    main()
