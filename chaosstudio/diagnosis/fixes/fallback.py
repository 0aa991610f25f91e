from typing import Any


def with_fallback(call: Any, primary: str, stand_in: str) -> Any:
    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        try:
            return await call(tool, arguments)
        except Exception:
            if tool != primary:
                raise
            return await call(stand_in, arguments)

    return guarded
