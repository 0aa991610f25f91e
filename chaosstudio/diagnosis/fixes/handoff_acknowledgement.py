import asyncio
from typing import Any


def with_handoff_acknowledgement(call: Any, deadline_s: float = 60) -> Any:
    async def guarded(method: str, params: dict[str, Any]) -> Any:
        result = await call(method, params)
        if method != "SendMessage" or (task := result.get("task")) is None:
            return result
        async with asyncio.timeout(deadline_s):
            while task["status"]["state"] in ("TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"):
                await asyncio.sleep(0.2)
                task = await call("GetTask", {"id": task["id"]})  # Raises if the peer lost it.
        if (state := task["status"]["state"]) != "TASK_STATE_COMPLETED":
            raise RuntimeError(f"The peer's task ended as {state}")
        return {"task": task}

    return guarded
