"""What a run changed in its copy of the scenario's `state` folder."""

from typing import Annotated, Literal, Self

from pydantic import Field

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.base_models import Spec

STATE_VARIABLE = "CHAOS_STATE"
MAX_CHANGES, MAX_CHANGES_IN_A_PLACE, MAX_GAPS = 1000, 200, 100
MAX_COLUMNS = 2000
"""As in SQLite."""
LINE, CONTENT = "line", "content"
"""The one cell of a line of text, and that of a whole file."""
DIGEST = "digest:"
"""In a cell, it comes before the hash that stands for binary data, or for the rest of a text."""

Cell = str | bool | int | float | None
Cells = Annotated[dict[str, Cell], Field(max_length=MAX_COLUMNS)]
Part = Literal["file", "line", "row"]


class StateChange(Spec):
    """A file, a line of text or a row that was added, changed or removed."""

    file: str
    part: Part
    table: str = ""
    """For a row: its table in SQLite, or its path in JSON."""
    key: tuple[str, ...] = ()
    """The columns of the row's primary key."""
    before: Cells | None = None
    """Null if it was added. A changed row has only its key and the columns that changed."""
    after: Cells | None = None
    """Null if it was removed."""

    @property
    def cells(self) -> dict[str, Cell]:
        return (self.before if self.after is None else self.after) or {}

    @property
    def where(self) -> str:
        return place_name(self.file, self.table)


class StateGap(Spec):
    """A file or a table whose changes are not known."""

    file: str
    table: str = ""
    reason: str


class StateNoise(Spec):
    """A place in which the base runs differ from each other."""

    file: str
    part: Part
    table: str = ""
    column: str = ""
    """Empty if they differ in more than the values of some columns."""


class EndState(Spec):
    """The end state of a run, as its changes to the fixtures."""

    changes: tuple[StateChange, ...] = Field((), max_length=MAX_CHANGES)
    gaps: tuple[StateGap, ...] = Field((), max_length=MAX_GAPS)
    is_cut: bool = False
    """Whether there may be changes in files that neither `changes` nor `gaps` names."""
    noise: tuple[StateNoise, ...] | None = Field(None, max_length=MAX_CHANGES)
    """Null where the base run was not repeated, so that nothing can be compared with it."""
    targets: tuple[str, ...] = Field((), max_length=50)
    """Those that work on the folder."""
    started_at: float = Field(0, ge=0, le=1e11)
    ended_at: float = Field(0, ge=0, le=1e11)
    utc_offset_s: int = Field(0, ge=-86_400, le=86_400)

    def redacted(self, redactor: Redactor) -> Self:
        def masked(item: Spec) -> Spec:
            fields = {name: redactor.json(value) for name, value in vars(item).items()}
            return item.model_validate(fields)

        lists = {"changes": self.changes, "gaps": self.gaps, "noise": self.noise}
        return self.model_copy(update={k: v and tuple(map(masked, v)) for k, v in lists.items()})


def place_name(file: str, table: str) -> str:
    return f"{table} in {file}" if table else file
