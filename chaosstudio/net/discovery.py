"""Asking MCP servers for their tools, with the official client."""

import asyncio
from collections.abc import Sequence

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from chaosstudio.core.jsondata import Json
from chaosstudio.core.redaction import Redactor, secrets_in
from chaosstudio.core.scenario import Target
from chaosstudio.core.tools import Tool
from chaosstudio.core.wording import shortened
from chaosstudio.net.egress import EgressPolicy, EgressRefused
from chaosstudio.net.mcp_tools import tools_in
from chaosstudio.net.transports import GuardedMcpTransport

TIMEOUT_S = 15
MOST_PAGES = 100


class DiscoveryFailed(Exception):
    pass


def discover(
    targets: Sequence[Target], policy: EgressPolicy, max_bytes: int
) -> list[list[Tool] | DiscoveryFailed]:
    """For each target, its tools or the reason why they could not be read."""

    async def ask_all() -> list[list[Tool] | DiscoveryFailed]:
        return await asyncio.gather(*(_ask(target, policy, max_bytes) for target in targets))

    return asyncio.run(ask_all())


async def _ask(
    target: Target, policy: EgressPolicy, max_bytes: int
) -> list[Tool] | DiscoveryFailed:
    redactor = Redactor(secrets_in((target.headers or {}).items()))
    answers: list[httpx2.Response] = []

    async def remember(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            answers.append(response)

    http = httpx2.AsyncClient(
        transport=GuardedMcpTransport(policy, max_bytes),
        headers={"Accept-Encoding": "identity", **(target.headers or {})},
        timeout=None,
        max_redirects=0,
        event_hooks={"response": [remember]},
    )
    try:
        async with asyncio.timeout(TIMEOUT_S), http:
            entries = await _list_tools(target.url, http)
    except Exception as error:  # noqa: BLE001 - the SDK passes on whatever its parts raise
        cause = redactor.text(_explain(error, answers[-1] if answers else None))
        return DiscoveryFailed(f"Cannot list the tools at {target.url}. {shortened(cause, 400)}")
    return tools_in(target.name, redactor.json(entries))


async def _list_tools(url: str, http: httpx2.AsyncClient) -> list[Json]:
    entries: list[Json] = []
    async with Client(streamable_http_client(url, http_client=http), cache=None) as client:
        cursor = None
        for _ in range(MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            entries += [tool.model_dump(by_alias=True, mode="json") for tool in page.tools]
            if not (cursor := page.next_cursor):
                return entries
    raise DiscoveryFailed(f"The list goes on for more than {MOST_PAGES} pages.")


def _explain(error: BaseException, last: httpx2.Response | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, EgressRefused | DiscoveryFailed):
        return str(error)
    if isinstance(error, TimeoutError):
        return f"No answer within {TIMEOUT_S} s."
    if isinstance(error, httpx2.ConnectError | OSError):
        return f"The server cannot be reached ({error}). Check the URL, and that it is running."
    if last and last.has_redirect_location:
        return f"It redirects to {last.headers['location']}. Use that URL for the target."
    if last and last.status_code in (401, 403):
        return f"It answered HTTP {last.status_code}. Check the target's headers."
    status = f"It answered HTTP {last.status_code}" if last and last.is_error else str(error)
    return f"{status.rstrip('.')}. Check that the URL is a streamable HTTP endpoint of MCP."
