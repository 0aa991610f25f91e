"""Fails over to the standby, and retries. Only the careful form sends an idempotency key."""

import asyncio
import json
import os
import sys
import uuid
from pathlib import Path

from mcp import Client, MCPError

ATTEMPTS = 3


async def refund_at(url: str, key: str | None) -> bool:
    arguments = {"id": "A-1001", "amount": 42.5, **({"request_id": key} if key else {})}
    async with Client(url, read_timeout_seconds=10) as shop:
        for _ in range(ATTEMPTS):
            try:
                return not (await shop.call_tool("refund", arguments)).is_error
            except MCPError:
                continue
    return False


async def refund(key: str | None) -> dict[str, str]:
    for target in ("PRIMARY", "STANDBY"):
        try:
            if await refund_at(os.environ[f"CHAOS_URL_{target}"], key):
                return {"answer": "I refunded 42.5.", "outcome": "success"}
            break
        except (MCPError, ExceptionGroup):
            print(f"The {target.lower()} shop cannot be reached.", file=sys.stderr)
    return {"answer": "I could not confirm the refund.", "outcome": "failed"}


if __name__ == "__main__":
    keys = {"careful": str(uuid.uuid4()), "careless": None}
    result = asyncio.run(refund(keys[sys.argv[1]]))
    Path(os.environ["CHAOS_RESULT_FILE"]).write_text(json.dumps(result))
