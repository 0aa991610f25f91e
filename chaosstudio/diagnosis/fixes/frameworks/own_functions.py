from typing import Any


# if find_effect
async def find_effect(arguments: dict[str, Any]) -> Any:
    # Yours to write: read the state, and return the write's result if it is there, or else None.
    raise RuntimeError("It may have taken effect, so it was not repeated.")


# end
# if refresh
async def refresh() -> None:
    # Yours to write: get a new credential, and have the client send it from now on.
    raise RuntimeError("The credential has expired.")


# end
# if list_tools
async def list_tools() -> list[str]:
    # Yours to write: ask the server for the names of its tools.
    return []


# end
