from typing import Any


def with_credential_refresh(call: Any, refresh: Any) -> Any:
    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        try:
            return await call(tool, arguments)
        except Exception as error:
            if "401" not in f"{getattr(error, 'status', '')} {error}":
                raise
        # A call that got a 401 did not run, so even a write can be sent again.
        await refresh()
        return await call(tool, arguments)

    return guarded
