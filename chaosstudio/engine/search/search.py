"""The loop: propose, inject, measure, learn.

Its choices follow from the plan and the log alone, so a search that is given its log back comes
to the same place with no run, and goes on from there.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from chaosstudio.data.base_models import Record
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import Observation, Probe
from chaosstudio.engine.search.shrinking import Case, Steps
from chaosstudio.engine.search.tree import Choice, Tree

KEPT_FOR_SHRINKING = 8
"""The last runs of the budget look for nothing new, so that a late find can still be reduced."""
FIRST_ADVICE, ADVICE_EVERY, MOST_ADVICE = 12, 40, 10
"""The run after which a model is first asked, the runs between askings, and how often in all."""


class Advice(Record):
    """What a model proposed when it was asked."""

    probes: tuple[Probe, ...] = ()
    problem: str | None = None


class LogEntry(Record):
    """One line of a search's log."""

    seen: Observation | None = None
    advice: Advice | None = None


Play = Callable[[Sequence[Probe]], Sequence[Observation]]
Advise = Callable[["Search"], Advice]
_Planned = tuple[Probe, Choice | None]


@dataclass
class _Shrinking:
    steps: Steps
    needs: Probe


class Search:
    def __init__(self, plan: ExplorationPlan, log: Sequence[LogEntry]) -> None:
        """The log starts with the base run."""
        self.plan, self.log = plan, list(log)
        self.observations = [entry.seen for entry in log if entry.seen]
        self.base = self.observations[0]
        self.cases: list[Case] = []
        self.is_exhausted = False
        self._known = {seen.probe.key: seen for seen in self.observations}
        self._advice = [entry.advice for entry in log if entry.advice]
        self._tree, self._learnt = Tree(plan, self.base), {self.base.probe.key}
        self._shrinking: list[_Shrinking] = []
        self._proposed: deque[Probe] = deque()
        self._times_advised = 0

    def waves(self, play: Play, advise: Advise | None = None) -> Iterator[None]:
        """Yields after each wave that made runs, so that its caller can save it or stop."""
        while wave := self._next_wave(advise):
            new = [probe for probe, _ in wave if probe.key not in self._known]
            new = new[: max(self.plan.budget - len(self.observations), 0)]
            for seen in play(new) if new else ():
                self._known[seen.probe.key] = seen
                self.observations.append(seen)
                self.log.append(LogEntry(seen=seen))
            if not self._learn_from(wave):
                return
            if new:
                yield

    def _next_wave(self, advise: Advise | None) -> list[_Planned]:
        wave: dict[bytes, _Planned] = {}
        self.is_exhausted = False
        for one in self._shrinking[: self.plan.wave]:
            wave[one.needs.key] = one.needs, None
        kept = min(self.plan.budget // 5 or 1, KEPT_FOR_SHRINKING)
        room = min(self.plan.wave, self.plan.budget - len(self._learnt) - kept) - len(wave)
        if room > 0:
            self._take_advice(advise)
        for probe, choice in islice(self._unseen(wave), max(room, 0)):
            wave[probe.key] = probe, choice
        return list(wave.values())

    def _unseen(self, wave: dict[bytes, _Planned]) -> Iterator[_Planned]:
        for probe, choice in self._candidates():
            if probe.key not in self._learnt and probe.key not in wave:
                yield probe, choice

    def _candidates(self) -> Iterator[_Planned]:
        while self._proposed:
            yield self._proposed.popleft(), None
        while choice := self._tree.choose():
            yield choice.probe, choice
        self.is_exhausted = not self._shrinking

    def _take_advice(self, advise: Advise | None) -> None:
        turn = self._times_advised
        if turn == MOST_ADVICE or len(self._learnt) < FIRST_ADVICE + turn * ADVICE_EVERY:
            return
        if turn == len(self._advice):
            if advise is None or len(self._learnt) < len(self.observations):
                return
            self._advice.append(advice := advise(self))
            self.log.append(LogEntry(advice=advice))
        self._proposed.extend(self._advice[turn].probes)
        self._times_advised += 1

    def _learn_from(self, wave: Sequence[_Planned]) -> bool:
        """False if some of it could not be played."""
        played = [(self._known[p.key], choice) for p, choice in wave if p.key in self._known]
        self._learnt.update(seen.probe.key for seen, _ in played)
        self._shrinking = [one for one in self._shrinking if self._goes_on(one)]
        for seen, choice in played:
            is_new = self._opens_a_case(seen)
            if not seen.probe.repeat:
                self._tree.learn(seen, choice, is_a_new_failure=is_new)
        return len(played) == len(wave)

    def _goes_on(self, one: _Shrinking) -> bool:
        try:
            while one.needs.key in self._learnt:
                one.needs = one.steps.send(self._known[one.needs.key])
        except StopIteration:
            return False
        return True

    def _opens_a_case(self, seen: Observation) -> bool:
        """It does for a cause that is new, or that no case has shown with so few injections."""
        if (harm := seen.harm) is None or seen.probe.repeat:
            return False
        alike = [case for case in self.cases if case.explains(seen, harm)]
        if any(not c.is_flaky and len(c.seen.fired) <= len(seen.fired) for c in alike):
            return False
        self.cases.append(case := Case(seen, harm, len(self._learnt)))
        steps = case.steps()
        self._shrinking.append(_Shrinking(steps, next(steps)))
        return not alike
