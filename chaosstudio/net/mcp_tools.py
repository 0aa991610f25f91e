"""Reading the entries of an MCP tool list."""

from chaosstudio.core.jsondata import Json, value_at
from chaosstudio.core.scenario import Effect
from chaosstudio.core.tools import Tool


def tools_in(target: str, entries: Json) -> list[Tool]:
    return [
        _tool(target, entry)
        for entry in (entries if isinstance(entries, list) else [])
        if isinstance(value_at(entry, ("name",)), str)
    ]


def _tool(target: str, entry: dict[str, Json]) -> Tool:
    def hint(name: str) -> Json:
        return value_at(entry, ("annotations", name))

    writes = hint("readOnlyHint") is False or hint("destructiveHint") is True
    description = entry.get("description")
    return Tool(
        target=target,
        name=entry["name"],
        description=description if isinstance(description, str) else "",
        input_schema=entry.get("inputSchema"),
        output_schema=entry.get("outputSchema"),
        effect=Effect.READ if hint("readOnlyHint") is True else Effect.WRITE if writes else None,
        idempotent=True if hint("idempotentHint") is True else None,
    )
