"""Reading the tools of an experiment's targets, whichever way each is reached."""

import asyncio
import time
from collections.abc import Iterator

from anyio.from_thread import start_blocking_portal

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.jsondata import Json, json_bytes, json_or_absent
from chaosstudio.domain.scenario import Target
from chaosstudio.domain.tools import Tool
from chaosstudio.engine.agents.processes import Output
from chaosstudio.engine.local.stdio import StdioServer
from chaosstudio.net import discovery
from chaosstudio.net.egress import PRIVATE, EgressPolicy
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.rules import DiscoveryFailed

LOCAL_POLICY = EgressPolicy(PRIVATE)
START_TIMEOUT_S = 60
"""A package runner such as npx may first have to fetch the server."""


def list_tools(
    target: Target, server: StdioServer | None, redactor: Redactor, max_bytes: int
) -> list[Tool]:
    try:
        if server is None:
            return discovery.tools_over_http(target, LOCAL_POLICY, max_bytes)
        return _tools_over_stdio(target, server, redactor, max_bytes)
    except DiscoveryFailed as failure:
        cause = redactor.text(str(failure))
        raise type(failure)(f"Cannot list the tools of '{target.name}'. {cause}") from None


def _tools_over_stdio(
    target: Target, server: StdioServer, redactor: Redactor, max_bytes: int
) -> list[Tool]:
    log = Output()
    with start_blocking_portal() as portal:
        try:
            with portal.wrap_async_context_manager(server.running(log, max_bytes)) as process:
                stdin, stdout = process.stdin, process.stdout
                assert stdin is not None
                assert stdout is not None

                def converse(message: Json) -> Iterator[Json]:
                    portal.call(stdin.write, json_bytes(message) + b"\n")
                    deadline = time.monotonic() + START_TIMEOUT_S
                    lines = iter(lambda: portal.call(_read_line, stdout, deadline), b"")
                    return map(json_or_absent, lines)

                return PROTOCOLS[target.kind].tools_over_stdio(target.name, converse)
        except TimeoutError:
            cause = f"It gave no answer within {START_TIMEOUT_S} s."
        except (OSError, ValueError, DiscoveryFailed) as error:
            cause = str(error)
    log.redact(redactor)
    raise DiscoveryFailed(f"{cause}\n{str(log)[-2000:]}".strip())


async def _read_line(stream: asyncio.StreamReader, deadline: float) -> bytes:
    return await asyncio.wait_for(stream.readline(), deadline - time.monotonic())
