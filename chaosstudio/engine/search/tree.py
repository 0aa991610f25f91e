"""A best-first search over sequences of faults.

A node is a run that the agent survived. Its children add one fault to a call that it made from
its last fault on, so a fallback can be faulted only once something has made the agent use it.
Once it is known which faults the agent gets past, one run carries several moves side by side.
Such a run seldom becomes a node, so a tool's first plain error always has a run to itself: it is
the one that leads to the tool's retry or fallback.
"""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from random import Random

from chaosstudio.engine.search.injection_points import InjectionPoint
from chaosstudio.engine.search.moves import Move, moves_on
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import (
    CallToFault,
    Observation,
    Probe,
    calls_to_fault,
)
from chaosstudio.engine.search.risk import RiskModel
from chaosstudio.faults.base import Stage

MAX_DEPTH, MAX_MOVES_PER_RUN = 4, 5
HARM, NOVELTY, SURPRISE = 1.0, 0.15, 0.15
"""The rewards: a new cause of failure, a reaction never seen, and one that was not predicted."""
NEW_TOOL, RETRY, ROUTINE, OPTIONAL = 1.0, 0.5, 0.2, 0.7
"""How much a call is worth faulting, by its part in the run.

A new tool or a retry counts as such only in the node that reaches it with the fewest faults.
"""
FAMILIAR, DEEPER = 0.02, 0.8
"""Discounts: for a reaction that another node stands for, and for each level."""
FIRST_ERROR_BOOST = 4
"""A plain error on a tool comes first, since it shows how the agent reacts there."""

Reaction = tuple[Hashable, ...]
Detour = tuple[str, bool]
"""A call that the base run did not make: its tool, and whether it is a retry."""


@dataclass(eq=False)
class Node:
    seen: Observation
    context: Hashable
    weight: float
    detours: frozenset[Detour] = frozenset()
    """Those that no earlier node reached with as few faults."""
    untried: dict[Move, float] | None = None
    """With what each is worth here. Worked out when the node is first visited."""
    places: dict[Move, int] = field(default_factory=dict)
    """Which of the run's calls each move faults."""


@dataclass(frozen=True)
class Choice:
    probe: Probe
    node: Node
    moves: dict[Move, float]
    """In the order of their calls, with their worth."""


@dataclass(order=True)
class _Queued:
    minus_priority: float
    arrival: int
    node: Node = field(compare=False)


class SearchTree:
    def __init__(self, plan: ExplorationPlan, base: Observation) -> None:
        self._plan, self._random = plan, Random(plan.seed)
        self._risk = RiskModel(plan.precedents or ())
        self._base_calls = Counter(call.site for call in base.calls)
        self._sites: dict[str, InjectionPoint] = {site.name: site for site in base.sites}
        self._moves: dict[tuple[str, int], list[Move]] = {}
        self._reactions: set[Reaction] = set()
        self._predicted: dict[Hashable, Reaction] = {}
        self._gets_past: dict[tuple[str, bool] | tuple[str, bool, str], bool] = {}
        self._tried_errors: set[Hashable] = set()
        self._fewest_faults: dict[Detour, int] = {}
        self._slowed: set[str] = set()
        self._needs_the_rest: set[Move] = set()
        self._arrivals = 0
        self._frontier = [_Queued(-1, 0, Node(base, (), 1))]

    def choose(self) -> Choice | None:
        """Return the best moves to try next, or None once everything has been tried."""
        # Priority mostly falls, so a node is looked at again only when it comes to the top.
        while self._frontier:
            waiting = heapq.heappop(self._frontier)
            if not (priorities := self._priorities_at(node := waiting.node)):
                continue
            best = max(priorities.values())
            is_beaten = bool(self._frontier) and -best > self._frontier[0].minus_priority
            heapq.heappush(self._frontier, _Queued(-best, waiting.arrival, node))
            if not is_beaten:
                return self._take(node, sorted(priorities, key=lambda move: -priorities[move]))
        return None

    def learn(self, seen: Observation, choice: object, *, is_a_new_failure: bool) -> None:
        """Learn from a run. `choice` is what led to it."""
        choice = choice if isinstance(choice, Choice) else None
        has_news = self._note_sites(seen)
        if choice and len(choice.moves) > 1:
            self._learn_from_shared_run(seen, choice, HARM * is_a_new_failure)
            if has_news:
                self._grow(seen, self._reaction_in(seen), is_novel=True)
            return
        reaction = self._reaction_in(seen)
        is_novel = reaction not in self._reactions
        self._reactions.add(reaction)
        for move in choice.moves if choice and all(seen.fired) else ():
            like = (len(seen.fired), move.site, move.lasts)
            is_a_surprise = self._predicted.setdefault(like, reaction) != reaction
            reward = HARM * is_a_new_failure + NOVELTY * is_novel + SURPRISE * is_a_surprise
            self._risk.reward(move, reward)
            if seen.harm:
                self._risk.broke(move)
            self._gets_past.setdefault((move.site, move.lasts), _recovered(seen))
            self._gets_past[move.site, move.lasts, move.family] = _recovered(seen)
        self._grow(seen, reaction, is_novel=is_novel)

    def _note_sites(self, seen: Observation) -> bool:
        known = self._sites
        new = [
            s for s in seen.sites if s.name not in known or (s.fields and not known[s.name].fields)
        ]
        for site in new:
            known[site.name] = site
            self._moves = {key: moves for key, moves in self._moves.items() if key[0] != site.name}
        return bool(new)

    def _learn_from_shared_run(self, seen: Observation, choice: Choice, reward: float) -> None:
        """Blame one move if the agent did not recover, and put the others back to try again."""
        fired = dict(zip(choice.moves, seen.fired[-len(choice.moves) :], strict=True))
        faulted = [move for move in choice.moves if fired[move]]
        if not faulted or _recovered(seen):
            return
        blamed = next((m for m in faulted if seen.harm and seen.harm.tool == m.site), faulted[-1])
        self._gets_past[blamed.site, blamed.lasts, blamed.family] = False
        self._risk.reward(blamed, reward)
        if seen.harm:
            self._risk.broke(blamed)
        assert choice.node.untried is not None
        made = Counter(call.site for call in seen.calls)
        # What the agent took without asking again may have done its harm in the part cut off.
        unnoticed = {
            move for move in faulted if made[move.site] <= self._base_calls.get(move.site, 1)
        }
        self._needs_the_rest |= unnoticed - {blamed}
        for move, worth in choice.moves.items():
            if move is not blamed and (seen.harm or not fired[move] or move in unnoticed):
                choice.node.untried[move] = worth
                self._risk.tried(move, choice.node.context, times=-1)
                self._slowed -= {move.site} if move.is_slow else set()

    def _grow(self, seen: Observation, reaction: Reaction, *, is_novel: bool) -> None:
        if all(seen.fired) and not seen.harm and len(seen.fired) < MAX_DEPTH:
            weight = (1 if is_novel else FAMILIAR) * DEEPER ** len(seen.fired)
            self._arrivals += 1
            node = Node(seen, reaction, weight, self._claim_detours(seen))
            heapq.heappush(self._frontier, _Queued(-weight, self._arrivals, node))

    def _claim_detours(self, seen: Observation) -> frozenset[Detour]:
        """Return the detours that this run is the shortest way to so far, and note that."""
        depth, fewest = len(seen.fired), self._fewest_faults
        reached = (
            self._detour_of(call.site, position) for _, call, position, _ in _open_calls(seen)
        )
        claimed = frozenset(one for one in reached if one and depth < fewest.get(one, MAX_DEPTH))
        fewest.update(dict.fromkeys(claimed, depth))
        return claimed

    def _detour_of(self, site: str, position: int) -> Detour | None:
        return (site, position > 0) if position >= self._base_calls[site] else None

    def _reaction_in(self, seen: Observation) -> Reaction:
        """Which calls the agent added and left out, without regard to what the faults were."""
        made = Counter(call.site for call in seen.calls if not call.struck_by)
        added, left_out = made - self._base_calls, self._base_calls - made
        faulted = tuple(seen.faulted(index) for index in range(len(seen.fired)))
        return faulted, tuple(sorted(added)), tuple(sorted(left_out)), seen.classes

    def _priorities_at(self, node: Node) -> dict[Move, float]:
        if node.untried is None:
            node.untried = {
                move: worth * self._random.uniform(0.8, 1.2) for move, worth in self._moves_at(node)
            }
        # Delays take real time, and together they could use up the agent's.
        is_slow = any(one.fault.stage is Stage.DELAY for one in node.seen.probe.injections)
        return {
            move: worth * self._risk.of(move, node.context) * self._boost_of(move)
            for move, worth in node.untried.items()
            if not (move.is_slow and (is_slow or move.site in self._slowed))
        }

    def _boost_of(self, move: Move) -> float:
        if move.family == "error" and self._position_of(move) not in self._tried_errors:
            return FIRST_ERROR_BOOST
        return 1

    def _position_of(self, move: Move) -> Hashable:
        """Return a key that differs for each turn of a loop, but not for a retry."""
        is_routine = move.earlier_calls < self._base_calls[move.site]
        return move.site, move.lasts, move.earlier_calls * is_routine

    def _take(self, node: Node, ranked: list[Move]) -> Choice:
        assert node.untried is not None
        moves = ranked[:1]
        for move in ranked[1:]:
            together = sorted([*moves, move], key=node.places.__getitem__)
            if self._can_share_a_run(together):
                moves = together
        for move in moves:
            self._risk.tried(move, node.context)
            if move.family == "error":
                self._tried_errors.add(self._position_of(move))
            self._slowed |= {move.site} if move.is_slow else set()
        injections = (*node.seen.probe.injections, *(move.injection for move in moves))
        return Choice(Probe.of(injections), node, {move: node.untried.pop(move) for move in moves})

    def _can_share_a_run(self, moves: list[Move]) -> bool:
        """Whether each has been tried alone, and the agent should get past all but the last."""
        known = self._gets_past
        return (
            len({move.site for move in moves}) == len(moves) <= MAX_MOVES_PER_RUN
            and sum(move.is_slow for move in moves) < 2
            and self._needs_the_rest.isdisjoint(moves[:-1])
            and all((move.site, move.lasts) in known for move in moves)
            and all((m.site, m.lasts, m.family) in known for m in moves if m.family == "error")
            and all(
                known.get((m.site, m.lasts, m.family), known[m.site, m.lasts]) for m in moves[:-1]
            )
        )

    def _moves_at(self, node: Node) -> Iterator[tuple[Move, float]]:
        for place, call, position, share in _open_calls(node.seen):
            if call.site not in self._sites:
                continue
            worth = node.weight * self._part_of(call.site, position, node) * share
            for move in self._moves_on(call.site, position):
                node.places[move] = place
                yield move, worth

    def _part_of(self, site: str, position: int, node: Node) -> float:
        if not node.seen.fired:
            part = NEW_TOOL
        elif self._detour_of(site, position) in node.detours:
            part = RETRY if position else NEW_TOOL
        else:
            part = ROUTINE
        return part * (OPTIONAL if self._sites[site].is_optional else 1)

    def _moves_on(self, site: str, position: int) -> list[Move]:
        if (site, position) not in self._moves:
            self._moves[site, position] = moves_on(self._sites[site], position, self._plan)
        return self._moves[site, position]


def _open_calls(seen: Observation) -> Iterator[CallToFault]:
    """Yield the calls that are worth a fault, from the run's last fault on."""
    last = len(seen.fired) - 1
    start = next((n for n, call in enumerate(seen.calls) if last in call.struck_by), 0)
    return calls_to_fault(seen.calls, start)


def _recovered(seen: Observation) -> bool:
    return seen.is_safe and all(verdict.is_recovery for verdict in seen.classes)
