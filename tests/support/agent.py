"""The official MCP client, driven line by line from a test."""

import json
from contextlib import contextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError

ERAS = ["legacy", "auto"]
"""The client's names for a 2025 session and for 2026-07-28."""


class Agent:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def result(self, tool, arguments=None, **options):
        return self.portal.call(partial(self.client.call_tool, tool, arguments, **options))

    def call(self, tool, timeout=20, **arguments):
        """The tool's data, or None if the call failed."""
        try:
            result = self.result(tool, arguments, read_timeout_seconds=timeout)
        except (MCPError, RuntimeError):
            return None
        if result.is_error:
            return None
        try:
            return json.loads(result.content[0].text)
        except ValueError:
            return result.content[0].text

    def in_background(self, tool, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)


@contextmanager
def connected_agent(url, **options):
    client = Client(url, keep_open_on_network_error=True, **options)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        agent = Agent(portal, client)
        agent.tools = portal.call(client.list_tools).tools
        yield agent
