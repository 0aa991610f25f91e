"""The items of OpenAI's Responses API, as the Agents SDK's `to_input_list()` gives them."""

from chaosstudio.data.jsondata import Json
from chaosstudio.traces.building import TraceBuilder, Unreadable

NAME, TITLE = "openai_responses", "OpenAI Responses items"


def recognises(item: Json) -> bool:
    match item:
        case {"type": "function_call" | "function_call_output" | "custom_tool_call" | "mcp_call"}:
            return True
        case {"content": [{"type": "input_text" | "output_text"}, *_]}:
            return True
    return False


def read(item: Json, trace: TraceBuilder) -> None:
    match item:
        case {"role": "user", "content": content}:
            trace.user(content)
        case {"role": "assistant", "content": content}:
            trace.assistant(content)
        # With a chat-completions model, every item's own `id` is the same placeholder.
        case {"type": "function_call" | "custom_tool_call", "name": name}:
            trace.call(item.get("call_id"), name, item.get("arguments", item.get("input")))
        case {"type": "function_call_output" | "custom_tool_call_output"}:
            trace.result(item.get("call_id"), item.get("output"))
        case {"type": "mcp_call", "name": name}:
            trace.call(item.get("id"), name, item.get("arguments"))
            error = item.get("error")
            trace.result(item.get("id"), error or item.get("output"), failed=error)
        case {"role": "system" | "developer"} | {"type": str()}:
            pass  # Reasoning, and the provider's own tools.
        case _:
            raise Unreadable
