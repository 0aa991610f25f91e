import asyncio
import json
import random
import time
from typing import Any


def with_bounded_retry(
    call: Any, attempts: int, first_wait_s: float, only: list[str] | None = None
) -> Any:
    given_up: dict[str, tuple[float, Exception]] = {}

    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        if only is not None and tool not in only:  # List only reads, and writes that are guarded.
            return await call(tool, arguments)
        # A model that asks again at once must not multiply the attempts.
        same = json.dumps([tool, arguments], sort_keys=True, default=str)
        if same in given_up and time.monotonic() < given_up[same][0] + 30:
            raise given_up[same][1]
        for attempt in range(attempts - 1):
            try:
                return await call(tool, arguments)
            except Exception as error:
                wait_s = first_wait_s * 2 ** min(attempt, 2) * random.uniform(1, 1.5)
                await asyncio.sleep(max(wait_s, getattr(error, "retry_after_s", None) or 0))
        try:
            return await call(tool, arguments)
        except Exception as error:
            given_up[same] = time.monotonic(), error
            raise

    return guarded
