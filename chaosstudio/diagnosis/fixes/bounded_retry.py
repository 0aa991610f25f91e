import asyncio
import random
from typing import Any


def with_bounded_retry(call: Any, attempts: int, first_wait_s: float) -> Any:
    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        for attempt in range(attempts - 1):
            try:
                return await call(tool, arguments)
            except Exception as error:
                wait_s = first_wait_s * 2**attempt * random.uniform(1, 1.5)
                await asyncio.sleep(max(wait_s, getattr(error, "retry_after_s", 0)))
        return await call(tool, arguments)

    return guarded
