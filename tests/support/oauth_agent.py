"""An agent on the official client, which signs in by itself. Its browser is a script.

Usage: oauth_agent.py [FOLDER], where it keeps its tokens between runs.
"""

import asyncio
import os
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth, FileOAuthStore
from mcp.client.streamable_http import streamable_http_client

_visits = set()


async def _visit(url):
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        await browser.get(url)


async def _open(url):
    _visits.add(asyncio.create_task(_visit(url)))


async def totals(url, store=None):
    auth = BrowserAuth("Orders", store=store, open_url=_open)
    async with (
        httpx2.AsyncClient(auth=auth, timeout=20) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        await client.list_tools()
        results = [await client.call_tool("get_order", {"order": f"A-{n}"}) for n in (1, 2)]
    return [result.structured_content["total"] for result in results]


if __name__ == "__main__":
    kept = FileOAuthStore(sys.argv[1], encryption_key=None) if sys.argv[1:] else None
    first, second = asyncio.run(totals(os.environ["CHAOS_URL_SHOP"], kept))
    sys.stdout.write(f"The totals are {first} and {second}.\n")
