from typing import Any


def with_fresh_session(connect: Any) -> Any:
    async def call(tool: str, arguments: dict[str, Any]) -> Any:
        # If the session falls apart, that leaves this block as an error like any other.
        async with connect() as session:
            result = await session.call_tool(tool, arguments)
        if getattr(result, "is_error", False) or getattr(result, "isError", False):
            raise RuntimeError(result.content)
        return result

    return call
