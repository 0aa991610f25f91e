"""LangChain's and LangGraph's messages, from `messages_to_dict`, `dumpd` or `model_dump`."""

from chaosstudio.data.jsondata import Json
from chaosstudio.traces.building import TraceBuilder, Unreadable, as_list, string

NAME, TITLE = "langchain", "LangChain or LangGraph messages"
_TYPES = {
    name: kind
    for kind, title in {"human": "Human", "ai": "AI", "tool": "Tool", "system": "System"}.items()
    for name in (kind, f"{title}Message", f"{title}MessageChunk")
}


def type_and_fields(item: Json) -> tuple[str | None, Json]:
    """A message's type and its fields."""
    match item:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)}:
            return _TYPES.get(name), fields
        case {"type": str(name), "data": {"content": _} as fields}:
            return _TYPES.get(name), fields
        case {"type": str(name), "content": _}:
            return _TYPES.get(name), item
    return None, {}


def recognises(item: Json) -> bool:
    return type_and_fields(item)[0] is not None


def read(item: Json, trace: TraceBuilder) -> None:
    kind, fields = type_and_fields(item)
    trace.context = {"agent": string(fields.get("name"))} if kind == "ai" else {}
    match kind, item:
        case "human", _:
            trace.user(fields.get("content"))
        case "ai", _:
            is_a_piece = fields.get("type") == "AIMessageChunk"
            (trace.extend_message if is_a_piece else trace.assistant)(fields.get("content"))
            valid, invalid = fields.get("tool_calls"), fields.get("invalid_tool_calls")
            for call in as_list(valid) + as_list(invalid):
                if isinstance(call, dict):
                    trace.call(call.get("id"), call.get("name"), call.get("args"))
            trace.spent(fields.get("usage_metadata"))
        case "tool", _:
            failed = fields.get("status") == "error"
            call_id, tool = fields.get("tool_call_id"), fields.get("name")
            trace.result(call_id, fields.get("content"), failed, tool)
        # A graph's input may stay in its state as it was given.
        case _, {"role": "user", "content": content} | ["user" | "human", content]:
            trace.user(content)
        case ("system", _) | (_, {"role": "system"}):
            pass
        case _:
            raise Unreadable
