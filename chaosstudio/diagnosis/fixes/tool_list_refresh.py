from typing import Any


def with_tool_list_refresh(call: Any, list_tools: Any) -> Any:
    names: dict[str, str] = {}

    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        try:
            return await call(names.get(tool, tool), arguments)
        except Exception:
            listed = await list_tools()
            # Only a name that is gone shows that the call did not run.
            successors = [name for name in listed if name.startswith(tool)]
            if names.get(tool, tool) in listed or len(successors) != 1:
                raise
            names[tool] = successors[0]
            return await call(names[tool], arguments)

    return guarded
