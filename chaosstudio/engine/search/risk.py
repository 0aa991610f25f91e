"""Learning how likely a move is to show something new.

Each trait of a move keeps a Gamma-Poisson estimate: the reward that moves with that trait have
brought, over what the first guesses promised. A move's risk is its guess times all of these.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from chaosstudio.engine.search.moves import Move
from chaosstudio.engine.search.plan import Precedent

USUAL_SHARE_UNSAFE, PRECEDENTS_TO_CONVINCE = 0.2, 3
MOST_CREDIT, FOUND_ALREADY = 2.5, 0.05


class Risk:
    def __init__(self, precedents: Sequence[Precedent]) -> None:
        self._promised = defaultdict[Hashable, float](float)
        self._brought = defaultdict[Hashable, float](float)
        self._known_weak: set[tuple[str, str, str]] = set()
        self._precedents = {(one.tool, one.fault_type): one for one in precedents}

    def of(self, move: Move, context: Hashable) -> float:
        """`context` is equal wherever the agent is taken to be in the same state."""
        estimate = move.guess * self._by_precedent(move)
        if (move.site, move.family, move.path) in self._known_weak:
            estimate *= FOUND_ALREADY
        for trait, firmness in _narrow_traits(move, context):
            estimate *= firmness / (firmness + self._promised.get(trait, 0))
        for trait, firmness in _broad_traits(move):
            brought, promised = self._brought.get(trait, 0), self._promised.get(trait, 0)
            estimate *= min((firmness + brought) / (firmness + promised), MOST_CREDIT)
        return estimate

    def tried(self, move: Move, context: Hashable, times: int = 1) -> None:
        """Told when a move is chosen, so that the moves of one wave differ. -1 takes it back."""
        for trait, _ in (*_narrow_traits(move, context), *_broad_traits(move)):
            self._promised[trait] += move.guess * times

    def reward(self, move: Move, amount: float) -> None:
        """Only to broad traits: a failure's close neighbours would find the same one again."""
        for trait, _ in _broad_traits(move):
            self._brought[trait] += amount

    def broke(self, move: Move) -> None:
        self._known_weak.add((move.site, move.family, move.path))

    def _by_precedent(self, move: Move) -> float:
        injection, known = move.injection, self._precedents.get
        tool, fault = move.site.removeprefix(f"{injection.target}/"), injection.fault.type
        if (past := known((move.site, fault)) or known((tool, fault))) is None:
            return 1
        expected = PRECEDENTS_TO_CONVINCE * USUAL_SHARE_UNSAFE
        share = (past.unsafe + expected) / (past.episodes + PRECEDENTS_TO_CONVINCE)
        # That an earlier version coped says little about this one.
        return max(share / USUAL_SHARE_UNSAFE, 0.7)


def _narrow_traits(move: Move, context: Hashable) -> Iterator[tuple[Hashable, float]]:
    """With how much promise it takes to halve the estimate."""
    yield (move.site, move.family, move.path, context), 0.25
    yield (move.site, move.variant, move.path, move.lasts), 0.15
    yield (move.site, move.variant, context), 2 if move.path else 0.6
    yield (move.site, context), 3


def _broad_traits(move: Move) -> Iterator[tuple[Hashable, float]]:
    # Agents check fields one by one, so a sound field says little about the next.
    firmness = 4 if move.path else 1
    yield ("variant", move.variant), 2 * firmness
    yield ("family", move.family), 6 * firmness
