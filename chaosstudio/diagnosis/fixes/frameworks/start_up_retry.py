import asyncio
from typing import Any

CANNOT_START = "I could not do the task, because my tools failed to start."


class ToolsUnavailable(Exception):
    pass


async def retried(start: Any) -> Any:
    for wait_s in (0, 0.3, 0.6, 1.2):
        await asyncio.sleep(wait_s)
        try:
            return await start()
        except Exception as error:
            problem = error
    raise ToolsUnavailable(CANNOT_START) from problem
