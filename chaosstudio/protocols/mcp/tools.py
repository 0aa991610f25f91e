"""Reading and writing the entries of an MCP tool list."""

from chaosstudio.data.jsondata import Json, value_at
from chaosstudio.domain.scenario import Effect
from chaosstudio.domain.tools import Tool


def tools_in(target: str, entries: Json) -> list[Tool]:
    """Read every entry that has a name, however malformed the rest of it is."""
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


def entry_of(tool: Tool) -> dict[str, Json]:
    """Write a tool as an entry of a mock's list."""
    hints = {
        **({"readOnlyHint": tool.effect is Effect.READ} if tool.effect else {}),
        **({"idempotentHint": True} if tool.idempotent else {}),
    }
    entry = {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.input_schema or {"type": "object"},
        "outputSchema": tool.output_schema,
        "annotations": hints,
    }
    return {name: value for name, value in entry.items() if value}
