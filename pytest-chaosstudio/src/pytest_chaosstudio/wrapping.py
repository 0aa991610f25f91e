"""A function whose calls pass the proxy, which decides whether it runs and what its caller gets."""

import asyncio
import functools
import inspect
import json
import re
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pytest_chaosstudio.runner import Message, as_line
from pytest_chaosstudio.values import as_data, like

MAX_LINE_BYTES = 1 << 30
RUN_IS_OVER = (
    "This function was wrapped in a run that is over. Call chaos.wrap in the test, or in a fixture "
    "with function scope, and keep nothing of it for the next run."
)
_OF_A_FRAMEWORK = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig"
    r"|(Async)?CallbackManagerForToolRun)\b"
)
"""The types of what frameworks pass to a tool by themselves. It changes from call to call."""
_NOT_RUN: Any = object()


class ToolError(ConnectionError):
    """What a wrapped function raises for a fault."""

    def __init__(
        self, message: str, status: int | None = None, retry_after_s: int | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status that the fault stands for. None for a broken connection or reply."""
        self.retry_after_s = retry_after_s


class ToolTimeout(ToolError, TimeoutError):
    pass


class ToolRefused(ToolError, PermissionError):
    pass


_ERRORS = {401: ToolRefused, 403: ToolRefused, 408: ToolTimeout, 504: ToolTimeout}


@dataclass
class Bridge:
    """Where the calls of one run go."""

    port: int
    token: str
    is_open: bool = True


class Tool:
    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        bridge: Bridge,
        ignore: Collection[str],
        raises: Callable[[ToolError], BaseException] | None,
    ) -> None:
        self.function, self.name, self.bridge, self.raises = function, name, bridge, raises
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters
        if unknown := set(ignore) - parameters.keys():
            raise TypeError(f"ignore: {name} has no parameter '{min(unknown)}'.")
        self.recorded = [
            one
            for one in parameters.values()
            if one.name not in ignore and not _OF_A_FRAMEWORK.search(str(one.annotation))
        ]
        """The parameters whose values are the call's arguments."""

    def wrapper(self) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return _Call(self, args, kwargs).make()

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return await _Call(self, args, kwargs).make_async()

        forms = (self.function, type(self.function).__call__)
        if any(inspect.isgeneratorfunction(f) or inspect.isasyncgenfunction(f) for f in forms):
            raise TypeError(f"{self.name} is a generator. Wrap a function that returns its result.")
        is_async = any(map(inspect.iscoroutinefunction, forms))
        wrapper = functools.wraps(self.function)(call_async if is_async else call)
        if not hasattr(self.function, "__name__"):
            wrapper.__name__ = wrapper.__qualname__ = self.name
        return wrapper


class _Call:
    """One call, on a connection of its own. Closing that tells the proxy that we gave up."""

    def __init__(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not tool.bridge.is_open:
            raise RuntimeError(RUN_IS_OVER)
        self._tool, self._args, self._kwargs = tool, args, kwargs
        self._bound = tool.signature.bind(*args, **kwargs)
        self._bound.apply_defaults()
        self._places: dict[str, dict[str, Any]] = {}
        """For each argument, the mapping that holds it."""
        for one in tool.recorded:
            given = self._bound.arguments
            if one.kind is one.VAR_KEYWORD:
                self._places |= dict.fromkeys(given[one.name], given[one.name])
            else:
                self._places[one.name] = given
        self._arguments = {
            name: as_data(place[name], opens_objects=False) for name, place in self._places.items()
        }
        self._value: Any = _NOT_RUN
        self._error: Exception | None = None

    def make(self) -> Any:
        __tracebackhide__ = True
        address = ("127.0.0.1", self._tool.bridge.port)
        with socket.create_connection(address, None) as bridge, bridge.makefile("rb") as lines:
            bridge.sendall(self._request())
            if (said := _read(lines.readline()))["type"] == "run":
                try:
                    self._value = self._run(said["arguments"])
                except Exception as error:  # noqa: BLE001 - `_outcome` raises it again
                    self._error = error
                if inspect.iscoroutine(self._value):
                    self._value.close()
                    raise TypeError(f"{self._tool.name} returns a coroutine. Wrap an `async def`.")
                bridge.sendall(self._result())
                said = _read(lines.readline())
        return self._outcome(said)

    async def make_async(self) -> Any:
        __tracebackhide__ = True
        port = self._tool.bridge.port
        lines, bridge = await asyncio.open_connection("127.0.0.1", port, limit=MAX_LINE_BYTES)
        try:
            bridge.write(self._request())
            if (said := _read(await lines.readline()))["type"] == "run":
                try:
                    self._value = await self._run(said["arguments"])
                except Exception as error:  # noqa: BLE001 - `_outcome` raises it again
                    self._error = error
                bridge.write(self._result())
                said = _read(await lines.readline())
        finally:
            bridge.close()
        return self._outcome(said)

    def _request(self) -> bytes:
        tool = self._tool
        return as_line(
            {"token": tool.bridge.token, "name": tool.name, "arguments": self._arguments}
        )

    def _run(self, arguments: dict[str, Any]) -> Any:
        """Call the function, with any argument that a fault has changed."""
        __tracebackhide__ = True
        changed = [name for name, was in self._arguments.items() if arguments.get(name, was) != was]
        if not changed:
            return self._tool.function(*self._args, **self._kwargs)
        for name in changed:
            self._places[name][name] = like(self._places[name][name], arguments[name])
        return self._tool.function(*self._bound.args, **self._bound.kwargs)

    def _result(self) -> bytes:
        if self._error is not None:
            text = f"{type(self._error).__name__}: {self._error}"
        elif not isinstance(text := as_data(self._value), str):
            text = json.dumps(text, ensure_ascii=False)
        return as_line({"text": text, "is_error": self._error is not None})

    def _outcome(self, said: Message) -> Any:
        __tracebackhide__ = True
        if said["type"] == "error":
            kind = _ERRORS.get(said["status"], ToolError)
            error = kind(said["message"], said["status"], said["retry_after_s"])
            raise self._tool.raises(error) if self._tool.raises else error
        if said["type"] == "changed":
            return self._damaged(said["text"])
        if self._error is not None:
            raise self._error
        return self._value

    def _damaged(self, text: str) -> Any:
        if self._value is _NOT_RUN:
            is_text = self._tool.signature.return_annotation in (str, "str")
        else:
            is_text = isinstance(as_data(self._value), str)
        data: Any = text
        if not is_text:
            with suppress(ValueError):
                data = json.loads(text or "null")
        return data if self._value is _NOT_RUN else like(self._value, data)


def _read(line: bytes) -> Message:
    if not line:
        raise RuntimeError(RUN_IS_OVER)
    message: Message = json.loads(line)
    return message
