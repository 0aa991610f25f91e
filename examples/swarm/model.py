"""A scripted model behind OpenAI's chat API. After an error, it asks for the same thing again."""

import json
import re

from orchestrator import Data
from starlette.requests import Request
from starlette.responses import JSONResponse

CHARACTERS_PER_TOKEN = 4


def next_message(messages: list[Data]) -> Data:
    order = re.search(r"[A-Z]-\d+", messages[1]["content"])[0]
    replies = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    totals = [reply["total"] for reply in replies if "total" in reply]
    if not totals:
        return calling("clerk", {"id": order}, len(messages))
    if "total" in replies[-1] or "error" in replies[-1]:
        return calling("cashier", {"id": order, "amount": totals[-1]}, len(messages))
    return {"role": "assistant", "content": f"I refunded {totals[-1]:g} for order {order}."}


def calling(worker: str, job: Data, turn: int) -> Data:
    function = {"name": worker, "arguments": json.dumps(job)}
    call = {"id": f"call_{turn}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


async def chat(request: Request) -> JSONResponse:
    body = await request.json()
    message = next_message(body["messages"])
    read, written = (len(json.dumps(part)) // CHARACTERS_PER_TOKEN for part in (body, message))
    ending = "tool_calls" if "tool_calls" in message else "stop"
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return JSONResponse(
        {
            "object": "chat.completion",
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": usage,
        }
    )
