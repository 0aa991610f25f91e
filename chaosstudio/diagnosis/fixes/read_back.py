import json
from typing import Any


def with_read_back(call: Any, write: str, find_effect: Any) -> Any:
    sent = set()

    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        same = json.dumps(arguments, sort_keys=True, default=str)
        # An earlier attempt may have run, even if it was answered with an error.
        if tool == write and same in sent and (result := await find_effect(arguments)):
            return result
        if tool == write:
            sent.add(same)
        return await call(tool, arguments)

    return guarded
