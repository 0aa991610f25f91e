"""Choosing each wave of runs, and learning from it.

A search that is given its log back replays its choices with no run, and goes on from there.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from chaosstudio.data.base_models import Record
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import Observation, Probe
from chaosstudio.engine.search.sampling import Sample, Sampler
from chaosstudio.engine.search.shrinking import Shrinker, Steps
from chaosstudio.engine.search.tree import Choice, SearchTree

KEPT_FOR_SHRINKING = 8
"""The last runs of the budget look for nothing new, so that a late find can still be reduced."""
FIRST_PROPOSAL, PROPOSE_EVERY, MAX_PROPOSAL_ROUNDS = 12, 40, 10
"""The run after which a model is first asked, the runs between askings, and how often in all."""


class Proposals(Record):
    """What a model proposed when it was asked."""

    probes: tuple[Probe, ...] = ()
    problem: str | None = None


class LogEntry(Record):
    """One line of a search's log."""

    seen: Observation | None = None
    advice: Proposals | None = None


RunProbes = Callable[[Sequence[Probe]], Sequence[Observation]]
Propose = Callable[["Search"], Proposals]
_Planned = tuple[Probe, Choice | Sample | None]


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
        self.shrinkers: list[Shrinker] = []
        self.is_exhausted = False
        self._known = {seen.probe.key: seen for seen in self.observations}
        self._proposals = [entry.advice for entry in log if entry.advice]
        self.has_a_model = any(site.kind in MODEL_KINDS for site in self.base.sites)
        self._chooser = (Sampler if self.has_a_model else SearchTree)(plan, self.base)
        self._learnt = {self.base.probe.key}
        self._shrinking: list[_Shrinking] = []
        self._proposed: deque[Probe] = deque()
        self._proposal_rounds = 0

    def waves(self, run_probes: RunProbes, propose: Propose | None = None) -> Iterator[None]:
        """Run until the budget is spent. Yields after each wave, so that it can be saved."""
        while wave := self._next_wave(propose):
            new = [probe for probe, _ in wave if probe.key not in self._known]
            new = new[: max(self.plan.budget - len(self.observations), 0)]
            for seen in run_probes(new) if new else ():
                self._known[seen.probe.key] = seen
                self.observations.append(seen)
                self.log.append(LogEntry(seen=seen))
            if not self._learn_from(wave):
                return
            if new:
                yield

    def _next_wave(self, propose: Propose | None) -> list[_Planned]:
        wave: dict[bytes, _Planned] = {}
        self.is_exhausted = False
        for one in self._shrinking[: self.plan.wave]:
            wave[one.needs.key] = one.needs, None
        kept = min(self.plan.budget // 5 or 1, KEPT_FOR_SHRINKING)
        room = min(self.plan.wave, self.plan.budget - len(self._learnt) - kept) - len(wave)
        if wave and self.has_a_model:  # A cap may come first, so nothing delays a confirmation.
            room = 0
        if room > 0:
            self._take_proposals(propose)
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
        while choice := self._chooser.choose():
            yield choice.probe, choice
        self.is_exhausted = not self._shrinking

    def _take_proposals(self, propose: Propose | None) -> None:
        turn = self._proposal_rounds
        if turn == MAX_PROPOSAL_ROUNDS or len(self._learnt) < FIRST_PROPOSAL + turn * PROPOSE_EVERY:
            return
        if turn == len(self._proposals):
            if propose is None or len(self._learnt) < len(self.observations):
                return
            self._proposals.append(advice := propose(self))
            self.log.append(LogEntry(advice=advice))
        self._proposed.extend(self._proposals[turn].probes)
        self._proposal_rounds += 1

    def _learn_from(self, wave: Sequence[_Planned]) -> bool:
        """Learn from a wave's runs. Returns False if the budget or a cap did not cover them all."""
        observed = [(self._known[p.key], choice) for p, choice in wave if p.key in self._known]
        self._learnt.update(seen.probe.key for seen, _ in observed)
        self._shrinking = [one for one in self._shrinking if self._advance(one)]
        for seen, choice in observed:
            is_new = self._start_shrinking(seen)
            if not seen.probe.repeat:
                self._chooser.learn(seen, choice, is_a_new_failure=is_new)
        return len(observed) == len(wave)

    def _advance(self, one: _Shrinking) -> bool:
        try:
            while one.needs.key in self._learnt:
                one.needs = one.steps.send(self._known[one.needs.key])
        except StopIteration:
            return False
        return True

    def _start_shrinking(self, seen: Observation) -> bool:
        """Shrink a failure unless a known one is as small. Returns whether its cause is new."""
        if (harm := seen.harm) is None or seen.probe.repeat:
            return False
        alike = [shrinker for shrinker in self.shrinkers if shrinker.explains(seen, harm)]
        if any(not c.is_flaky and len(c.seen.fired) <= len(seen.fired) for c in alike):
            return False
        self.shrinkers.append(shrinker := Shrinker(seen, harm, len(self._learnt)))
        steps = shrinker.steps()
        self._shrinking.append(_Shrinking(steps, next(steps)))
        return not alike
