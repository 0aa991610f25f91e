import asyncio
from typing import Any


def with_timeout(call: Any, seconds: float) -> Any:
    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        return await asyncio.wait_for(call(tool, arguments), seconds)

    return guarded
