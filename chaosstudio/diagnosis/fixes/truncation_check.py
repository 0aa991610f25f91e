import re
from typing import Any


def with_truncation_check(call: Any) -> Any:
    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        data = await call(tool, arguments)
        if isinstance(data, str) and re.search(r"(?i)\[[^\]]*truncated[^\]]*\]\s*$", data[-300:]):
            raise RuntimeError(f"{tool} gave only part of its output. Ask for less at a time.")
        return data

    return guarded
