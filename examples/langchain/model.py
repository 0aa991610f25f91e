"""A real model if OPENAI_API_KEY is set, and otherwise a scripted one."""

import json
import os
import re
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

INSTRUCTIONS = "You refund orders. Look the order up, refund its total, and state the amount."


def choose_model() -> BaseChatModel:
    if os.environ.get("OPENAI_API_KEY"):
        from langchain_openai import ChatOpenAI  # Slow to import.

        return ChatOpenAI(model=os.environ["OPENAI_MODEL"])
    return ScriptedModel()


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        task = next(each.text for each in messages if isinstance(each, HumanMessage))
        results = [(each.name, each.text) for each in messages if isinstance(each, ToolMessage)]
        match next_move(task, results):
            case (tool, arguments):
                call = {"name": tool, "args": arguments, "id": f"call-{len(results)}"}
                reply = AIMessage("", tool_calls=[call])
            case answer:
                reply = AIMessage(answer)
        return ChatResult(generations=[ChatGeneration(message=reply)])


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
