"""Pydantic AI's messages, from `all_messages_json()` or `capture_run_messages()`."""

from chaosstudio.core.jsondata import Json, as_text
from chaosstudio.core.traces.building import TraceBuilder, Unreadable, decoded, string

NAME, TITLE = "pydantic_ai", "Pydantic AI messages"
OUTPUT_TOOL = "final_result"
"""A structured answer is given as a call to this tool."""


def marks(item: Json) -> bool:
    match item:
        case {"kind": "request" | "response", "parts": list()}:
            return True
    return False


def read(item: Json, trace: TraceBuilder) -> None:
    if not marks(item):
        raise Unreadable
    for part in item["parts"]:
        if isinstance(part, dict):
            trace.context = {"at": string(part.get("timestamp") or item.get("timestamp"))}
            _read_part(part, trace)
    trace.spent(item.get("usage"))
    trace.is_interrupted |= item.get("state") == "interrupted"


def _read_part(part: dict[str, Json], trace: TraceBuilder) -> None:
    content, call_id, tool = part.get("content"), part.get("tool_call_id"), part.get("tool_name")
    is_output = str(tool).startswith(OUTPUT_TOOL)
    match part.get("part_kind"):
        case "user-prompt":
            trace.user(content)
        case "text":
            trace.assistant(content)
        case "tool-call" if is_output:
            trace.assistant(as_text(decoded(part.get("args"))))
        case "tool-call":
            trace.call(call_id, tool, part.get("args"))
        case "tool-return" if not is_output:
            trace.result(call_id, content, part.get("outcome") not in (None, "success"), tool)
        case "retry-prompt" if tool and not is_output:
            trace.result(call_id, content, failed=True, tool=tool)
