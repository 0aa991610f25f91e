import json
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import ApprovalRequired, CallDeferred, RunContext, ToolFailed, WrapperToolset
from pydantic_ai.capabilities import AbstractCapability
from pydantic_core import to_jsonable_python

_send: ContextVar[Any] = ContextVar("send")


def _data_in(result: Any) -> Any:
    try:
        if isinstance(result, str):
            return json.loads(result)
        return to_jsonable_python(result, fallback=repr)
    except ValueError:
        return result


@dataclass
class Defences(AbstractCapability[Any]):
    """Leads each tool call through the defences, and tells the model of one that still fails."""

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        return DefendedToolset(toolset, defend(lambda tool, given: _send.get()(tool, given)))


@dataclass
class DefendedToolset(WrapperToolset[Any]):
    defended_call: Any = field(repr=False)

    # if fresh_session
    async def __aenter__(self) -> Any:
        return self  # With no session held open, an MCP toolset opens one for each call.

    async def __aexit__(self, *error: object) -> None:
        return None

    # end
    # if start_up_retry
    async def get_tools(self, ctx: RunContext[Any]) -> Any:
        return await retried(lambda: self.wrapped.get_tools(ctx))

    # end
    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: Any
    ) -> Any:
        replies = []

        async def send(wanted: str, arguments: dict[str, Any]) -> Any:
            chosen = tool if wanted == name else (await self.get_tools(ctx))[wanted]
            try:
                reply = await self.wrapped.call_tool(wanted, arguments, ctx, chosen)
            except (ApprovalRequired, CallDeferred) as pause:  # That is no failure to retry.
                raise _Paused from pause
            replies.append((_data_in(reply), reply))
            return replies[-1][0]

        _send.set(send)
        try:
            data = await self.defended_call(name, tool_args)
        except _Paused as paused:
            raise paused.__cause__ from None
        except Exception as error:
            raise ToolFailed(f"{name} failed: {error!r:.300}") from error
        return replies[-1][1] if replies and data is replies[-1][0] else data


class _Paused(BaseException):
    """Carries a pause past the wrappers, which catch every Exception."""


# usage
# import defences
#
# agent = Agent(model, toolsets=toolsets, capabilities=[defences.Defences()])
# if start_up_retry
#
# try:
#     ...  # All of the above, and the task.
# except* defences.ToolsUnavailable:
#     print(defences.CANNOT_START)  # Or however the agent answers its user.
# end
