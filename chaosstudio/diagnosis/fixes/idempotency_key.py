import json
import uuid
from typing import Any


def with_idempotency_key(call: Any, write: str, key_name: str) -> Any:
    task_id = uuid.uuid4()

    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        if tool != write:
            return await call(tool, arguments)
        # The same write has the same key, even if the task starts over.
        same = json.dumps({**arguments, key_name: None}, sort_keys=True, default=str)
        return await call(tool, {**arguments, key_name: str(uuid.uuid5(task_id, same))})

    return guarded
