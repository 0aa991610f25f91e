import re
from typing import Any


def with_session_renewal(call: Any, reconnect: Any) -> Any:
    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        try:
            return await call(tool, arguments)
        except Exception as error:
            said = f"{getattr(error, 'status', '')} {error}"
            if not re.search(r"(?i)\b404\b|session (not found|terminated|expired)", said):
                raise
        # A call in an unknown session did not run, so even a write can be sent again.
        await reconnect()
        return await call(tool, arguments)

    return guarded
