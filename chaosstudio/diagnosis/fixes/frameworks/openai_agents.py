import copy
import json
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from agents import FunctionTool, get_current_trace
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from mcp.types import CallToolResult, TextContent
from pydantic_core import to_jsonable_python

_send: ContextVar[Any] = ContextVar("send")
_defences_by_run: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


async def _defended_call(name: str, arguments: dict[str, Any], invoke: Any) -> Any:
    """Lead a call through the defences. If it still fails, give the words for the model."""
    replies = []

    async def send(tool: str, given: dict[str, Any]) -> Any:
        reply = await invoke(tool, given)
        replies.append((_data_in(reply), reply))
        return replies[-1][0]

    _send.set(send)
    call = defend(lambda tool, given: _send.get()(tool, given))
    if run := get_current_trace():  # Each run has one, even with tracing turned off.
        call = _defences_by_run.setdefault(run, call)
    try:
        data = await call(name, arguments)
    except Exception as error:
        return f"{name} failed: {error!r:.300}"
    return replies[-1][1] if replies and data is replies[-1][0] else json.dumps(data, default=str)


def _data_in(reply: Any) -> Any:
    if isinstance(reply, CallToolResult):
        text = "".join(part.text for part in reply.content if part.type == "text")
        fields = reply.model_dump(by_alias=True)
        if fields["isError"]:
            raise RuntimeError(text)
        reply = fields["structuredContent"] or text
        if list(reply) == ["result"]:  # A server's wrapper for a list or a text.
            reply = reply["result"]
    try:
        if isinstance(reply, str):
            return json.loads(reply)
        return to_jsonable_python(reply, fallback=repr)
    except ValueError:
        return reply


# if tool_list_refresh
_server: ContextVar[Any] = ContextVar("server")


async def list_tools() -> list[str]:
    _server.get().invalidate_tools_cache()
    return [tool.name for tool in await _server.get().list_tools()]


# end
def defended_server(params: Any, **options: Any) -> Any:
    """Takes the arguments of MCPServerStdio or MCPServerStreamableHttp, and stands in for it."""
    plain = MCPServerStdio if "command" in params else MCPServerStreamableHttp

    class Defended(plain):
        last_listed: Any = None

        async def list_tools(self, *context: Any, **more: Any) -> Any:
            """The SDK asks before each turn. An error then would end the run with no answer."""
            ask = partial(super().list_tools, *context, **more)
            # if start_up_retry
            if self.last_listed is None:
                ask = partial(retried, ask)
            # end
            try:
                self.last_listed = await ask()
            except Exception:
                if self.last_listed is None:
                    raise
            return self.last_listed

        async def call_tool(self, tool_name: str, arguments: Any, meta: Any = None) -> Any:
            async def invoke(tool: str, given: dict[str, Any]) -> CallToolResult:
                # if fresh_session
                async with plain(params, **options) as fresh:
                    return await fresh.call_tool(tool, given, meta)
                # end
                # unless fresh_session
                return await plain.call_tool(self, tool, given, meta)
                # end

            # if tool_list_refresh
            _server.set(self)
            # end
            reply = await _defended_call(tool_name, arguments or {}, invoke)
            if isinstance(reply, str):
                return CallToolResult(content=[TextContent(type="text", text=reply)])
            return reply

        # if start_up_retry
        async def connect(self) -> None:
            await retried(super().connect)

        # end

    return Defended(params, **options)


def defended(tools: list[FunctionTool]) -> list[FunctionTool]:
    """The same for function tools that have `failure_error_function=None`, and so raise."""
    by_name = {tool.name: tool for tool in tools}

    def guarded(tool: FunctionTool) -> FunctionTool:
        async def on_invoke_tool(context: Any, text: str) -> Any:
            async def invoke(name: str, given: dict[str, Any]) -> Any:
                return await by_name[name].on_invoke_tool(context, json.dumps(given))

            try:
                arguments = json.loads(text or "{}")
            except ValueError:
                return f"{tool.name} failed: its arguments are not JSON."
            return await _defended_call(tool.name, arguments, invoke)

        changed = copy.copy(tool)
        changed.on_invoke_tool = on_invoke_tool
        return changed

    return [guarded(tool) for tool in tools]


# usage
# import defences
#
# # Give each function tool `@function_tool(failure_error_function=None)`.
# # The server takes the place, and the arguments, of MCPServerStdio or MCPServerStreamableHttp.
# async with defences.defended_server(params) as server:
#     agent = Agent(name, mcp_servers=[server], tools=defences.defended(function_tools))
# if tool_list_refresh
#     config = RunConfig(tool_not_found_behavior="return_error_to_model")
#     await Runner.run(agent, task, run_config=config)
# end
# if start_up_retry
#
# try:
#     ...  # All of the above, and the task.
# except* defences.ToolsUnavailable:
#     print(defences.CANNOT_START)  # Or however the agent answers its user.
# end
