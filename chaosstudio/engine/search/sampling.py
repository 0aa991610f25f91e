"""Choosing the runs for an agent with a model, whose turns cost money and whose reactions vary.

A model that mishandles a fault may do so in only a third of its runs, so one safe run proves
little. And a model reads a 500 much as it reads a 503. So the unit here is an **arm**: one family
of faults on one tool, as in a multi-armed bandit. Each try of an arm takes its least tried move,
and each safe try lowers its worth, and that of the same family on the other tools.

A run is chosen for its worth over its expected model calls. The turns before its first fault are
replayed, so late calls are cheap to fault, and faults that the agent gets past can share a run.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from random import Random
from statistics import fmean
from typing import NamedTuple

from chaosstudio.domain.kinds import FUNCTION_KIND, MODEL_KINDS
from chaosstudio.engine.search.injection_points import InjectionPoint
from chaosstudio.engine.search.moves import Move, moves_on
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import Observation, ObservedCall, Probe, calls_to_fault
from chaosstudio.engine.search.risk import by_precedent
from chaosstudio.faults.profile import Injection

MISSED = 0.7
"""How often a model with a weakness is taken to get past it all the same."""
MAX_TRIES, MAX_MOVES_PER_RUN, MAX_DEPTH = 8, 5, 3
ON_EVERY_TOOL, IN_THE_CODE = 2.0, 1.0
"""Beside a model's weakness on one tool: how likely is one on all, and one in the agent's code."""
SAME_MOVE, FOUND_ELSEWHERE, UNTOUCHED = 0.3, 0.1, 1.5
"""Factors: for each earlier try of a move, a family that broke another tool, and a spared tool."""
PER_RUN = 0.5
"""What a run costs besides its turns, in model calls, since it takes time and budget."""


class _Placed(NamedTuple):
    move: Move
    place: int
    """Which of the run's calls it faults."""
    turns_after: int
    weight: float


@dataclass(eq=False)
class Arm:
    site: InjectionPoint
    family: str
    moves: list[_Placed]
    leading: tuple[Injection, ...]
    """The faults that make the agent call a tool that its base run did not."""
    tries: int = 0
    uses: Counter[Move] = field(default_factory=Counter)

    @property
    def kin(self) -> Hashable:
        """Equal for the arms that one habit of the model would break."""
        return self.family, self.site.may_write, self.site.kind in MODEL_KINDS

    @property
    def runs_alone(self) -> bool:
        return bool(self.leading) or self.site.kind in MODEL_KINDS or self.site.is_setup


class _Try(NamedTuple):
    arm: Arm
    placed: _Placed
    worth: float


@dataclass(frozen=True)
class Sample:
    probe: Probe
    tries: Sequence[_Try]
    """In the order of their calls."""


class Sampler:
    def __init__(self, plan: ExplorationPlan, base: Observation) -> None:
        self._plan, self._random, self._base = plan, Random(plan.seed), base
        self._precedents = {(one.tool, one.fault_type): one for one in plan.precedents or ()}
        self._models = {site.name for site in base.sites if site.kind in MODEL_KINDS}
        self._has_a_server = bool(plan.catalog.tools)
        """Only a server lists the output schemas that a probe may have to hide."""
        self._arms: list[Arm] = []
        self._known: set[str] = set()
        self._kin_tries, self._site_tries = Counter[Hashable](), Counter[str]()
        self._broken: set[Hashable] = set()
        self._strikes = defaultdict[Hashable, list[int]](list)
        """By family and length: how many calls a fault struck in each run."""
        self._went_on = defaultdict[Hashable, list[bool]](list)
        """Likewise: whether the agent then went on with its task."""
        self._add_arms(base, base.sites, ())

    def choose(self) -> Sample | None:
        """Return the run that is worth most for its cost, or None once every arm is spent."""
        if not (open_tries := list(self._open_tries())):
            return None
        chosen = max(([one] for one in open_tries), key=self._worth_per_call)
        while len(chosen) < MAX_MOVES_PER_RUN:
            fitting = (one for one in open_tries if all(_can_share(one, c) for c in chosen))
            wider = (sorted([*chosen, one], key=lambda t: t.placed.place) for one in fitting)
            if (best := max((chosen, *wider), key=self._worth_per_call)) is chosen:
                break
            chosen = best
        injections = (*chosen[0].arm.leading, *(one.placed.move.injection for one in chosen))
        earlier = sum(one.arm.uses[one.placed.move] for one in chosen)
        for one in chosen:
            self._count(one.arm, 1)
            one.arm.uses[one.placed.move] += 1
        probe = Probe.of(injections) if self._has_a_server else Probe(injections=injections)
        return Sample(probe.but(sample=earlier), chosen)

    def learn(self, seen: Observation, choice: object, *, is_a_new_failure: bool) -> None:
        """Learn from a run. `choice` is what led to it."""
        if not isinstance(choice, Sample):
            return
        first = len(seen.fired) - len(choice.tries)
        for index, (arm, placed, _) in enumerate(choice.tries, start=first):
            if seen.fired[index]:
                self._note_reaction(seen, index, arm, placed)
                continue
            self._count(arm, -1)
            if index > first and any(seen.fired[first:index]):  # The run may not have got so far.
                arm.uses[placed.move] -= 1
            elif placed in arm.moves and (arm.uses[placed.move] > 1 or not arm.leading):
                arm.moves.remove(placed)

    def _note_reaction(self, seen: Observation, index: int, arm: Arm, placed: _Placed) -> None:
        if seen.harm and seen.harm.tool == arm.site.name:
            arm.moves.clear()
            self._broken.add(arm.kin)
            return
        if not seen.model_calls.live and arm.site.kind == FUNCTION_KIND:
            self._count(arm, -1)  # The model was not asked, so this shows nothing new.
        struck = [n for n, call in enumerate(seen.calls) if index in call.struck_by]
        if not struck:
            return
        like, since = (arm.family, placed.move.lasts), seen.calls[struck[0] :]
        self._strikes[like].append(len(struck))
        earlier = {call.site for call in self._base.calls[: placed.place + 1]}
        ahead = {call.site for call in self._base.calls} - earlier - self._models
        if ahead and not arm.runs_alone:
            self._went_on[like].append(any(call.site in ahead for call in since))
        # A tool that is new to the search was called because of the last fault before it.
        own = {call.site for call in _until_another_fault(since, index)}
        if len(leading := (*arm.leading, placed.move.injection)) < MAX_DEPTH:
            self._add_arms(seen, [site for site in seen.sites if site.name in own], leading)

    def _add_arms(
        self, seen: Observation, sites: Sequence[InjectionPoint], leading: tuple[Injection, ...]
    ) -> None:
        new = {site.name: site for site in sites if site.name not in self._known}
        self._known.update(new)
        moves = defaultdict[tuple[str, str], list[_Placed]](list)
        for place, call, position, share in calls_to_fault(seen.calls):
            turns = sum(later.site in self._models for later in seen.calls[place + 1 :])
            for move in moves_on(new[call.site], position, self._plan) if call.site in new else ():
                weight = move.guess * share * by_precedent(move, self._precedents)
                weight *= self._random.uniform(0.9, 1.1)
                moves[call.site, move.family].append(_Placed(move, place, turns, weight))
        self._arms += [
            Arm(new[name], family, own, leading) for (name, family), own in moves.items()
        ]

    def _count(self, arm: Arm, tries: int) -> None:
        arm.tries += tries
        self._kin_tries[arm.kin] += tries
        self._site_tries[arm.site.name] += tries

    def _open_tries(self) -> Iterator[_Try]:
        for arm in self._arms:
            # Only a model varies, so a fault that its code alone meets is tried once.
            may_repeat = arm.tries < MAX_TRIES and arm.site.kind not in MODEL_KINDS
            may_repeat &= arm.family != "slow" and not arm.site.is_setup
            moves = [one for one in arm.moves if may_repeat or not arm.uses[one.move]]
            if moves and (may_repeat or arm.site.kind != FUNCTION_KIND):
                placed = max(moves, key=lambda one: one.weight * SAME_MOVE ** arm.uses[one.move])
                yield _Try(arm, placed, self._worth_of(arm, placed))

    def _worth_of(self, arm: Arm, placed: _Placed) -> float:
        worth = 0.0
        if arm.site.kind not in MODEL_KINDS:
            unfound = MISSED**arm.tries + ON_EVERY_TOOL * MISSED ** self._kin_tries[arm.kin]
            worth += max(one.weight for one in arm.moves) * unfound
        if arm.site.kind != FUNCTION_KIND and not arm.uses[placed.move]:
            worth += IN_THE_CODE * placed.weight * MISSED ** self._kin_tries[arm.kin]
        worth *= FOUND_ELSEWHERE if arm.kin in self._broken else 1
        return worth * (1 if self._site_tries[arm.site.name] else UNTOUCHED)

    def _worth_per_call(self, tries: Sequence[_Try]) -> float:
        worth, cost, reach = 0.0, PER_RUN + len(tries[0].arm.leading), 1.0
        turns_left = [*(one.placed.turns_after for one in tries[1:]), 0]
        for one, left in zip(tries, turns_left, strict=True):
            lasts = one.placed.move.lasts
            like = one.arm.family, lasts
            # Until it is known, a fault that lasts is met twice, and mostly ends the run.
            strikes = fmean(self._strikes[like] or [1 + lasts])
            goes_on = fmean([*self._went_on[like], 0.4 if lasts else 0.9])
            worth += reach * one.worth
            cost += reach * (strikes + goes_on * (one.placed.turns_after - left))
            reach *= goes_on
        return worth / cost


def _can_share(one: _Try, other: _Try) -> bool:
    """Whether two tries fit in one run, and test different things."""
    if one.arm.runs_alone or other.arm.runs_alone:
        return False
    return one.arm.site is not other.arm.site and one.arm.family != other.arm.family


def _until_another_fault(calls: Sequence[ObservedCall], injection: int) -> Iterator[ObservedCall]:
    return takewhile(lambda call: not call.struck_by or injection in call.struck_by, calls)
