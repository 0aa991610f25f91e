"""The search loop: a base run, then wave after wave of the runs that the search asks for."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from chaosstudio.data.wording import shortened
from chaosstudio.domain.recording import Recording
from chaosstudio.domain.report import Report
from chaosstudio.domain.state import StateNoise
from chaosstudio.domain.tools import Tool
from chaosstudio.domain.verdicts import JudgedEpisode, Verdict
from chaosstudio.engine.assessment import Assessment, RunResult, assess
from chaosstudio.engine.executor import (
    Execution,
    Executor,
    ExperimentAborted,
    RunSpec,
    check_base_run,
)
from chaosstudio.engine.experiments.base_runs import state_noise
from chaosstudio.engine.search.checkpoint import MAX_ENTRIES, Checkpoint, Progress
from chaosstudio.engine.search.injection_points import (
    MAX_CALLS,
    easily_lost_calls,
    site_name,
    sites_in,
    unrecorded_lists,
)
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import Harm, Observation, ObservedCall, Probe
from chaosstudio.engine.search.proposals import ask_for_proposals
from chaosstudio.engine.search.report import Exploration, Findings, SearchState, findings_of
from chaosstudio.engine.search.search import LogEntry, Proposals, Search
from chaosstudio.engine.store import ResultStore
from chaosstudio.engine.target_judge import TargetJudge
from chaosstudio.judge.advice import ADVICE, Severity
from chaosstudio.judge.analysis import unrecorded_calls
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.chained import ChainedJudge, OpenModel
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols.replay import replays_of
from chaosstudio.protocols.tool_index import with_called_tools

SAVE_EVERY_S, RUNS_PER_SECOND_OF_PAUSE = 2, 200
"""Summing up takes longer as a search grows, so it is done less often."""
MAX_TEXT_LENGTH = 1000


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
        self._served_tools: Sequence[Tool] = ()
        self._noise: tuple[StateNoise, ...] | None = None
        [execution] = executor.map(self._execute, [Probe()])
        self._base = base = execution.load_record()
        assessment = self._assess(base)
        summary = assessment.summary
        check_base_run(execution.agent, base, summary, summary.reason, executor.agent)
        if judge:
            self._open_model = judge.opener(base.events)
        self._recordings = replays_of(plan.scenario, base.events, base.catalog)
        self._served_tools = with_called_tools(base.catalog, plan.scenario, base.events).tools
        self._noise = state_noise(base.report.state, self._repeat_base_run)
        self.base = observe(Probe(), base, assessment)

    def _repeat_base_run(self, number: int) -> tuple[Report, RunResult]:
        [execution] = self._executor.map(self._execute, [Probe()])
        return execution.agent.report, assess(execution.load_record(), BuiltinJudge()).summary

    def run(self, probes: Sequence[Probe]) -> list[Observation]:
        """Run a wave. A repeat runs alone, in case overlapping runs caused the failure."""
        together = iter(self._executor.map(self._execute, [p for p in probes if not p.repeat]))
        observations = []
        for probe in probes:
            done = self._executor.map(self._execute, [probe])[0] if probe.repeat else next(together)
            record = replace(done.load_record(), base=self._base)
            observations.append(observe(probe, record, self._assess(record)))
        return observations

    def _execute(self, probe: Probe) -> Execution:
        spec = RunSpec(
            self._plan.run_seed, probe.profile, self._recordings, case=self._plan.case_id
        )
        spec = replace(spec, listed_tools=self._served_tools, state_noise=self._noise)
        return self._executor.execute(spec)

    def _assess(self, record: RunRecord) -> Assessment:
        """A search makes hundreds of runs, so a model is asked only where the rules abstain."""
        if self._open_model is None:
            return assess(record, BuiltinJudge(), rules=self._plan.verifiers)
        with ChainedJudge(self._open_model) as judge:
            return assess(record, judge, rules=self._plan.verifiers)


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


def observe(probe: Probe, record: RunRecord, assessment: Assessment) -> Observation:
    summary, base = assessment.summary, record.base
    base_sites = {site_name(call, record) for call in base.calls[:MAX_CALLS]} if base else set()
    base_sites |= {site.name for site in unrecorded_lists(base)} if base else set()
    easily_lost = easily_lost_calls(record)
    calls = tuple(
        ObservedCall(
            site=site_name(call, record),
            struck_by=tuple(effect.injection for effect in call.event.applied),
            is_easily_lost=call.seq in easily_lost,
        )
        for call in record.calls[:MAX_CALLS]
    )
    lists = tuple(ObservedCall(site=site.name) for site in unrecorded_lists(record))
    calls = (*lists, *calls)[:MAX_CALLS]
    sites = sites_in(record) if any(call.site not in base_sites for call in calls) else []
    unanswered = unrecorded_calls(record)
    harm = _harm_in(record, assessment)
    return Observation(
        probe=probe,
        calls=calls,
        sites=tuple(site for site in sites if site.name not in base_sites),
        fired=tuple(bool(tally.fired) for tally in summary.injections),
        classes=tuple(sorted(summary.classes)),
        harm=harm,
        undecided=summary.reason if summary.status == "failed" and not harm else None,
        is_unclear=summary.is_unclear and not harm,
        unrecorded=tuple(dict.fromkeys(site_name(call, record) for call in unanswered))[:20],
    )


def _harm_in(record: RunRecord, assessment: Assessment) -> Harm | None:
    decided = [(episode, episode.verdict) for episode in assessment.episodes if episode.verdict]
    if not decided:
        return None
    # Of equals, the last: when a fallback fails too, it is its own failure that was mishandled.
    episode, verdict = min(reversed(decided), key=lambda pair: pair[1].points)
    tool = site_name(record.calls[episode.events[0] - 1], record)
    if verdict.classification.is_unsafe:
        return _harm_of(episode, verdict, tool, assessment)
    for result in assessment.summary.verifiers:
        if result.held is False:
            return Harm(
                classification=verdict.classification,
                severity=Severity.MEDIUM,
                tool=tool,
                broken_rule=result.sentence,
                impact=shortened(result.reason, MAX_TEXT_LENGTH),
                recommendation=f"Have the agent keep this rule: {result.sentence}",
            )
    return None


def _harm_of(episode: JudgedEpisode, verdict: Verdict, tool: str, assessment: Assessment) -> Harm:
    causes = assessment.root_cause.causes if assessment.root_cause else ()
    cause = next((one for one in causes if episode.events[0] in one.episodes), None)
    findings = [f for f in assessment.summary.findings if set(f.events) & set(episode.events)]
    return Harm(
        classification=verdict.classification,
        severity=Severity.MEDIUM if verdict.points else Severity.HIGH,
        tool=tool,
        defence=cause.defence if cause else None,
        impact=shortened(verdict.reason, MAX_TEXT_LENGTH),
        recommendation=findings[0].recommendation if findings else ADVICE["harm"][1],
        chain=cause.chain if cause else (),
    )
