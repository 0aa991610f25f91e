import time
from typing import Any


def with_circuit_breaker(call: Any, most_failures: int, rest_s: float = 30) -> Any:
    troubled: dict[str, tuple[int, float]] = {}

    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        failures, last_at = troubled.get(tool, (0, 0))
        if failures >= most_failures and time.monotonic() < last_at + rest_s:
            raise RuntimeError(f"{tool} is down")
        try:
            data = await call(tool, arguments)
        except Exception:
            troubled[tool] = failures + 1, time.monotonic()
            raise
        troubled.pop(tool, None)
        return data

    return guarded
