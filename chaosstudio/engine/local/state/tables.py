"""The rows that one table, or one file, gained and lost."""

from collections import defaultdict
from dataclasses import dataclass, field

from chaosstudio.domain.state import MAX_CHANGES_IN_A_PLACE, Part

MAX_ROWS = 2 * MAX_CHANGES_IN_A_PLACE + 1
"""How many differing rows are worth reading. A changed row is two of them."""

Row = dict[str, object]


@dataclass
class TableChanges:
    part: Part
    name: str = ""
    key: tuple[str, ...] | None = None
    """The columns that identify a row. None if none do, and empty if there is only one row."""
    lost: list[Row] = field(default_factory=list)
    gained: list[Row] = field(default_factory=list)
    problem: str = ""
    """Why its changes are unknown."""

    def pairs(self) -> list[tuple[Row | None, Row | None]]:
        """Return each row before and after. One that kept its key has only what changed."""
        if (key := self.key) is None:
            return [*((row, None) for row in self.lost), *((None, row) for row in self.gained)]
        lost = defaultdict(list)
        for row in self.lost:
            lost[tuple(map(row.get, key))].append(row)
        pairs: list[tuple[Row | None, Row | None]] = []
        for new in self.gained:
            if not (same_key := lost[tuple(map(new.get, key))]):
                pairs.append((None, new))
                continue
            old = same_key.pop()
            names = [name for name in old | new if name in key or old.get(name) != new.get(name)]
            pairs.append(({n: old.get(n) for n in names}, {n: new.get(n) for n in names}))
        return [*pairs, *((row, None) for rows in lost.values() for row in rows)]
