"""Choosing the runs for an agent with a model, whose turns cost money and whose reactions vary.

A model that mishandles a fault may do so in only a third of its runs, so one safe run proves
little. And a model reads a 500 much as it reads a 503. So the unit here is an **arm**: one family
of faults on one tool, as in a multi-armed bandit. Each try of an arm takes its least tried move.

A try can show three weaknesses: to its family on its tool, to its family on any tool, and to all
failures, or all bad data, from its tool. Each safe try makes those three less likely, and an arm's
worth is the sum of what is left of them.

A run is chosen for its worth over its expected model calls. The turns before its first fault are
replayed, so late calls are cheap to fault, and faults that the agent gets past can share a run.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from random import Random
from typing import NamedTuple

from chaosstudio.domain.kinds import FUNCTION_KIND, MODEL_KINDS
from chaosstudio.engine.search.injection_points import InjectionPoint
from chaosstudio.engine.search.moves import ONCE_ONLY, Move, moves_on
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import Observation, ObservedCall, Probe, calls_to_fault
from chaosstudio.engine.search.risk import by_precedent
from chaosstudio.faults.profile import Injection

MISSED = 0.7
"""How often a model with a weakness is taken to get past it all the same."""
MAX_TRIES, MAX_MOVES_PER_RUN, MAX_DEPTH = 8, 5, 3
ON_EVERY_TOOL, IN_THE_CODE = 2.0, 1.0
"""Beside a model's weakness on one tool: how likely is one on all, and one in the agent's code."""
_FAILURE = "failure", 0.8
_BAD_DATA = "bad data", 0.3
_PART_OF_THE_DATA = "part of the data", 0.3
"""What arrives is sound, so a model that rejects bad data may still take it for the whole."""
_LOOKS = {
    **dict.fromkeys(("error", "tool error", "refusal", "throttle", "connection"), _FAILURE),
    **dict.fromkeys(("lost reply", "soft error", "dropped"), _FAILURE),
    **dict.fromkeys(("empty", "unreadable", "shape", "field"), _BAD_DATA),
    "cut short": _PART_OF_THE_DATA,
}
"""What a family looks like to a model, and a first guess that one tool is weak to all of that."""
SAME_MOVE, FOUND_ELSEWHERE = 0.3, 0.1
"""Factors: for each earlier try of a move, and for what a failure that was found may explain."""
MOSTLY = 0.5
SPARED = 0.1
"""What each try elsewhere adds to the worth of a tool with none, which would rule out a pass."""
PER_RUN = 0.5
"""What a run costs besides its turns, in model calls, since it takes time and budget."""


class _Placed(NamedTuple):
    move: Move
    place: int
    """Which of the run's calls it faults."""
    turns_before: int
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
    def look(self) -> tuple[str, float]:
        return _LOOKS.get(self.family, (self.family, 0))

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


class _Habit:
    """A figure of the agent's reaction to a fault, estimated from its reactions to similar ones.

    The estimate from all faults counts as one reaction of a family's, and that as one of a tool's.
    So a family that has not been tried is expected to cost what the others did.
    """

    def __init__(self) -> None:
        self._sums, self._counts = Counter[Hashable](), Counter[Hashable]()

    def note(self, arm: Arm, move: Move, figure: int) -> None:
        for group in self._groups(arm, move):
            self._sums[group] += figure
            self._counts[group] += 1

    def expected(self, arm: Arm, move: Move, guess: float) -> float:
        for group in self._groups(arm, move):
            guess = (self._sums[group] + guess) / (self._counts[group] + 1)
        return guess

    def _groups(self, arm: Arm, move: Move) -> Sequence[Hashable]:
        """Return the groups of faults that a move is in, the widest first."""
        return move.lasts, (move.lasts, arm.family), (move.lasts, arm.site.name, arm.look)


class Sampler:
    def __init__(self, plan: ExplorationPlan, base: Observation) -> None:
        self._plan, self._random, self._base = plan, Random(plan.seed), base
        self._precedents = {(one.tool, one.fault_type): one for one in plan.precedents or ()}
        self._models = {site.name for site in base.sites if site.kind in MODEL_KINDS}
        self._has_a_server = bool(plan.catalog.tools)
        """Only a server lists the output schemas that a probe may have to hide."""
        self._arms: list[Arm] = []
        self._known: set[str] = set()
        self._kin_tries, self._look_tries = Counter[Hashable](), Counter[Hashable]()
        self._site_tries = Counter[str]()
        self._replays = all(
            t.replays_turns for t in plan.scenario.targets if t.name in self._models
        )
        self._broken: set[Hashable] = set()
        self._strikes = _Habit()
        """How many calls a fault strikes in one run."""
        self._went_on = _Habit()
        """Whether the agent then goes on with its task."""
        self._add_arms(base, base.sites, ())

    def choose(self) -> Sample | None:
        """Return the run that is worth most for its cost, or None once every arm is spent."""
        if not (open_tries := list(self._open_tries())):
            return None
        chosen = max(([one] for one in open_tries), key=self._worth_per_call)
        while len(chosen) < MAX_MOVES_PER_RUN:
            fitting = (one for one in open_tries if all(_can_share(one, c) for c in chosen))
            wider = (sorted([*chosen, one], key=lambda t: t.placed.place) for one in fitting)
            # A later fault could hide a slip, so it only follows one that the agent gets past.
            wider = (run for run in wider if all(self._goes_on(t) > MOSTLY for t in run[:-1]))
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
            self._broken.update((arm.kin, (arm.site.name, arm.look)))
            return
        if not seen.model_calls.live and arm.site.kind == FUNCTION_KIND:
            self._count(arm, -1)  # The model was not asked, so this shows nothing new.
        struck = [n for n, call in enumerate(seen.calls) if index in call.struck_by]
        if not struck:
            return
        if len(struck) == 1 and placed.move.lasts:  # It was not met again, so once is the same.
            arm.uses.update(one.move for one in arm.moves if _is_twin(one.move, placed.move))
        since = seen.calls[struck[0] :]
        self._strikes.note(arm, placed.move, len(struck))
        earlier = {call.site for call in self._base.calls[: placed.place + 1]}
        ahead = {call.site for call in self._base.calls} - earlier - self._models
        if ahead and not arm.runs_alone:
            self._went_on.note(arm, placed.move, any(call.site in ahead for call in since))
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
        all_turns = sum(call.site in self._models for call in seen.calls)
        for place, call, position, share in calls_to_fault(seen.calls):
            turns = sum(later.site in self._models for later in seen.calls[place + 1 :])
            for move in moves_on(new[call.site], position, self._plan) if call.site in new else ():
                weight = move.guess * share * by_precedent(move, self._precedents)
                weight *= self._random.uniform(0.9, 1.1)
                moves[call.site, move.family].append(
                    _Placed(move, place, all_turns - turns, turns, weight)
                )
        self._arms += [
            Arm(new[name], family, own, leading) for (name, family), own in moves.items()
        ]

    def _count(self, arm: Arm, tries: int) -> None:
        arm.tries += tries
        self._site_tries[arm.site.name] += tries
        self._kin_tries[arm.kin] += tries
        self._look_tries[arm.site.name, arm.look] += tries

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
        worth, look = 0.0, (arm.site.name, arm.look)
        if arm.site.kind not in MODEL_KINDS:
            unfound = MISSED**arm.tries + ON_EVERY_TOOL * MISSED ** self._kin_tries[arm.kin]
            worth += max(one.weight for one in arm.moves) * unfound
            share = 1 if placed.move.lasts else ONCE_ONLY
            worth += arm.look[1] * share * MISSED ** self._look_tries[look]
        if arm.site.kind != FUNCTION_KIND and not arm.uses[placed.move]:
            worth += IN_THE_CODE * placed.weight * MISSED ** self._kin_tries[arm.kin]
        if not (self._site_tries[arm.site.name] or arm.leading):
            worth += SPARED * self._site_tries.total()
        return worth * (FOUND_ELSEWHERE if self._broken & {arm.kin, look} else 1)

    def _goes_on(self, one: _Try) -> float:
        """Return how often the agent goes on with its task after such a fault."""
        move = one.placed.move
        return self._went_on.expected(one.arm, move, 0.4 if move.lasts else 0.9)

    def _worth_per_call(self, tries: Sequence[_Try]) -> float:
        worth, cost, reach = 0.0, PER_RUN + len(tries[0].arm.leading), 1.0
        cost += 0 if self._replays else tries[0].placed.turns_before
        turns_left = [*(one.placed.turns_after for one in tries[1:]), 0]
        for one, left in zip(tries, turns_left, strict=True):
            move, goes_on = one.placed.move, self._goes_on(one)
            # Until it is known, a fault that lasts is met twice, and mostly ends the run.
            strikes = self._strikes.expected(one.arm, move, 1 + move.lasts)
            worth += reach * one.worth
            cost += reach * (strikes + goes_on * (one.placed.turns_after - left))
            reach *= goes_on
        return worth / cost


def _can_share(one: _Try, other: _Try) -> bool:
    """Whether two tries fit in one run, and test different things."""
    if one.arm.runs_alone or other.arm.runs_alone:
        return False
    return one.arm.site is not other.arm.site and one.arm.family != other.arm.family


def _is_twin(one: Move, other: Move) -> bool:
    """Whether two moves differ only in how long they last."""
    same = [(move.variant, move.path, move.earlier_calls) for move in (one, other)]
    return same[0] == same[1] and one.lasts != other.lasts


def _until_another_fault(calls: Sequence[ObservedCall], injection: int) -> Iterator[ObservedCall]:
    return takewhile(lambda call: not call.struck_by or injection in call.struck_by, calls)
