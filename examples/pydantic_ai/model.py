"""A real model if OPENAI_API_KEY is set, and otherwise a scripted one."""

import json
import os
import re
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    RetryPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model
from pydantic_ai.models.function import AgentInfo, FunctionModel

INSTRUCTIONS = "You refund orders. Look the order up, refund its total, and state the amount."


def choose_model() -> Model | str:
    if os.environ.get("OPENAI_API_KEY"):
        return f"openai-chat:{os.environ['OPENAI_MODEL']}"
    return FunctionModel(respond)


def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    task, results = "", []
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, UserPromptPart):
            task = str(part.content)
        elif isinstance(part, ToolReturnPart):
            results.append((part.tool_name, part.model_response_str(wrap_if_error=False)))
        elif isinstance(part, RetryPromptPart):
            results.append((part.tool_name, part.model_response()))
    move = next_move(task, results)
    return ModelResponse([TextPart(move) if isinstance(move, str) else ToolCallPart(*move)])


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
