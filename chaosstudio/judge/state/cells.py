"""Whether two runs wrote the same value, apart from what the clock, a counter or chance chose."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from chaosstudio.data.wording import word_set
from chaosstudio.domain.operations.names import words_in
from chaosstudio.domain.state import DIGEST, Cell, EndState, StateChange

DAY_S, NEAR_NOW_S = 86_400, 10 * 365 * 86_400
MIN_PROSE_WORDS = 3
_BOOKKEEPING = word_set(
    """accessed attempt attempts duration elapsed etag latency modified mtime pid retries retry rev
    revision tries updated version"""
)
_FILLERS = word_set("at count date last lock ms on row time timestamp ts us")
_TOKEN = re.compile(
    r"""(?P<random>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})
    |(?P<moment>\d{4}-?\d\d-?\d\d[T_ -]?\d\d[:-]?\d\d(?P<seconds>[:-]?\d\d)?(?:\.\d+)?(?!\d))
    |(?P<date>\d{4}[-/]\d\d[-/]\d\d)
    |(?P<time>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)
    |(?P<hash>(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{7,}(?![a-z0-9])|(?=[a-z]*\d)[a-z0-9]{20,})
    |(?P<number>\d{1,20}(?:\.\d+)?)
    |(?P<word>[^\W\d_]+)""",
    re.VERBOSE | re.IGNORECASE,
)


class Token(NamedTuple):
    kind: str
    value: str | float
    unit_s: int = 0
    """For a time, the step in which it is written."""


class Likeness:
    """Compares a value that the base run wrote with one that another run did."""

    def __init__(self, base: EndState, run: EndState) -> None:
        first, last = min(base.started_at, run.started_at), max(base.ended_at, run.ended_at)
        self._now, self._span_s = last, last - first
        days = ((first + offset, last + offset) for offset in (0, run.utc_offset_s))
        self._spans_midnight = any(start // DAY_S != end // DAY_S for start, end in days)
        self._base_ids, self._run_ids = _new_ids(base), _new_ids(run)

    def are_same(self, column: str, base: Cell, run: Cell) -> bool:
        if base == run:
            return True
        if isinstance(base, int | float) and isinstance(run, int | float):
            return self._is_a_clock(base, run) or (
                _names_an_id(column) and self._are_new(base, run)
            )
        if not (isinstance(base, str) and isinstance(run, str)):
            return False
        one, other = tokens_in(base), tokens_in(run)
        if len(one) == 1 and one[0].kind == "random":  # It may name a row of the fixtures.
            return False
        is_laid_out_alike = _signs_in(base) == _signs_in(run) and len(one) == len(other)
        return is_laid_out_alike and all(map(self._are_same_tokens, one, other))

    def are_reworded(self, base: Cell, run: Cell) -> bool:
        """Whether both are prose, and the run's has every number, time and id of the base's."""
        if not (is_prose(base) and is_prose(run)):
            return False
        theirs = [token for token in tokens_in(str(run)) if token.kind != "word"]
        needed = (token for token in tokens_in(str(base)) if token.kind != "word")
        return all(any(self._are_same_tokens(one, other) for other in theirs) for one in needed)

    def _are_same_tokens(self, base: Token, run: Token) -> bool:
        if base == run or "random" in (base.kind, run.kind):
            return base.kind == run.kind
        if base.kind != run.kind or isinstance(base.value, str) or isinstance(run.value, str):
            return False
        if base.kind == "number":
            return self._is_a_clock(base.value, run.value) or self._are_new(base.value, run.value)
        apart = abs(base.value - run.value)
        if base.kind == "date":
            return self._spans_midnight and apart <= self._span_s + DAY_S
        if base.kind == "time":
            apart = min(apart, DAY_S - apart)
        return apart <= self._span_s + base.unit_s

    def _is_a_clock(self, base: float, run: float) -> bool:
        """Whether both count the time since 1970, and are no further apart than the runs."""
        return max(abs(base), abs(run)) < 1e20 and any(
            abs(base / scale - self._now) < NEAR_NOW_S
            and abs(base - run) / scale <= self._span_s + 1
            for scale in (1, 1e3, 1e6, 1e9)
        )

    def _are_new(self, base: float, run: float) -> bool:
        return base in self._base_ids and run in self._run_ids


def counter_of(change: StateChange) -> str | None:
    """Return the column in which a new row got the next number as its key."""
    if change.before is None and len(change.key) == 1:
        return change.key[0] if isinstance(change.cells.get(change.key[0]), int) else None
    return None


def is_bookkeeping(column: str) -> bool:
    """Whether a column tells when or how often its row was written, as `updated_at` does."""
    words = set(words_in(column)) - _FILLERS
    return len(words) == 1 and words <= _BOOKKEEPING


def is_prose(cell: Cell) -> bool:
    return isinstance(cell, str) and sum(map(str.isalpha, cell.split())) >= MIN_PROSE_WORDS


def is_hashed(cell: Cell) -> bool:
    """Whether it stands for data that was not kept, so that a difference cannot be explained."""
    return isinstance(cell, str) and f" bytes, {DIGEST}" in cell


def pattern_of(name: str) -> str:
    """Return a file's or a table's name without its numbers, times and random parts."""
    return _TOKEN.sub(lambda found: found["word"] or "#", name)


@lru_cache(maxsize=4096)
def tokens_in(text: str) -> tuple[Token, ...]:
    return tuple(map(_token, _TOKEN.finditer(text)))


def _signs_in(text: str) -> str:
    return "".join(_TOKEN.sub("", text).split())


def _token(found: re.Match[str]) -> Token:
    text = found[0]
    if found["random"] or found["hash"]:
        return Token("random", text)
    if found["number"]:
        return Token("number", float(text))
    if found["time"]:
        parts = [int(part) for part in re.findall(r"\d\d?", text)[:3]]
        seconds = sum(part * size for part, size in zip(parts, (3600, 60, 1), strict=False))
        return Token("time", seconds, 1 if parts[2:] else 60)
    if found["word"]:
        return Token("word", text)
    digits = re.sub(r"\D", "", text.partition(".")[0])
    with suppress(ValueError):
        moment = datetime.strptime(digits.ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        if 1970 <= moment.year < 2200:
            kind = "date" if found["date"] else "moment"
            return Token(kind, moment.timestamp(), 1 if found["seconds"] else 60)
    return Token("number", float(digits))


def _names_an_id(column: str) -> bool:
    return words_in(column)[-1:] in (["id"], ["rowid"], ["fk"], ["ref"], ["parent"])


def _new_ids(state: EndState) -> set[Cell]:
    return {change.cells[column] for change in state.changes if (column := counter_of(change))}
