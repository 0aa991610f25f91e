import asyncio
import json
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langgraph.errors import GraphBubbleUp

_send: ContextVar[Any] = ContextVar("send")


@lru_cache(maxsize=1000)
def _defences_of(task_id: str | None) -> Any:
    return defend(lambda tool, arguments: _send.get()(tool, arguments))


def _data_in(message: ToolMessage) -> Any:
    artifact = message.artifact if isinstance(message.artifact, dict) else {}
    data = artifact.get("structured_content") or message.text
    if list(data) == ["result"]:  # An MCP server's wrapper for a list or a text.
        data = data["result"]
    try:
        return json.loads(data) if isinstance(data, str) else data
    except ValueError:
        return data


class Defences(AgentMiddleware):
    """Leads each tool call through the defences, and tells the model of one that still fails."""

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        threads = ContextThreadPoolExecutor()

        def send(asked: Any) -> Any:
            return asyncio.get_running_loop().run_in_executor(threads, handler, asked)

        try:
            return threads.submit(asyncio.run, self.awrap_tool_call(request, send)).result()
        finally:
            threads.shutdown(wait=False)  # A call that has timed out may still be running.

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        call, replies = request.tool_call, []

        async def send(name: str, arguments: dict[str, Any]) -> Any:
            tool = request.tool
            if name != call["name"]:
                tool = next(one for one in request.runtime.tools if one.name == name)
            asked = request.override(tool=tool, tool_call={**call, "name": name, "args": arguments})
            try:
                reply = await handler(asked)
            except GraphBubbleUp as interrupt:  # A pause for a person is no failure to retry.
                raise _Interrupted from interrupt
            if isinstance(reply, ToolMessage) and reply.status == "error":
                raise RuntimeError(reply.text)
            replies.append((_data_in(reply) if isinstance(reply, ToolMessage) else reply, reply))
            return replies[-1][0]

        _send.set(send)
        messages = request.state["messages"]
        task = next((one for one in messages[::-1] if isinstance(one, HumanMessage)), messages[0])
        about = {"name": call["name"], "tool_call_id": call["id"]}
        try:
            data = await _defences_of(task.id)(call["name"], call["args"])
        except _Interrupted as paused:
            raise paused.__cause__ from None
        except Exception as error:
            problem = f"{call['name']} failed: {error!r:.300}"
            return ToolMessage(problem, status="error", **about)
        if not replies or data is not replies[-1][0]:
            return ToolMessage(json.dumps(data, default=str), **about)
        reply = replies[-1][1]
        return reply.model_copy(update=about) if isinstance(reply, ToolMessage) else reply


class _Interrupted(BaseException):
    """Carries an interrupt past the wrappers, which catch every Exception."""


# usage
# import defences
#
# if start_up_retry
# tools = await defences.retried(client.get_tools)
# end
# agent = create_agent(model, tools, middleware=[defences.Defences()])
# if start_up_retry
#
# try:
#     ...  # All of the above, and the task.
# except* defences.ToolsUnavailable:
#     print(defences.CANNOT_START)  # Or however the agent answers its user.
# end
