"""Ways to connect an agent to an active run."""

import json
import shlex
from urllib.parse import quote

from apps.runs.models import Run
from chaosstudio.data.jsondata import dump_json, value_at
from chaosstudio.domain.scenario import TargetKind
from chaosstudio.net.discovery import SESSIONLESS_META, SESSIONLESS_VERSION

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

MODEL_CLIENT = """\
from {package} import {client}

# Or leave the code as it is, and set {variable}.
client = {client}(base_url={url})"""

A2A_CARD = """\
# Give your A2A client this card. The URLs in it lead back through the proxy.
curl {url}"""

OPENTELEMETRY = """\
export OTEL_EXPORTER_OTLP_ENDPOINT={url}
export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"""


def snippets_for(run: Run, endpoints: dict[str, str]) -> list[tuple[str, str]]:
    """The title and code of each way to connect an agent to the run."""
    kinds = run.scenario_spec.kinds
    servers = {name: url for name, url in endpoints.items() if kinds[name] == "mcp"}
    return [
        *(_for_mcp(run, servers) if servers else ()),
        *(_for_target(n, kinds[n], url) for n, url in endpoints.items() if n not in servers),
        ("OpenTelemetry, for a live trace", OPENTELEMETRY.format(url=run.otlp_endpoint())),
    ]


def _for_target(name: str, kind: TargetKind, url: str) -> tuple[str, str]:
    if kind == "http":
        return f"curl, for {name}", f"curl {shlex.quote(f'{url}/PATH')}"
    if kind == "a2a":
        card = shlex.quote(f"{url}/.well-known/agent-card.json")
        return f"Agent Card, for {name}", A2A_CARD.format(url=card)
    client, variable = "OpenAI" if kind == "openai" else "Anthropic", f"{kind.upper()}_BASE_URL"
    code = MODEL_CLIENT.format(package=kind, client=client, variable=variable, url=json.dumps(url))
    return f"{client} SDK, for {name}", code


def _for_mcp(run: Run, endpoints: dict[str, str]) -> list[tuple[str, str]]:
    """The snippets for MCP servers. Their example call is a read, if discovery found one."""
    reads = [t for t in run.catalog.tools if t.effect == "read" and t.target in endpoints]
    target, tool = (reads[0].target, reads[0].name) if reads else (next(iter(endpoints)), "TOOL")
    required = value_at(reads[0].input_schema, ("required",)) if reads else []
    arguments = {str(name): "VALUE" for name in required} if isinstance(required, list) else {}
    # JSON's literals are also Python's and TypeScript's, whatever a server has named its tools.
    literals = {"url": endpoints[target], "tool": tool, "arguments": arguments}
    literals = {name: json.dumps(value) for name, value in literals.items()}
    servers = {name: {"type": "http", "url": url} for name, url in endpoints.items()}
    return [
        ("MCP config", dump_json({"mcpServers": servers}, indent=2)),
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
