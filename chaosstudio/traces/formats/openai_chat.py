"""The messages of OpenAI's chat completions, and whole completions among them."""

from chaosstudio.data.jsondata import Json
from chaosstudio.traces.building import TraceBuilder, Unreadable, as_list

NAME, TITLE = "openai_chat", "OpenAI chat messages"
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_CONTENT_KEYS = {"content", "refusal", "tool_calls", "function_call", "audio"}


def recognises(item: Json) -> bool:
    match item:
        case {"choices": [{"message": {"role": str()}}, *_]}:
            return True
        case {"role": str(role)}:
            return role in _ROLES and "parts" not in item
    return False


def read(item: Json, trace: TraceBuilder) -> None:
    match item:
        case {"content": list(parts)} if any(map(_is_foreign_part, parts)):
            raise Unreadable
        case {"choices": [{"message": message}, *_]}:
            read(message, trace)
            trace.spent(item.get("usage"))
        case {"role": "system" | "developer"}:
            pass
        case {"role": "user", "content": content}:
            trace.user(content)
        case {"role": "assistant"} if item.keys() & _CONTENT_KEYS:
            trace.assistant(item.get("content") or item.get("refusal"))
            legacy_call = {"function": item.get("function_call")}
            for call in [*as_list(item.get("tool_calls")), legacy_call]:
                _read_call(call, trace)
            trace.spent(item.get("usage"))
        case {"role": "tool" | "function", "content": content}:
            trace.result(item.get("tool_call_id"), content, tool=item.get("name"))
        case _:
            raise Unreadable


def _is_foreign_part(part: Json) -> bool:
    """Whether a part is Bedrock's or Vercel's, whose messages would be misread as empty."""
    return isinstance(part, dict) and str(part.get("type", "tool")).startswith("tool")


def _read_call(call: Json, trace: TraceBuilder) -> None:
    match call:
        case {"function": {"name": name} as function}:
            trace.call(call.get("id"), name, function.get("arguments"))
        case {"custom": {"name": name, "input": text}}:
            trace.call(call.get("id"), name, text)
        case {"function": None}:
            pass
        case _:
            raise Unreadable
