"""A model that gets a refund done by handing jobs to two workers. Each form says how."""

import asyncio
import json
import os
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers import new_data_message
from a2a.types import Role, SendMessageRequest, Task

Data = dict[str, Any]
Send = Callable[[Data], Awaitable[Task]]
HandOff = Callable[[str, Send, Data], Awaitable[Data]]
Shop = Callable[[str, Data], Awaitable[Data]]

MOST_TURNS = 25
INSTRUCTIONS = "Have the clerk look the order up, then have the cashier pay its total back."
WORKERS = {
    "clerk": {"id": {"type": "string"}},
    "cashier": {"id": {"type": "string"}, "amount": {"type": "number"}},
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "parameters": {"type": "object", "properties": fields}},
    }
    for name, fields in WORKERS.items()
]


async def connect(http: httpx.AsyncClient, worker: str, form: str) -> Send:
    config = ClientConfig(httpx_client=http, streaming=False)
    client = await create_client(os.environ[f"CHAOS_URL_{worker.upper()}"], config)
    # The workers outlive a run, so each job tells them where this run's shop is.
    return partial(send, client, {"shop": os.environ["CHAOS_URL_SHOP"], "form": form})


async def send(client: Client, metadata: Data, job: Data) -> Task:
    message = new_data_message(job, role=Role.ROLE_USER)
    request = SendMessageRequest(message=message, metadata=metadata)
    replies = [reply async for reply in client.send_message(request)]
    return replies[-1].task


async def think(http: httpx.AsyncClient, messages: list[Data]) -> Data:
    response = await http.post(
        f"{os.environ['OPENAI_BASE_URL']}/chat/completions",
        json={"model": "scripted", "messages": messages, "tools": TOOLS},
    )
    return response.raise_for_status().json()["choices"][0]["message"]


async def orchestrate(task: str, form: str, hand_off: HandOff) -> str:
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": task}]
    async with httpx.AsyncClient(headers={"X-Chaos-Agent": "orchestrator"}, timeout=None) as http:
        workers = {name: await connect(http, name, form) for name in WORKERS}
        for _ in range(MOST_TURNS):
            messages.append(thought := await think(http, messages))
            if not thought.get("tool_calls"):
                return thought["content"]
            for call in thought["tool_calls"]:
                name, job = call["function"]["name"], json.loads(call["function"]["arguments"])
                try:
                    result = await hand_off(name, workers[name], job)
                except Exception as error:  # noqa: BLE001 (the model decides what to do about it)
                    result = {"error": repr(error)}
                reply = {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}
                messages.append(reply)
    return "I could not refund the order."


def main(form: str, hand_off: HandOff) -> None:
    started = time.monotonic()
    print(asyncio.run(orchestrate(os.environ["CHAOS_TASK"], form, hand_off)))
    if path := os.environ.get("CHAOS_RESULT_FILE"):  # Keeps Python's start out of the time budget.
        Path(path).write_text(json.dumps({"duration_ms": (time.monotonic() - started) * 1000}))
