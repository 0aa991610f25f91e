"""Anthropic's messages, in which a tool's result is part of a user's turn."""

from chaosstudio.data.jsondata import Json
from chaosstudio.traces.building import TraceBuilder, Unreadable, as_list

NAME, TITLE = "anthropic", "Anthropic messages"
_OWN_BLOCKS = ("tool_use", "tool_result", "mcp_tool_use", "thinking")


def recognises(item: Json) -> bool:
    match item:
        case {"role": "user" | "assistant", "content": list(blocks)}:
            kinds = [block.get("type") for block in blocks if isinstance(block, dict)]
            return "stop_reason" in item or any(kind in _OWN_BLOCKS for kind in kinds)
    return False


def read(item: Json, trace: TraceBuilder) -> None:
    match item:
        case {"role": "user" | "assistant" as role, "content": content}:
            say = trace.user if role == "user" else trace.assistant
            words: list[Json] = [content] if isinstance(content, str) else []
            for block in as_list(content):
                if _is_about_a_tool(block):
                    say(words)
                    words = []
                    _read_tool_block(block, trace)
                else:
                    words.append(block)
            say(words)
            trace.spent(item.get("usage"))
        case {"role": "system"}:
            pass
        case _:
            raise Unreadable


def _is_about_a_tool(block: Json) -> bool:
    kinds = ("tool_use", "tool_result", "mcp_tool_use", "mcp_tool_result")
    return isinstance(block, dict) and block.get("type") in kinds


def _read_tool_block(block: Json, trace: TraceBuilder) -> None:
    if block["type"].endswith("use"):
        trace.call(block.get("id"), block.get("name"), block.get("input"))
    else:
        trace.result(block.get("tool_use_id"), block.get("content"), block.get("is_error"))
