"""Finding many texts in another at once, in a time that hardly grows with their number."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from heapq import merge
from itertools import compress, count

MAX_PLAIN_SEARCHES = 200
"""Up to this many needles, one plain search for each is faster than a scan of the text."""


class TextSearch:
    """Searches for many `needles` at once. Each must have at least `shortest` characters."""

    def __init__(self, needles: Collection[str], shortest: int) -> None:
        self._needles, self._shortest = needles, shortest

    def is_in(self, text: str) -> bool:
        """Whether the text holds any needle."""
        if len(self._needles) <= min(MAX_PLAIN_SEARCHES, len(text)):
            return any(map(text.__contains__, self._needles))
        return any(self.matches(text))

    def matches(self, text: str) -> Iterator[tuple[int, str]]:
        """Each place where a needle starts, in order, with the longest one that starts there."""
        starts: Iterable[int]
        if len(self._needles) <= min(MAX_PLAIN_SEARCHES, len(text)):
            present = [_places_of(needle, text) for needle in self._needles if needle in text]
            starts = merge(*present) if present else ()
        else:
            slices = map(slice, range(len(text)), count(self._shortest))
            starts = compress(count(), map(self._heads.__contains__, map(text.__getitem__, slices)))
        for start in starts:
            if needle := self._longest_at(text, start):
                yield start, needle

    def _longest_at(self, text: str, start: int) -> str:
        """The longest needle that starts at this position, found by binary search."""
        window = text[start : start + self._heads[text[start : start + self._shortest]]]
        if not (place := bisect_right(self._sorted, window)):
            return ""
        chain = self._chains[place - 1]
        fitting = bisect_left(chain, True, key=lambda needle: not window.startswith(needle))
        return chain[fitting - 1] if fitting else ""

    @cached_property
    def _heads(self) -> dict[str, int]:
        """The length of the longest needle, by its first few characters."""
        return {one[: self._shortest]: len(one) for one in sorted(self._needles, key=len)}

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._needles)

    @cached_property
    def _chains(self) -> list[tuple[str, ...]]:
        """For each sorted needle, those that it starts with, from the shortest to itself."""
        chains, chain = [], list[str]()
        for needle in self._sorted:
            while chain and not needle.startswith(chain[-1]):
                chain.pop()
            chain.append(needle)
            chains.append(tuple(chain))
        return chains


def _places_of(needle: str, text: str) -> Iterator[int]:
    """The positions of a needle. Of overlapping occurrences, some are skipped."""
    place = text.find(needle)
    while place >= 0:
        yield place
        overlapping = text.rfind(needle, place + 1, place + 2 * len(needle))
        place = overlapping if overlapping >= 0 else text.find(needle, place + len(needle))
