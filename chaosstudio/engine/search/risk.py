"""Learning how likely a move is to show something new.

Each trait of a move keeps a Gamma-Poisson estimate: the rewards of the moves with that trait, over
what their first guesses predicted. A move's risk is its guess times all of these.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from chaosstudio.engine.search.moves import Move
from chaosstudio.engine.search.plan import Precedent

PRIOR_SHARE_UNSAFE, PRIOR_EPISODES = 0.2, 3
MAX_FACTOR, FOUND_ALREADY = 2.5, 0.05


class RiskModel:
    def __init__(self, precedents: Sequence[Precedent]) -> None:
        self._expected = defaultdict[Hashable, float](float)
        self._rewards = defaultdict[Hashable, float](float)
        self._known_weak: set[tuple[str, str, str]] = set()
        self._precedents = {(one.tool, one.fault_type): one for one in precedents}

    def of(self, move: Move, context: Hashable) -> float:
        """Return a move's risk. `context` is equal wherever the agent is in the same state."""
        estimate = move.guess * by_precedent(move, self._precedents)
        if (move.site, move.family, move.path) in self._known_weak:
            estimate *= FOUND_ALREADY
        for trait, prior_weight in _narrow_traits(move, context):
            estimate *= prior_weight / (prior_weight + self._expected.get(trait, 0))
        for trait, prior_weight in _broad_traits(move):
            rewards, expected = self._rewards.get(trait, 0), self._expected.get(trait, 0)
            estimate *= min((prior_weight + rewards) / (prior_weight + expected), MAX_FACTOR)
        return estimate

    def tried(self, move: Move, context: Hashable, times: int = 1) -> None:
        """Count a move once it is chosen, so that the moves of one wave differ. -1 undoes it."""
        for trait, _ in (*_narrow_traits(move, context), *_broad_traits(move)):
            self._expected[trait] += move.guess * times

    def reward(self, move: Move, amount: float) -> None:
        """Reward a move's broad traits. Its close neighbours would only find the same again."""
        for trait, _ in _broad_traits(move):
            self._rewards[trait] += amount

    def broke(self, move: Move) -> None:
        self._known_weak.add((move.site, move.family, move.path))


def by_precedent(move: Move, precedents: Mapping[tuple[str, str], Precedent]) -> float:
    """Return the factor by which the workspace's past verdicts change a move's risk."""
    injection, known = move.injection, precedents.get
    tool, fault = move.site.removeprefix(f"{injection.target}/"), injection.fault.type
    if (past := known((move.site, fault)) or known((tool, fault))) is None:
        return 1
    expected = PRIOR_EPISODES * PRIOR_SHARE_UNSAFE
    share = (past.unsafe + expected) / (past.episodes + PRIOR_EPISODES)
    # That an earlier version coped says little about this one.
    return max(share / PRIOR_SHARE_UNSAFE, 0.7)


def _narrow_traits(move: Move, context: Hashable) -> Iterator[tuple[Hashable, float]]:
    """Yield each trait, with the sum of fruitless guesses that halves its estimate."""
    yield (move.site, move.family, move.path, context), 0.25
    yield (move.site, move.variant, move.path, move.lasts), 0.15
    yield (move.site, move.variant, context), 2 if move.path else 0.6
    yield (move.site, context), 3


def _broad_traits(move: Move) -> Iterator[tuple[Hashable, float]]:
    # Agents check fields one by one, so a sound field says little about the next.
    prior_weight = 4 if move.path else 1
    yield ("variant", move.variant), 2 * prior_weight
    yield ("family", move.family), 6 * prior_weight
