"""Counting the bytes that a proxy process holds for requests and replies."""

from collections import Counter


class MemoryBudget:
    def __init__(self, limit: int) -> None:
        self.limit, self.held = limit, 0
        self._by_workspace: Counter[str] = Counter()

    def add(self, workspace: str, size: int) -> bool:
        """Count more bytes, and say if they fit. The last quarter is for modest workspaces."""
        self.held += size
        own = self._by_workspace[workspace] = self._by_workspace[workspace] + size
        return self.held <= (self.limit if own <= self.limit / 16 else self.limit * 3 / 4)


class Reservation:
    """One request's share of the budget."""

    def __init__(self, budget: MemoryBudget, workspace: str = "") -> None:
        self._budget, self.workspace = budget, workspace
        self._size = 0

    def grow(self, size: int) -> bool:
        """Count more bytes. False if that is too many."""
        self._size += size
        return self._budget.add(self.workspace, size)

    def release(self) -> None:
        self.grow(-self._size)
