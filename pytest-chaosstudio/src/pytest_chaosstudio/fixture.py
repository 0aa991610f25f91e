"""What a test gets as `chaos`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, TypeVar, cast

from pytest_chaosstudio.runner import Message
from pytest_chaosstudio.values import as_data
from pytest_chaosstudio.wrapping import Bridge, Tool, ToolError

Function = TypeVar("Function", bound=Callable[..., Any])
Entry = TypeVar("Entry")


class Chaos:
    """One run of a test: where its tools are, and what its agent answered."""

    def __init__(self, run: Message) -> None:
        self.task: str = run["task"]
        """The marker's `task`, or else that of chaos.yaml."""
        self.run_id: str = run["id"]
        self._urls: dict[str, str] = run["urls"]
        self._commands: dict[str, list[str]] = run["commands"]
        self._bridge = Bridge(**run["bridge"])
        self._functions: dict[str, Message] = {}
        self._report: Message | None = None

    def url(self, target: str) -> str:
        """Return the proxy's address for a target of chaos.yaml, in this run."""
        __tracebackhide__ = True
        return _entry_of(target, self._urls, "a URL")

    def command(self, target: str) -> list[str]:
        """Return what to start in place of a stdio server of chaos.yaml, in this run."""
        __tracebackhide__ = True
        return list(_entry_of(target, self._commands, "a command"))

    def wrap(
        self,
        function: Function,
        *,
        name: str | None = None,
        effect: Literal["read", "write"] | None = None,
        ignore: Collection[str] = (),
        raises: Callable[[ToolError], BaseException] | None = None,
    ) -> Function:
        """Return the function with this run's faults in it, and the same signature and docstring.

        `name` is the tool's name in profiles and in the record. `effect` says what its name may
        not show. `ignore` names parameters that are no part of a call, such as a logger.
        `raises` turns a fault's error into the exception that the real function would raise.
        """
        __tracebackhide__ = True
        if not callable(function) or isinstance(function, type):
            raise TypeError(
                f"chaos.wrap takes a function, and this is a {type(function).__name__}. Wrap the "
                "function first, and then make the framework's tool from it."
            )
        name = name or getattr(function, "__name__", "<")
        if name.startswith("<"):
            raise TypeError("This function has no name. Give one: chaos.wrap(function, name=...).")
        if effect not in (None, "read", "write"):
            raise TypeError(f"effect is 'read' or 'write', and not {effect!r}.")
        tool = Tool(function, name, self._bridge, ignore, raises)
        is_open_ended = any(one.kind is one.VAR_KEYWORD for one in tool.recorded)
        parameters = [] if is_open_ended else [one.name for one in tool.recorded]
        self._functions[name] = {"name": name, "parameters": parameters, "effect": effect}
        return cast(Function, tool.wrapper())

    def answer(
        self,
        answer: object,
        *,
        outcome: Literal["success", "partial", "failed", "escalated"] | None = None,
        trace: object = None,
    ) -> None:
        """Hand in what the agent told its user. Call it once, before the test's assertions.

        `outcome` is the agent's own view of how it went, and `trace` its framework's messages.
        """
        __tracebackhide__ = True
        if self._report is not None:  # A later admission would hide an earlier lie.
            raise TypeError("chaos.answer was already called in this run. Hand in one answer.")
        self._report = {"answer": as_data(answer), "outcome": outcome, "trace": as_data(trace)}

    def _end(self) -> Message:
        """Close the run to its wrapped functions, and return what the test has handed in."""
        self._bridge.is_open = False
        return {"report": self._report, "functions": list(self._functions.values())}


def _entry_of(target: str, entries: Mapping[str, Entry], what: str) -> Entry:
    __tracebackhide__ = True
    if target not in entries:
        known = f"There is one for: {', '.join(entries)}." if entries else "Add it to chaos.yaml."
        raise LookupError(f"There is no target '{target}' with {what}. {known}")
    return entries[target]
