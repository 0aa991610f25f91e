"""Seeing a search through: its base run, its waves, and saving it on the way."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol
from uuid import UUID

from chaosstudio.domain.recording import Recording, replays_of
from chaosstudio.engine.assessment import Assessment
from chaosstudio.engine.experiments.trials import fault_of_base_record
from chaosstudio.engine.local.environment import ExperimentAborted
from chaosstudio.engine.search.checkpoint import MOST_ENTRIES, Checkpoint, Progress, Resumption
from chaosstudio.engine.search.observing import judged, observe
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import Observation, Probe
from chaosstudio.engine.search.proposals import advice_from
from chaosstudio.engine.search.report import Exploration, Findings, SearchState, findings_of
from chaosstudio.engine.search.search import Advice, LogEntry, Search
from chaosstudio.engine.target_judge import TargetJudge
from chaosstudio.judge.chained import OpenModel
from chaosstudio.judge.record import RunRecord

SAVE_EVERY_S, RUNS_PER_SECOND_OF_PAUSE = 2, 200
"""Summing up takes longer as a search grows, so it is done less often."""


class Lab(Protocol):
    """Where the agent runs."""

    for_no_calls: str
    """The advice to give when the base run makes no call."""

    def play(self, probes: Sequence[Probe], recordings: dict[str, Recording]) -> list[RunRecord]:
        """Raises Halt."""


class Keeper(Protocol):
    """The studio that keeps a search. Raises StudioTrouble."""

    def start(self, plan: ExplorationPlan) -> Checkpoint: ...

    def read(self, exploration: UUID) -> Checkpoint: ...

    def resume(self, exploration: UUID, resumption: Resumption) -> None: ...

    def save(self, exploration: UUID, progress: Progress) -> Exploration: ...

    def pdf(self, exploration: UUID) -> bytes: ...


class Expedition:
    def __init__(
        self,
        book: Checkpoint,
        lab: Lab,
        save: Callable[[Progress], Exploration],
        open_model: OpenModel | None = None,
        judge: TargetJudge | None = None,
    ) -> None:
        """`open_model` proposes runs. It also settles open episodes, unless `judge` is given."""
        self._judge, self._open_judge = judge, open_model
        self._book, self._plan, self._lab = book, book.plan, lab
        self._save, self._open_model, self._saved = save, open_model, len(book.log)
        self._search: Search | None = None
        self.latest = book.exploration
        """As it was last saved."""
        self.halt: ExperimentAborted | None = None

    def run(self, seconds: float = math.inf) -> None:
        """However it ends, what it has seen is saved."""
        state, deadline = SearchState.STOPPED, time.monotonic() + seconds
        try:
            state = self._explore(deadline)
        except ExperimentAborted as halt:
            self.halt = halt
        finally:
            self._report(state)

    def _explore(self, deadline: float) -> SearchState:
        base = self._watch_a_clean_run()
        self._search = search = Search(self._plan, self._book.log or [LogEntry(seen=base)])
        due = 0.0
        for _ in search.waves(self._play, self._advise if self._open_model else None):
            if (now := time.monotonic()) > deadline:
                break
            if now > due:
                self._report(SearchState.RUNNING)
                due = now + max(SAVE_EVERY_S, len(search.log) / RUNS_PER_SECOND_OF_PAUSE)
            if self.latest.state is not SearchState.RUNNING:
                return SearchState.STOPPED
        return SearchState.FINISHED

    def _watch_a_clean_run(self) -> Observation:
        """Also on resuming: its record is what is replayed, and is stored nowhere."""
        [self._base] = self._lab.play([Probe()], {})
        assessment = self._judged(self._base)
        if problem := fault_of_base_record(self._base, assessment.summary, self._lab.for_no_calls):
            steps = self._base.steps[-1:] if self._base.broke_down else ()
            output = "".join(step.text or "" for step in steps) or self._base.report.answer
            raise ExperimentAborted(f"The base run failed: {problem}", output or "")
        if self._judge:
            self._open_judge = self._judge.opener(self._base.events)
        self._recordings = replays_of(self._plan.scenario, self._base.events, self._base.catalog)
        return observe(Probe(), self._base, assessment)

    def _play(self, probes: Sequence[Probe]) -> list[Observation]:
        records = (
            replace(one, base=self._base) for one in self._lab.play(probes, self._recordings)
        )
        return [
            observe(probe, record, self._judged(record))
            for probe, record in zip(probes, records, strict=True)
        ]

    def _judged(self, record: RunRecord) -> Assessment:
        return judged(record, self._plan.verifiers, self._open_judge)

    def _advise(self, search: Search) -> Advice:
        assert self._open_model is not None
        with self._open_model() as model:
            return advice_from(model, search)

    def _report(self, state: SearchState) -> None:
        search, so_far = self._search, vars(self.latest)
        log = search.log if search else self._book.log
        findings = findings_of(search) if search else Findings.model_validate(so_far)
        while True:
            entries = tuple(log[self._saved : self._saved + MOST_ENTRIES])
            is_last = self._saved + len(entries) == len(log)
            progress = Progress(
                first=self._saved,
                entries=entries,
                findings=findings,
                state=state if is_last else SearchState.RUNNING,
                problem=str(self.halt or ""),
            )
            self.latest, self._saved = self._save(progress), self._saved + len(entries)
            if is_last:
                return
