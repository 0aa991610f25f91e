"""Counting the bytes that a proxy process holds for requests and replies."""

from collections import defaultdict


class MemoryBudget:
    def __init__(self, limit: int) -> None:
        self.limit, self.held = limit, 0
        self.by_workspace = defaultdict[str, int](int)


class Reservation:
    """One request's share of the budget."""

    def __init__(self, budget: MemoryBudget, workspace: str = "") -> None:
        self._budget, self.workspace = budget, workspace
        self._size = 0

    def grow(self, size: int) -> bool:
        """Count more bytes, and say if they fit. The last quarter is for modest workspaces."""
        budget, limit = self._budget, self._budget.limit
        self._size += size
        budget.held += size
        budget.by_workspace[self.workspace] += size
        if 4 * budget.held <= 3 * limit:
            return True
        return budget.held <= limit and 16 * budget.by_workspace[self.workspace] <= limit

    def release(self) -> None:
        self.grow(-self._size)
