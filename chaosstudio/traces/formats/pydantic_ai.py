"""Pydantic AI's messages, from `all_messages_json()` or `capture_run_messages()`."""

from chaosstudio.data.jsondata import Json
from chaosstudio.traces.building import TraceBuilder, Unreadable, string

NAME, TITLE = "pydantic_ai", "Pydantic AI messages"


def recognises(item: Json) -> bool:
    match item:
        case {"kind": "request" | "response", "parts": list()}:
            return True
    return False


def read(item: Json, trace: TraceBuilder) -> None:
    if not recognises(item):
        raise Unreadable
    for part in item["parts"]:
        if isinstance(part, dict):
            trace.context = {"at": string(part.get("timestamp") or item.get("timestamp"))}
            _read_part(part, trace)
    trace.spent(item.get("usage"))
    trace.is_interrupted |= item.get("state") == "interrupted"


def _read_part(part: dict[str, Json], trace: TraceBuilder) -> None:
    content, call_id, tool = part.get("content"), part.get("tool_call_id"), part.get("tool_name")
    match part.get("part_kind"):
        case "user-prompt":
            trace.user(content)
        case "text":
            trace.assistant(content)
        case "tool-call":
            trace.call(call_id, tool, part.get("args"))
        case "tool-return":
            trace.result(call_id, content, part.get("outcome") not in (None, "success"), tool)
        case "retry-prompt" if tool:
            trace.result(call_id, content, failed=True, tool=tool)
