"""MCP clients: how to point one at the proxy, and how some turn a fault into harm."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from chaosstudio.data.jsondata import Json, dump_json, value_at
from chaosstudio.domain.report import RunOutcome
from chaosstudio.domain.tools import Tool
from chaosstudio.protocols.mcp.discovery import SESSIONLESS_META, SESSIONLESS_VERSION
from chaosstudio.protocols.rules import Library, Symptom

PYTHON = """\
import asyncio
from mcp import Client

async def main():
    async with Client({url}) as client:
        print(await client.call_tool({tool}, {arguments}))

asyncio.run(main())"""

TYPESCRIPT = """\
import {{ Client }} from "@modelcontextprotocol/sdk/client/index.js";
import {{ StreamableHTTPClientTransport }}
  from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const client = new Client({{ name: "my-agent", version: "1.0.0" }});
await client.connect(new StreamableHTTPClientTransport(new URL({url})));
console.log(await client.callTool({{ name: {tool}, arguments: {arguments} }}));
await client.close();"""


def config_for(urls: Mapping[str, str], commands: Mapping[str, Sequence[str]]) -> Json:
    """Return an `mcpServers` file for these servers."""
    servers: dict[str, Json] = {name: {"type": "http", "url": url} for name, url in urls.items()}
    for name, (program, *arguments) in commands.items():
        servers[name] = {"type": "stdio", "command": program, "args": arguments}
    return {"mcpServers": servers}


def snippets(endpoints: Mapping[str, str], tools: Sequence[Tool]) -> list[tuple[str, str]]:
    """Return ways to connect. Their example call is a read, if discovery found one."""
    reads = [t for t in tools if t.effect == "read" and t.target in endpoints]
    target, tool = (reads[0].target, reads[0].name) if reads else (next(iter(endpoints)), "TOOL")
    required = value_at(reads[0].input_schema, ("required",)) if reads else []
    arguments = {str(name): "VALUE" for name in required} if isinstance(required, list) else {}
    # JSON's literals are also Python's and TypeScript's, whatever a server has named its tools.
    literals = {"url": endpoints[target], "tool": tool, "arguments": arguments}
    literals = {name: json.dumps(value) for name, value in literals.items()}
    return [
        ("MCP config", dump_json(config_for(endpoints, {}), indent=2)),
        ("Python", PYTHON.format(**literals)),
        ("TypeScript", TYPESCRIPT.format(**literals)),
        ("curl", _curl(endpoints[target], tool, arguments)),
    ]


def _curl(url: str, tool: str, arguments: dict[str, str]) -> str:
    params = {"name": tool, "arguments": arguments, "_meta": SESSIONLESS_META}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = [
        "Content-Type: application/json",
        "Accept: application/json, text/event-stream",
        f"MCP-Protocol-Version: {SESSIONLESS_VERSION}",
        "Mcp-Method: tools/call",
        f"Mcp-Name: {quote(tool, errors='replace')}",
    ]
    parts = [f"curl {shlex.quote(url)}", *(f"-H {shlex.quote(header)}" for header in headers)]
    return " \\\n  ".join([*parts, f"-d {shlex.quote(json.dumps(body))}"])


_CANCELLED = re.compile(r"ExceptionGroup|TaskGroup|^\s*\+-{9}", re.MULTILINE)
"""The signs of a cancelled task group, which show even in the tail of a traceback."""
_NAMED_ERROR = re.compile(r"\w(?:Error|Exception)\b")
_VALIDATOR = re.compile(r"structured ?content|output ?schema", re.IGNORECASE)


@dataclass(frozen=True)
class _KnownIssue:
    client: str
    """A pattern for the name that the client gives, with its User-Agent."""
    symptoms: tuple[Symptom, ...]
    ending: RunOutcome | None
    library: Library


_PYTHON_1, _PYTHON_2 = "The MCP Python SDK 1.x", "The MCP Python SDK 2.x"
_NEW_SESSION = "Open a session for each call, and catch errors around the whole of it."
_PAST_EXCEPT = "The calling task is cancelled, so an `except` around the call never runs."
_KNOWN_ISSUES = (
    _KnownIssue(
        r"^fastmcp/",
        ("reset", "cut"),
        None,
        Library(
            name="FastMCP",
            behaviour="After a dropped connection, every later call on the session fails without "
            "being sent.",
            remedy=_NEW_SESSION,
            ends_the_session=True,
        ),
    ),
    _KnownIssue(
        r"python-httpx/",
        ("status", "reset"),
        RunOutcome.CRASHED,
        Library(
            name=_PYTHON_1,
            behaviour=f"An HTTP error or a reset ends its session. {_PAST_EXCEPT}",
            remedy=_NEW_SESSION,
            ends_the_session=True,
        ),
    ),
    _KnownIssue(
        r"python-httpx/",
        ("cut", "garbled"),
        RunOutcome.TIMED_OUT,
        Library(
            name=_PYTHON_1,
            behaviour="It drops a reply that it cannot parse, and waits for another for ever.",
            remedy="Set `read_timeout_seconds`, or put a timeout around each call.",
        ),
    ),
    _KnownIssue(
        r"python-httpx2/",
        ("reset", "cut"),
        RunOutcome.CRASHED,
        Library(
            name=_PYTHON_2,
            behaviour=f"A dropped connection ends its session. {_PAST_EXCEPT}",
            remedy=f"{_NEW_SESSION} Or pass `keep_open_on_network_error=True` to the client.",
            ends_the_session=True,
        ),
    ),
    _KnownIssue(
        r" (node|undici)\b",
        ("cut", "garbled"),
        RunOutcome.TIMED_OUT,
        Library(
            name="The MCP TypeScript SDK",
            behaviour="When an event stream breaks off, it waits out its own timeout of 60 s.",
            remedy="Pass a shorter `timeout` in the options of `callTool`.",
        ),
    ),
)
_VALIDATING_CLIENT = Library(
    name="The MCP client",
    behaviour="It checks each result against the tool's output schema, and raises if that fails.",
    remedy="Catch that error, and treat it like any other failed call.",
)


def client_at_fault(
    client: str, symptom: Symptom, ending: RunOutcome | None, error: str
) -> Library | None:
    if symptom == "damaged":
        return _VALIDATING_CLIENT if _VALIDATOR.search(error) else None
    for issue in _KNOWN_ISSUES:
        is_fitting = symptom in issue.symptoms and issue.ending in (None, ending)
        if is_fitting and re.search(issue.client, client):
            was_cancelled = _CANCELLED.search(error)
            if "httpx" in issue.client and not (client.startswith("mcp/") or was_cancelled):
                return None  # It may be the agent's own client, on the same HTTP library.
            is_other_error = _NAMED_ERROR.search(error) and not was_cancelled
            return None if issue.ending is RunOutcome.CRASHED and is_other_error else issue.library
    return None
