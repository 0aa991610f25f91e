"""The search loop: a base run, then wave after wave of the runs that the search asks for."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from chaosstudio.domain.recording import Recording
from chaosstudio.engine.assessment import Assessment
from chaosstudio.engine.executor import Execution, Executor, ExperimentAborted, RunSpec
from chaosstudio.engine.experiments.base_run import check_base_run
from chaosstudio.engine.search.checkpoint import MAX_ENTRIES, Checkpoint, Progress
from chaosstudio.engine.search.observing import judged, observe
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import Observation, Probe
from chaosstudio.engine.search.proposals import ask_for_proposals
from chaosstudio.engine.search.report import Exploration, Findings, SearchState, findings_of
from chaosstudio.engine.search.search import LogEntry, Proposals, Search
from chaosstudio.engine.store import ResultStore
from chaosstudio.engine.target_judge import TargetJudge
from chaosstudio.judge.chained import OpenModel
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols.replay import replays_of

SAVE_EVERY_S, RUNS_PER_SECOND_OF_PAUSE = 2, 200
"""Summing up takes longer as a search grows, so it is done less often."""


class ProbeRunner:
    """Runs and judges a search's probes. Their records are not stored."""

    def __init__(
        self,
        plan: ExplorationPlan,
        executor: Executor,
        open_model: OpenModel | None = None,
        judge: TargetJudge | None = None,
    ) -> None:
        """Make the base run. Raises ExperimentAborted if it fails.

        `judge`, or else `open_model`, settles the episodes that the built-in judge leaves open.
        """
        self._plan, self._executor, self._open_model = plan, executor, open_model
        self._recordings: dict[str, Recording] = {}
        [execution] = executor.map(self._execute, [Probe()])
        self._base = base = execution.load_record()
        assessment = self._assess(base)
        summary = assessment.summary
        check_base_run(execution.agent, base, summary, summary.reason, executor.agent)
        if judge:
            self._open_model = judge.opener(base.events)
        self._recordings = replays_of(plan.scenario, base.events, base.catalog)
        self.base = observe(Probe(), base, assessment)

    def run(self, probes: Sequence[Probe]) -> list[Observation]:
        """Run a wave. A repeat runs alone, in case overlapping runs caused the failure."""
        together = iter(self._executor.map(self._execute, [p for p in probes if not p.repeat]))
        observations = []
        for probe in probes:
            [done] = (
                self._executor.map(self._execute, [probe]) if probe.repeat else [next(together)]
            )
            record = replace(done.load_record(), base=self._base)
            observations.append(observe(probe, record, self._assess(record)))
        return observations

    def _execute(self, probe: Probe) -> Execution:
        return self._executor.execute(RunSpec(self._plan.run_seed, probe.profile, self._recordings))

    def _assess(self, record: RunRecord) -> Assessment:
        return judged(record, self._plan.verifiers, self._open_model)


class SearchLoop:
    """Runs a search on from its checkpoint. `open_model` gives a model that proposes runs."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        executor: Executor,
        store: ResultStore,
        *,
        open_model: OpenModel | None = None,
        judge: TargetJudge | None = None,
        on_progress: Callable[[Exploration], None] = lambda saved: None,
    ) -> None:
        self._checkpoint, self._executor, self._store = checkpoint, executor, store
        self._open_model, self._judge, self._on_progress = open_model, judge, on_progress
        self._saved_entries = len(checkpoint.log)
        self._search: Search | None = None
        self.latest = checkpoint.exploration
        """As it was last saved."""
        self.aborted: ExperimentAborted | None = None

    def run(self, seconds: float = math.inf) -> None:
        """Search until the budget or the time is spent. However it ends, its progress is saved."""
        state = SearchState.STOPPED
        try:
            state = self._search_until(time.monotonic() + seconds)
        except ExperimentAborted as aborted:
            self.aborted = aborted
        finally:
            self._save(state)

    def _search_until(self, deadline: float) -> SearchState:
        # A resumed search makes a new base run too, since the replies to replay are not stored.
        plan, next_save = self._checkpoint.plan, 0.0
        runner = ProbeRunner(plan, self._executor, self._open_model, self._judge)
        self._search = search = Search(plan, self._checkpoint.log or [LogEntry(seen=runner.base)])
        for _ in search.waves(runner.run, self._propose if self._open_model else None):
            if (now := time.monotonic()) > deadline:
                break
            if now > next_save:
                self._save(SearchState.RUNNING)
                next_save = now + max(SAVE_EVERY_S, len(search.log) / RUNS_PER_SECOND_OF_PAUSE)
            if self.latest.state is not SearchState.RUNNING:
                return SearchState.STOPPED
        return SearchState.FINISHED

    def _propose(self, search: Search) -> Proposals:
        assert self._open_model is not None
        with self._open_model() as model:
            return ask_for_proposals(model, search)

    def _save(self, state: SearchState) -> None:
        search = self._search
        log = search.log if search else self._checkpoint.log
        findings = findings_of(search) if search else Findings.model_validate(vars(self.latest))
        is_last = False
        while not is_last:
            entries = tuple(log[self._saved_entries : self._saved_entries + MAX_ENTRIES])
            is_last = self._saved_entries + len(entries) == len(log)
            progress = Progress(
                first=self._saved_entries,
                entries=entries,
                findings=findings,
                state=state if is_last else SearchState.RUNNING,
                problem=str(self.aborted or ""),
            )
            self.latest = self._store.save_search(self.latest.id, progress)
            self._saved_entries += len(entries)
        if self.latest.state is SearchState.RUNNING:
            self._on_progress(self.latest)
