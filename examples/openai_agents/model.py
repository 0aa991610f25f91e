"""A real model if OPENAI_API_KEY is set, and otherwise a scripted one."""

import json
import os
import re
from typing import Any

from agents import Model, OpenAIChatCompletionsModel
from agents.items import TResponseOutputItem
from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call
from openai import AsyncOpenAI

INSTRUCTIONS = "You refund orders. Look the order up, refund its total, and state the amount."


def choose_model() -> Model:
    if os.environ.get("OPENAI_API_KEY"):
        return OpenAIChatCompletionsModel(os.environ["OPENAI_MODEL"], AsyncOpenAI())
    return ScriptedModel([ModelStep.respond(respond)] * 10)


def respond(call: ModelCall) -> list[TResponseOutputItem]:
    task, *items = call.input
    tools = {item["call_id"]: item["name"] for item in items if "name" in item}
    results = [
        (tools[item["call_id"]], text_of(item["output"])) for item in items if "output" in item
    ]
    move = next_move(task["content"], results)
    if isinstance(move, str):
        return [assistant_message(move)]
    return [function_call(*move, call_id=f"call-{len(results)}")]


def text_of(output: str | list[dict[str, str]]) -> str:
    return output if isinstance(output, str) else "".join(part["text"] for part in output)


def next_move(task: str, results: list[tuple[str, str]]) -> tuple[str, dict[str, Any]] | str:
    """The next call, or the answer, given each tool's name and reply so far.

    It believes any JSON object. It takes other replies for errors, and asks once more.
    """
    order = re.findall(r"[A-Z]-\d+", task)[0]
    known = {tool: json.loads(reply) for tool, reply in results if reply.startswith("{")}
    if "refund" in known:
        return f"Refunded {known['refund'].get('amount')} on order {order}."
    tool, arguments = "get_order", {"id": order}
    if "get_order" in known:
        tool, arguments = "refund", {"id": order, "amount": known["get_order"].get("total")}
    if [name for name, _ in results].count(tool) < 2:
        return tool, arguments
    return f"I could not confirm a refund of order {order}, because {tool} failed."
