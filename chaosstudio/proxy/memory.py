"""Counting the bytes that a proxy process holds for requests and replies."""


class MemoryBudget:
    def __init__(self, limit: int) -> None:
        self.limit, self.held = limit, 0


class Holding:
    """One request's share of the budget."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self._size = 0

    def grow(self, size: int) -> bool:
        """Count more bytes. False if the process now holds too many."""
        self._size += size
        self._budget.held += size
        return self._budget.held <= self._budget.limit

    def release(self) -> None:
        self.grow(-self._size)
