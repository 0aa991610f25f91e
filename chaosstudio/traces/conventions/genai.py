"""Reading OpenTelemetry's GenAI and MCP attributes, including Pydantic AI's variants."""

from collections.abc import Mapping

from chaosstudio.data.jsondata import Json, as_text, decoded
from chaosstudio.traces.building import OUTPUT_TOOLS, as_list, result_text, string
from chaosstudio.traces.spans import Content, Role, ToolRequest

NAME = "otlp_genai"
_ROLES = {
    **dict.fromkeys(("chat", "text_completion", "generate_content"), Role.MODEL),
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), Role.AGENT),
    "execute_tool": Role.TOOL,
}


def read(attributes: Mapping[str, Json]) -> Content | None:
    def get(name: str) -> Json:
        return attributes.get(f"gen_ai.{name}")

    is_mcp_call = attributes.get("mcp.method.name") == "tools/call"
    role = Role.TOOL if is_mcp_call else _ROLES.get(str(get("operation.name")))
    if role is None:
        return None
    common = {"convention": NAME, "role": role, "agent": string(get("agent.name"))}
    if role is Role.TOOL:
        request = _request(get("tool.call.id"), get("tool.name"), get("tool.call.arguments"))
        return Content(**common, requests=(request,), said=result_text(get("tool.call.result")))
    received = _parts(_since_last_turn(as_list(decoded(get("input.messages")))))
    produced = _parts(as_list(decoded(get("output.messages")))[-1:])
    calls = [
        _request(p.get("id"), p.get("name"), p.get("arguments")) for p in _of("tool_call", produced)
    ]
    outputs = [call for call in calls if str(call.tool).startswith(OUTPUT_TOOLS)]
    words = [*_texts(produced), *(as_text(call.arguments) for call in outputs if call.arguments)]
    return Content(
        **common,
        asked=_texts(received),
        results={
            str(part.get("id")): result_text(part.get("response", part.get("result")))
            for part in _of("tool_call_response", received)
        },
        said="\n".join(words) or string(attributes.get("final_result")),
        requests=[call for call in calls if call not in outputs],
        usage={name: get(f"usage.{name}") for name in ("input_tokens", "output_tokens")},
    )


def _request(call_id: Json, tool: Json, arguments: Json) -> ToolRequest:
    return ToolRequest(id=string(call_id), tool=string(tool), arguments=decoded(arguments))


def _since_last_turn(messages: list[Json]) -> list[Json]:
    roles = [message.get("role") if isinstance(message, dict) else None for message in messages]
    last = max((n for n, role in enumerate(roles) if role == "assistant"), default=-1)
    return [messages[n] for n in range(last + 1, len(roles)) if roles[n] in ("user", "tool")]


def _parts(messages: list[Json]) -> list[Json]:
    return [part for m in messages if isinstance(m, dict) for part in as_list(m.get("parts"))]


def _of(kind: str, parts: list[Json]) -> list[Json]:
    return [part for part in parts if isinstance(part, dict) and part.get("type") == kind]


def _texts(parts: list[Json]) -> list[str]:
    return [text for part in _of("text", parts) if (text := string(part.get("content")))]
