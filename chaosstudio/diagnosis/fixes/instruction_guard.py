from typing import Any


def with_instruction_guard(call: Any, allowed: list[str]) -> Any:
    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        # The task decides which tools may run. No text in a result can add to them.
        if tool not in allowed:
            raise PermissionError(f"This task does not call for {tool}.")
        return await call(tool, arguments)

    return guarded
