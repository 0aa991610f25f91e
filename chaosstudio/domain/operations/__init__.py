"""What a call does, as far as that shows without a declaration.

An `Operation` says whether a call reads or writes, what it acts on, and what a repeat would do.
`names` infers it from a tool's name. If the call carries a statement, `statements` finds that, and
`sql` or `shell` reads it. `tools.ToolIndex` lets declarations and annotations override the result.
"""

from dataclasses import dataclass
from enum import Enum, auto

from chaosstudio.data.jsondata import Json
from chaosstudio.domain.scenario import Effect

NamedValue = tuple[str, Json]
"""A plain value, and the name of the argument or column that holds it."""


class Repeat(Enum):
    """What a second, successful execution of a write does."""

    ADDS = auto()
    """It creates or sends something more."""
    REPLACES = auto()
    """It leaves the same state as one execution."""


@dataclass(frozen=True)
class Operation:
    effect: Effect | None = None
    verb: str = ""
    nouns: tuple[str, ...] = ()
    """What it acts on, with the main noun first: `rating`, then `hotel`."""
    repeat: Repeat | None = None
    fields: tuple[NamedValue, ...] = ()
    """The values in its SQL statement or shell command, if it has one."""
    statement_in: str | None = None
    """The argument that holds that statement."""


_SAFE = ("GET", "HEAD", "OPTIONS")
_REPEATS = {"POST": Repeat.ADDS, "PUT": Repeat.REPLACES, "DELETE": Repeat.REPLACES, "PATCH": None}
HTTP_METHODS = (*_SAFE, *_REPEATS)


def http_operation(method: str, nouns: tuple[str, ...] = ()) -> Operation:
    if method in _SAFE:
        return Operation(Effect.READ, "get", nouns)
    return Operation(Effect.WRITE, method.lower(), nouns, _REPEATS.get(method))
