"""Pairing the changes of two runs, to find those that only one of them made."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import isclose

from chaosstudio.domain.state import (
    LINE,
    MAX_CHANGES,
    MAX_CHANGES_IN_A_PLACE,
    EndState,
    Part,
    StateChange,
    StateNoise,
)
from chaosstudio.judge.state.cells import (
    Likeness,
    counter_of,
    is_bookkeeping,
    is_hashed,
    is_prose,
    pattern_of,
    tokens_in,
)

PATH = "/"
"""Stands for a change's file and table, where it is compared as one more column."""

Place = tuple[str, Part, str]
"""The patterns of a file and a table, with the part between them."""


class DifferenceKind(StrEnum):
    REPEATED = "repeated"
    """The run made a change of the base run more often."""
    MISSING = "missing"
    CHANGED = "changed"
    EXTRA = "extra"
    """The run added something else, such as a note about the failure."""
    UNCLEAR = "unclear"
    """They differ only in wording, or in data that was not kept."""


@dataclass(frozen=True, eq=False)
class Mismatch:
    kind: DifferenceKind
    base: StateChange | None
    run: StateChange | None
    """An extra change has a `base` too, if it may be that one in other words."""
    columns: tuple[str, ...] = ()

    @property
    def change(self) -> StateChange:
        found = self.run or self.base
        assert found is not None
        return found


def place_of(change: StateChange) -> Place:
    return pattern_of(change.file), change.part, pattern_of(change.table)


class Matching:
    """The changes of a run, set against those of its base run."""

    def __init__(self, base: EndState, run: EndState, noise: Iterable[StateNoise]) -> None:
        self._base, self._run, self._likeness = base, run, Likeness(base, run)
        self._noise = defaultdict[Place, set[str]](set)
        self._compared_columns: dict[int, list[str]] = {}
        for one in noise:
            self._noise[one.file, one.part, one.table].add(one.column)
        self.compared: list[StateChange] = []
        """The base run's changes that could be compared."""
        self.left_out: list[StateChange] = []
        """Those of either run that could not."""
        self.mismatches: list[Mismatch] = []
        in_base, in_run = _by_place(base.changes), _by_place(run.changes)
        for place in in_base | in_run:
            theirs, ours = (self._telling(found[place]) for found in (in_base, in_run))
            if self._is_known(place) and max(len(theirs), len(ours)) <= MAX_CHANGES_IN_A_PLACE:
                self.compared += theirs
                self.mismatches += self._mismatches(theirs, ours)
            else:
                self.left_out += [*theirs, *ours]
        self.mismatches = _with_whole_files(self.mismatches)

    @property
    def is_whole(self) -> bool:
        """Whether all the changes of both runs are known."""
        return not any(state.gaps or state.is_cut for state in (self._base, self._run))

    def _is_known(self, place: Place) -> bool:
        file, _, table = place
        for state in (self._base, self._run):
            gaps = ((pattern_of(gap.file), pattern_of(gap.table)) for gap in state.gaps)
            if state.is_cut or any(gap in ((file, ""), (file, table)) for gap in gaps):
                return False
        return "" not in self._noise[place]

    def _telling(self, changes: list[StateChange]) -> list[StateChange]:
        """Drop the updates that touch nothing but noise."""
        return [
            change
            for change in changes
            if not _is_an_update(change) or set(self._columns(change)) - set(change.key)
        ]

    def _columns(self, change: StateChange) -> list[str]:
        if id(change) not in self._compared_columns:
            left_out = {*self._noise[place_of(change)], counter_of(change)}
            left_out |= set(filter(is_bookkeeping, change.cells)) - set(change.key)
            self._compared_columns[id(change)] = [n for n in change.cells if n not in left_out]
        return self._compared_columns[id(change)]

    def _differing(self, base: StateChange, run: StateChange) -> Iterator[str]:
        same, theirs, ours = self._likeness.are_same, base.cells, run.cells
        for name in dict.fromkeys([*self._columns(base), *self._columns(run)]):
            is_in_both = name in theirs and name in ours
            if not (is_in_both and same(name, theirs[name], ours[name])):
                yield name
        if not same(PATH, base.where, run.where) and PATH not in self._noise[place_of(base)]:
            yield PATH

    def _is_same(self, base: StateChange, run: StateChange) -> bool:
        return _is_alike(base, run) and next(self._differing(base, run), None) is None

    def _is_same_elsewhere(self, base: StateChange, run: StateChange) -> bool:
        """Whether it is the same, though perhaps in a file with the next number in its name."""
        return _is_alike(base, run) and all(name == PATH for name in self._differing(base, run))

    def _is_reworded(self, base: StateChange, run: StateChange) -> bool:
        def is_open(name: str) -> bool:
            theirs, ours = base.cells.get(name), run.cells.get(name)
            are_hashed = is_hashed(theirs) and is_hashed(ours)
            return are_hashed or self._likeness.are_reworded(theirs, ours)

        return _is_alike(base, run) and all(map(is_open, self._differing(base, run)))

    def _mismatches(self, base: list[StateChange], run: list[StateChange]) -> Iterator[Mismatch]:
        missing, extra = list(base), list(run)
        _paired(missing, extra, self._is_same)
        for theirs, ours in _paired(missing, extra, self._is_reworded):
            columns = tuple(self._differing(theirs, ours))
            yield Mismatch(DifferenceKind.UNCLEAR, theirs, ours, columns)
        made = [change for change in base if all(change is not one for one in missing)]
        for ours in extra:
            repeated = (one for one in made if self._is_same_elsewhere(one, ours))
            if ours.before is None and (first := next(repeated, None)):
                yield Mismatch(DifferenceKind.REPEATED, first, ours)
            elif partners := [one for one in missing if _is_alike(one, ours)]:
                distances = [len(list(self._differing(one, ours))) for one in partners]
                theirs = partners[distances.index(min(distances))]
                missing.remove(theirs)
                yield self._changed(theirs, ours)
            elif ours.before is None:
                resembled = next((one for one in made if self._is_reworded(one, ours)), None)
                yield Mismatch(DifferenceKind.EXTRA, resembled, ours)
            else:
                yield Mismatch(DifferenceKind.CHANGED, None, ours)
        for theirs in missing:
            is_open = run and theirs.part == "line" and _is_only_words(theirs)
            yield Mismatch(
                DifferenceKind.UNCLEAR if is_open else DifferenceKind.MISSING, theirs, None
            )

    def _changed(self, base: StateChange, run: StateChange) -> Mismatch:
        columns = tuple(self._differing(base, run))
        is_repeated = _is_an_update(run) and all(_moved_again(base, run, n) for n in columns)
        kind = DifferenceKind.REPEATED if is_repeated else DifferenceKind.CHANGED
        return Mismatch(kind, base, run, columns)


def noise_between(first: EndState, others: Sequence[EndState]) -> tuple[StateNoise, ...] | None:
    """Return where base runs differ from the first. None if that is nearly everywhere."""
    found: dict[StateNoise, None] = {}
    for other in others:
        matching = Matching(first, other, ())
        places = [(one.change, one.columns or ("",)) for one in matching.mismatches]
        places += [(change, ("",)) for change in matching.left_out]
        for change, columns in places:
            file, part, table = place_of(change)
            for column in ("" if name == LINE and part == "line" else name for name in columns):
                found[StateNoise(file=file, part=part, table=table, column=column)] = None
    return tuple(found) if len(found) <= MAX_CHANGES else None


def _by_place(changes: Iterable[StateChange]) -> defaultdict[Place, list[StateChange]]:
    found = defaultdict(list)
    for change in changes:
        found[place_of(change)].append(change)
    return found


def _paired(
    base: list[StateChange],
    run: list[StateChange],
    is_a_pair: Callable[[StateChange, StateChange], bool],
) -> list[tuple[StateChange, StateChange]]:
    """Take the pairs out of both lists, and return them. The earliest changes are paired first."""
    pairs, left = [], []
    for ours in run:
        at = next((n for n, theirs in enumerate(base) if is_a_pair(theirs, ours)), None)
        if at is None:
            left.append(ours)
        else:
            pairs.append((base.pop(at), ours))
    run[:] = left
    return pairs


def _is_an_update(change: StateChange) -> bool:
    return change.before is not None and change.after is not None


def _is_alike(one: StateChange, other: StateChange) -> bool:
    """Whether both add something, or both change or both remove the same thing."""
    if (one.before is None, one.after is None) != (other.before is None, other.after is None):
        return False
    names = one.key if _is_an_update(one) or one.key else one.cells
    return one.before is None or (
        one.where == other.where and all(one.cells.get(n) == other.cells.get(n) for n in names)
    )


def _is_only_words(line: StateChange) -> bool:
    text = line.cells.get(LINE)
    tokens = tokens_in(str(text))
    return not tokens or (is_prose(text) and all(token.kind == "word" for token in tokens))


def _moved_again(base: StateChange, run: StateChange, column: str) -> bool:
    """Whether a number moved by a multiple of its step in the base run, as a stock does."""
    cells = (base.before or {}).get(column), base.cells.get(column), run.cells.get(column)
    numbers = [cell for cell in cells if isinstance(cell, int | float) and abs(cell) < 1e20]
    if len(numbers) < 3 or abs(numbers[1] - numbers[0]) < 1e-20:
        return False
    start, once, end = numbers
    times = (end - start) / (once - start)
    return 2 <= round(times) <= MAX_CHANGES_IN_A_PLACE and isclose(times, round(times))


def _with_whole_files(mismatches: list[Mismatch]) -> list[Mismatch]:
    """Count a line or a file as repeated only if nothing else was added to that file.

    A note that is appended may well share its heading, or a bracket, with the text before it.
    """
    with_more = {one.change.file for one in mismatches if one.kind is DifferenceKind.EXTRA}

    def is_partial(one: Mismatch) -> bool:
        is_text = one.change.part != "row" and one.change.file in with_more
        return is_text and one.kind is DifferenceKind.REPEATED

    return [
        replace(one, kind=DifferenceKind.EXTRA, base=None) if is_partial(one) else one
        for one in mismatches
    ]
