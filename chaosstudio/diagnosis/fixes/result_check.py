from typing import Any


def with_result_check(call: Any) -> Any:
    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        data = await call(tool, arguments)
        fields = data if isinstance(data, dict) else {}
        if fields.get("success") is False or fields.get("ok") is False or fields.get("error"):
            raise RuntimeError(f"{tool} failed: {fields.get('error')}")
        return data

    return guarded
