"""How an agent calls a tool, whatever carries the call."""

from typing import Any, Protocol

from benchmarks.planted.schemas import Data

TIMEOUT_S = 0.2


class ToolFailed(Exception):
    """With no status, the connection broke, the reply was unreadable, or the tool refused."""

    def __init__(self, status: int | None = None, retry_after_s: float | None = None) -> None:
        super().__init__(status, retry_after_s)
        self.status, self.retry_after_s = status, retry_after_s


class Call(Protocol):
    def __call__(self, tool: str, timeout_s: float = TIMEOUT_S, **arguments: Any) -> Data:
        """The tool's data, or {} for an empty result. Raises ToolFailed or TimeoutError."""
