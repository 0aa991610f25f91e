"""Reading the tools of an experiment's targets, whichever way each is reached."""

import asyncio
from contextlib import suppress

from anyio.from_thread import start_blocking_portal

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.jsondata import Json, json_bytes, json_or_absent
from chaosstudio.domain.scenario import Target
from chaosstudio.domain.tools import Tool
from chaosstudio.engine.agents.processes import Output
from chaosstudio.engine.local.stdio import StdioServer
from chaosstudio.net import discovery
from chaosstudio.net.discovery import DiscoveryFailed, Rejected
from chaosstudio.net.egress import PRIVATE, EgressPolicy
from chaosstudio.protocols.mcp.tools import tools_in

LOCAL_POLICY = EgressPolicy(PRIVATE)
START_TIMEOUT_S = 60
"""A package runner such as npx may first have to fetch the server."""


def tools_of(
    target: Target, server: StdioServer | None, redactor: Redactor, max_bytes: int
) -> list[Tool]:
    try:
        if server is None:
            return discovery.tools_over_http(target, LOCAL_POLICY, max_bytes)
        return tools_in(target.name, _entries_over_stdio(server, redactor, max_bytes))
    except DiscoveryFailed as failure:
        cause = redactor.text(str(failure))
        raise type(failure)(f"Cannot list the tools of '{target.name}'. {cause}") from None


def _entries_over_stdio(server: StdioServer, redactor: Redactor, max_bytes: int) -> list[Json]:
    log = Output()
    with start_blocking_portal() as portal:
        try:
            with portal.wrap_async_context_manager(server.running(log, max_bytes)) as process:

                def send(message: dict[str, Json]) -> Json:
                    return portal.call(_exchange, process, message)

                with suppress(Rejected):
                    return discovery.list_with_session(send)
                return discovery.list_without_session(send)
        except TimeoutError:
            cause = f"It gave no answer within {START_TIMEOUT_S} s."
        except (OSError, ValueError, DiscoveryFailed) as error:
            cause = str(error)
    log.redact(redactor)
    raise DiscoveryFailed(f"{cause}\n{str(log)[-2000:]}".strip())


async def _exchange(process: asyncio.subprocess.Process, message: dict[str, Json]) -> Json:
    assert process.stdin is not None
    assert process.stdout is not None
    process.stdin.write(json_bytes(message) + b"\n")
    if "id" not in message:
        return None
    async with asyncio.timeout(START_TIMEOUT_S):
        while line := await process.stdout.readline():
            if discovery.is_reply_to(message, reply := json_or_absent(line)):
                return reply
    raise DiscoveryFailed("It ended with no answer. Check that it speaks MCP over stdio.")
