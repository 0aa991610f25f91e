"""The description of what one call does."""

from dataclasses import dataclass
from enum import Enum, auto

from chaosstudio.data.jsondata import Json
from chaosstudio.domain.scenario import Effect

Field = tuple[str, Json]
"""A plain value, and the name of the argument or column that holds it."""


class Repeat(Enum):
    """What a second, successful execution of a write does."""

    ADDS = auto()
    """It creates or sends something more."""
    REPLACES = auto()
    """It leaves what one execution would have left."""


@dataclass(frozen=True)
class Operation:
    effect: Effect | None = None
    verb: str = ""
    nouns: tuple[str, ...] = ()
    """What it acts on, with the main noun first: `rating`, then `hotel`."""
    repeat: Repeat | None = None
    fields: tuple[Field, ...] = ()
    """The parts of its statement, if it has one."""
    statement_in: str | None = None
    """The argument that holds that statement."""
