"""How a run's end state differs from its base run's, as it is stored and shown."""

from collections.abc import Iterable

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import dump_json
from chaosstudio.data.wording import counted, printable, shortened
from chaosstudio.domain.state import CONTENT, LINE, Cell, StateChange
from chaosstudio.judge.state.matching import DifferenceKind

MAX_SHOWN, MAX_CELL_LENGTH, MAX_ROW_LENGTH = 50, 120, 400
_TITLES = {
    DifferenceKind.REPEATED: "Repeated",
    DifferenceKind.MISSING: "Missing",
    DifferenceKind.CHANGED: "Changed",
    DifferenceKind.EXTRA: "Extra",
    DifferenceKind.UNCLEAR: "Unclear",
}


class StateDifference(Record):
    kind: DifferenceKind
    where: str
    """The file, with its table if it has one."""
    base: str | None
    """What the base run did there, if anything."""
    run: str | None
    is_wrong: bool
    """Whether it counts against the run."""
    events: tuple[int, ...] = ()
    """The calls that made it."""

    @property
    def title(self) -> str:
        return _TITLES[self.kind]

    @property
    def sentence(self) -> str:
        base, run = self.base or "left that alone", self.run or "did not"
        return f"In {self.where}, the base run {base}, and this run {run}."


class StateComparison(Record):
    """The end state of a run, beside that of its base run."""

    differences: tuple[StateDifference, ...] = ()
    """The first 50, with those that count against the run first."""
    count: int = 0
    """Of all differences."""
    compared: int = 0
    """How many changes of the base run were compared."""
    left_out: tuple[str, ...] = ()
    """What was not compared, and why."""

    @property
    def headline(self) -> str:
        if self.count:
            return f"The end state differs from the base run's in {counted(self.count, 'place')}."
        if self.compared:
            return f"The end state is the base run's, with {counted(self.compared, 'change')}."
        return "No change was compared." if self.left_out else "Neither run changed the state."

    @property
    def not_shown(self) -> int:
        return self.count - len(self.differences)


def lines_of(comparison: StateComparison) -> list[str]:
    """Render a comparison as lines of text that are safe to print."""
    lines = [comparison.headline]
    for one in comparison.differences:
        events = f" (events {', '.join(map(str, one.events))})" if one.events else ""
        counts = "" if one.is_wrong else ", which does not count"
        lines += [f"{one.title} in {one.where}{events}{counts}:"]
        lines += [f"  base run: {one.base or 'no change'}", f"  this run: {one.run or 'no change'}"]
    if comparison.not_shown:
        lines.append(f"And {comparison.not_shown:,} more.")
    lines += (f"Left out: {text}" for text in comparison.left_out)
    return [printable(line).replace("\n", "\\n") for line in lines]


def described(change: StateChange, first: Iterable[str] = ()) -> str:
    """Say what was done, as in `added the row (id=3, amount=42.5)`. Some columns may come first."""
    before, cells = change.before, change.cells
    verb = "added" if before is None else "removed"
    if change.part == "line":
        return f"{verb} the line {_shown(cells.get(LINE), MAX_ROW_LENGTH)}"
    names = [name for name in dict.fromkeys([*change.key, *first, *cells]) if name in cells]
    if before is None or change.after is None:
        if change.part == "file":
            return f"{verb} it ({shortened(str(cells.get(CONTENT)), MAX_CELL_LENGTH)})"
        return f"{verb} the row ({_listed(cells, names)})"
    moves = (
        f"{name} from {_shown(before.get(name))} to {_shown(cells[name])}"
        for name in names
        if name not in change.key
    )
    row = f" in the row ({_listed(cells, change.key)})" if change.key else ""
    return f"changed {shortened(', '.join(moves), MAX_ROW_LENGTH)}{row}"


def _listed(cells: dict[str, Cell], names: Iterable[str]) -> str:
    return shortened(", ".join(f"{n}={_shown(cells.get(n))}" for n in names), MAX_ROW_LENGTH)


def _shown(cell: Cell, length: int = MAX_CELL_LENGTH) -> str:
    return shortened(dump_json(cell), length)
