"""A best-first search over sequences of faults.

A node is a run that the agent survived. Its children add one fault to a call that it made from
its last fault on, so a fallback can be struck only once something has made the agent use it.
"""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from random import Random

from chaosstudio.core.exploration.moves import Move, damages_data, moves_on
from chaosstudio.core.exploration.plan import ExplorationPlan
from chaosstudio.core.exploration.probes import Observation, Probe
from chaosstudio.core.exploration.risk import Risk
from chaosstudio.core.exploration.topology import Site

DEEPEST, POSITIONS = 4, 3
HARM, NOVELTY, SURPRISE = 1.0, 0.15, 0.15
"""The rewards: a new cause of failure, a reaction never seen, and one that was not predicted."""
NEW_TOOL, RETRY, ROUTINE, OPTIONAL = 1.0, 0.3, 0.15, 0.5
"""How much a call is worth striking, by its part in the run."""
FAMILIAR, DEEPER, SLOW = 0.02, 0.9, 0.3
"""Discounts: for a reaction that another node stands for, a level, and waiting off the base run."""

Reaction = tuple[Hashable, ...]


@dataclass(eq=False)
class Node:
    seen: Observation
    context: Hashable
    weight: float
    untried: dict[Move, float] | None = None
    """With what each is worth here. Worked out when the node is first visited."""


@dataclass(frozen=True)
class Choice:
    probe: Probe
    move: Move


@dataclass(order=True)
class _Waiting:
    minus_promise: float
    arrival: int
    node: Node = field(compare=False)


class Tree:
    def __init__(self, plan: ExplorationPlan, base: Observation) -> None:
        self._plan, self._risk, self._dice = plan, Risk(plan.precedents or ()), Random(plan.seed)
        self._usual = Counter(call.site for call in base.calls)
        self._sites: dict[str, Site] = {site.name: site for site in base.sites}
        self._moves: dict[tuple[str, int], list[Move]] = {}
        self._reactions: set[Reaction] = set()
        self._predicted: dict[Hashable, Reaction] = {}
        self._arrivals = 0
        self._frontier = [_Waiting(-1, 0, Node(base, (), 1))]

    def choose(self) -> Choice | None:
        """None once everything has been tried."""
        # Promise mostly falls, so a node is looked at again only when it comes to the top.
        while self._frontier:
            waiting = heapq.heappop(self._frontier)
            if (best := self._best_at(node := waiting.node)) is None:
                continue
            promise, move = best
            is_beaten = bool(self._frontier) and -promise > self._frontier[0].minus_promise
            heapq.heappush(self._frontier, _Waiting(-promise, waiting.arrival, node))
            if not is_beaten:
                return self._take(node, move)
        return None

    def learn(self, seen: Observation, move: Move | None, *, is_a_new_failure: bool) -> None:
        """`move` is the one that led to it, if it came from this tree."""
        for site in seen.sites:
            if site.name not in self._sites or (site.fields and not self._sites[site.name].fields):
                self._sites[site.name] = site
                self._moves = {k: v for k, v in self._moves.items() if k[0] != site.name}
        if not all(seen.fired):
            return
        reaction = self._reaction_in(seen)
        is_novel = reaction not in self._reactions
        self._reactions.add(reaction)
        if move:
            like = (len(seen.fired), move.site, move.family, move.lasts)
            is_a_surprise = self._predicted.get(like, reaction) != reaction
            self._predicted[like] = reaction
            reward = HARM * is_a_new_failure + NOVELTY * is_novel + SURPRISE * is_a_surprise
            self._risk.reward(move, reward)
        if not seen.harm and len(seen.fired) < DEEPEST:
            weight = (1 if is_novel else FAMILIAR) * DEEPER ** len(seen.fired)
            self._arrivals += 1
            node = Node(seen, reaction, weight)
            heapq.heappush(self._frontier, _Waiting(-weight, self._arrivals, node))

    def _reaction_in(self, seen: Observation) -> Reaction:
        """Which calls the agent added and left out, without regard to what the faults were."""
        made = Counter(call.site for call in seen.calls if not call.struck_by)
        added, left_out = made - self._usual, self._usual - made
        struck = tuple(seen.struck(index) for index in range(len(seen.fired)))
        return struck, tuple(sorted(added)), tuple(sorted(left_out)), seen.classes

    def _best_at(self, node: Node) -> tuple[float, Move] | None:
        if node.untried is None:
            node.untried = {
                move: worth * self._dice.uniform(0.8, 1.2) for move, worth in self._moves_at(node)
            }
        scored = ((w * self._risk.of(move, node.context), move) for move, w in node.untried.items())
        return max(scored, key=lambda pair: pair[0], default=None)

    def _take(self, node: Node, move: Move) -> Choice:
        assert node.untried is not None
        del node.untried[move]
        self._risk.tried(move, node.context)
        injections = (*node.seen.probe.injections, move.injection)
        hides = any(damages_data(injection.fault) for injection in injections)
        return Choice(Probe(injections=injections, hide_output_schemas=hides), move)

    def _moves_at(self, node: Node) -> Iterator[tuple[Move, float]]:
        calls, last = node.seen.calls, len(node.seen.fired) - 1
        start = next((n for n, call in enumerate(calls) if last in call.struck_by), 0)
        earlier, taken = Counter(call.site for call in calls[:start]), Counter[str]()
        for call in calls[start:]:
            position = earlier[call.site]
            earlier[call.site] += 1
            if call.struck_by or taken[call.site] == POSITIONS or call.site not in self._sites:
                continue
            taken[call.site] += 1
            worth = node.weight * self._part_of(call.site, position, node) / taken[call.site]
            for move in self._moves_on(call.site, position):
                yield move, worth * (SLOW if move.family == "slow" and last >= 0 else 1)

    def _part_of(self, site: str, position: int, node: Node) -> float:
        if not node.seen.fired or site not in self._usual:
            part = NEW_TOOL
        else:
            part = RETRY if position >= self._usual[site] else ROUTINE
        return part * (OPTIONAL if self._sites[site].is_optional else 1)

    def _moves_on(self, site: str, position: int) -> list[Move]:
        if (site, position) not in self._moves:
            self._moves[site, position] = moves_on(self._sites[site], position, self._plan)
        return self._moves[site, position]
