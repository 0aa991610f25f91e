"""The search loop: a base run, then wave after wave of the runs that the search asks for."""

import math
import time
from collections.abc import Callable, Sequence

from chaosstudio.engine.executor import Executor, ExperimentAborted
from chaosstudio.engine.search.checkpoint import MAX_ENTRIES, Checkpoint, Progress
from chaosstudio.engine.search.probes import Observation
from chaosstudio.engine.search.proposals import ask_for_proposals
from chaosstudio.engine.search.report import Exploration, Findings, SearchState, findings_of
from chaosstudio.engine.search.runner import ProbeRunner
from chaosstudio.engine.search.search import LogEntry, Proposals, Search
from chaosstudio.engine.store import ResultStore
from chaosstudio.engine.target_judge import TargetJudge
from chaosstudio.judge.chained import OpenModel
from chaosstudio.judge.record import RunRecord

SAVE_EVERY_S, RUNS_PER_SECOND_OF_PAUSE = 2, 200
"""Summing up takes longer as a search grows, so it is done less often."""


class AgentChanged(ExperimentAborted):
    """A search is not resumed, since its earlier runs were of another version of the agent."""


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
        on_base_run: Callable[[RunRecord], None] = lambda record: None,
    ) -> None:
        self._checkpoint, self._executor, self._store = checkpoint, executor, store
        self._open_model, self._judge, self._on_progress = open_model, judge, on_progress
        self._on_base_run, self._saved_entries = on_base_run, len(checkpoint.log)
        self._search: Search | None = None
        self.latest = checkpoint.exploration
        """As it was last saved."""
        self.aborted: ExperimentAborted | None = None

    @property
    def has_reached_a_cap(self) -> bool:
        return self._executor.meter.why_stopped is not None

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
        _check_same_prompt(runner.base, self._checkpoint.log)
        self._on_base_run(runner.base_record)
        self._search = search = Search(plan, self._checkpoint.log or [LogEntry(seen=runner.base)])
        for _ in search.waves(runner.run, self._propose if self._open_model else None):
            if (now := time.monotonic()) > deadline:
                break
            if now > next_save:
                self._save(SearchState.RUNNING)
                next_save = now + max(SAVE_EVERY_S, len(search.log) / RUNS_PER_SECOND_OF_PAUSE)
            if self.latest.state is not SearchState.RUNNING:
                return SearchState.STOPPED
        # The default cap is a budget, and a search that has spent its budget is finished.
        if (meter := self._executor.meter).why_stopped and not meter.is_default:
            raise ExperimentAborted(meter.why_stopped)
        return SearchState.FINISHED

    def _propose(self, search: Search) -> Proposals:
        assert self._open_model is not None
        with self._open_model() as model:
            return ask_for_proposals(model, search)

    def _save(self, state: SearchState) -> None:
        search = self._search
        log = search.log if search else self._checkpoint.log
        findings = findings_of(search) if search else Findings.model_validate(vars(self.latest))
        findings = self._with_spending(findings)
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

    def _with_spending(self, findings: Findings) -> Findings:
        """Add what was spent, before the search was resumed and since."""
        before, meter = self._checkpoint.exploration, self._executor.meter
        is_priced = before.cost is not None or not before.model_calls.live
        cost = round(meter.cost + (before.cost or 0), 8) if meter.cost and is_priced else None
        notes = findings.notes
        if meter.why_stopped and meter.is_default and self._search:
            notes += (f"It ended at the default cap of {meter.max_calls} live model calls.",)
        spent = {"model_calls": before.model_calls + meter.calls, "cost": cost, "notes": notes}
        return findings.model_copy(update=spent)


def _check_same_prompt(base: Observation, log: Sequence[LogEntry]) -> None:
    """Raise AgentChanged if the base run starts otherwise than those in the log did."""
    earlier = [entry.seen for entry in log if entry.seen]
    # Only a replayed turn shows that the prompt is the same from run to run.
    is_steady = any(seen.model_calls.replayed for seen in earlier)
    if is_steady and earlier[0].prompt_digest != base.prompt_digest:
        raise AgentChanged(
            "The agent's model, prompt or tools have changed since. Start a new search."
        )
