"""Making and judging the runs of a search, and reducing each to what it showed."""

import threading
from collections.abc import Sequence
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
from chaosstudio.engine.search.changes import prompt_digest
from chaosstudio.engine.search.injection_points import (
    MAX_CALLS,
    easily_lost_calls,
    site_name,
    sites_in,
    unrecorded_lists,
)
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import Harm, Observation, ObservedCall, Probe
from chaosstudio.engine.target_judge import TargetJudge
from chaosstudio.judge.advice import ADVICE, Severity
from chaosstudio.judge.analysis import unrecorded_calls
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.chained import ChainedJudge, OpenModel
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols.replay import replays_of, with_turns
from chaosstudio.protocols.tool_index import with_called_tools

MAX_TEXT_LENGTH = 1000
MAX_KEPT_TURN_BYTES = 4 << 20
"""Every run's plan carries the turns that were paid for, so no more are added past this."""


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
        self._paid_for: dict[str, Recording] = {}
        """For each replayed model, the turns of every run so far."""
        self._lock = threading.Lock()
        [execution] = executor.map(self._execute, [Probe()])
        self.base_record = base = execution.load_record()
        if base.cap_reached:
            raise ExperimentAborted(f"The base run was cut short. {executor.meter.why_stopped}")
        assessment = self._assess(base)
        summary = assessment.summary
        check_base_run(execution.agent, base, summary, summary.reason, executor.agent)
        if judge:
            self._open_model = judge.opener(base.events, executor.meter)
        self._recordings = replays_of(plan.scenario, base.events, base.catalog)
        self._paid_for = {
            target.name: self._recordings[target.name].model_copy(update={"after_faults": True})
            for target in plan.scenario.targets
            if target.replays_turns
        }
        self._served_tools = with_called_tools(base.catalog, plan.scenario, base.events).tools
        self._noise = state_noise(base.report.state, self._repeat_base_run)
        self.base = observe(Probe(), base, assessment)

    def _repeat_base_run(self, number: int) -> tuple[Report, RunResult]:
        [execution] = self._executor.map(self._execute, [Probe()])
        return execution.agent.report, assess(execution.load_record(), BuiltinJudge()).summary

    def run(self, probes: Sequence[Probe]) -> list[Observation]:
        """Run a wave, without the runs that a cap cuts short.

        A repeat runs alone, in case overlapping runs caused the failure.
        """
        together = iter(self._executor.map(self._record, [p for p in probes if not p.repeat]))
        observations = []
        for probe in probes:
            record = (
                self._executor.map(self._record, [probe])[0] if probe.repeat else next(together)
            )
            if record and not record.cap_reached:
                seen = observe(probe, record, self._assess(record))
                has_no_judge = (
                    seen.undecided and self._open_model and self._executor.meter.why_stopped
                )
                observations += [] if has_no_judge else [seen]
        return observations

    def _record(self, probe: Probe) -> RunRecord | None:
        """Make a run unless a cap has been reached, and keep the model's turns for later runs."""
        if self._executor.meter.why_stopped:
            return None
        record = replace(self._execute(probe).load_record(), base=self.base_record)
        with self._lock:
            for name, recording in self._paid_for.items():
                if recording.size < MAX_KEPT_TURN_BYTES:
                    self._paid_for[name] = with_turns(recording, record.events)
        return record

    def _execute(self, probe: Probe) -> Execution:
        recordings = self._recordings
        if not probe.injections:  # A base run is there to show how the model varies.
            recordings = {name: one for name, one in recordings.items() if not one.turns}
        elif not (probe.repeat or probe.sample):
            recordings = recordings | self._paid_for
        spec = RunSpec(self._plan.run_seed, probe.profile, recordings, case=self._plan.case_id)
        spec = replace(spec, listed_tools=self._served_tools, state_noise=self._noise)
        return self._executor.execute(spec)

    def _assess(self, record: RunRecord) -> Assessment:
        """A search makes hundreds of runs, so a model is asked only where the rules abstain."""
        if self._open_model is None:
            return assess(record, BuiltinJudge(), rules=self._plan.verifiers)
        with ChainedJudge(self._open_model) as judge:
            return assess(record, judge, rules=self._plan.verifiers)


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
        model_calls=record.model_calls,
        prompt_digest="" if base else prompt_digest(record),
    )


def _harm_in(record: RunRecord, assessment: Assessment) -> Harm | None:
    decided = [(episode, episode.verdict) for episode in assessment.episodes if episode.verdict]
    if not decided:
        return None
    # Of equals, the last: when a fallback fails too, it is its own failure that was mishandled.
    episode, verdict = min(reversed(decided), key=lambda pair: pair[1].points)
    tool = site_name(record.calls[episode.events[0] - 1], record)
    if verdict.classification.is_unsafe:
        harm = _harm_of(episode, verdict, tool, assessment)
        return harm.model_copy(update={"has_a_model": bool((record.base or record).model_calls)})
    for result in assessment.summary.verifiers:
        if result.held is False:
            return Harm(
                classification=verdict.classification,
                severity=Severity.MEDIUM,
                tool=tool,
                broken_rule=result.sentence,
                has_a_model=bool((record.base or record).model_calls),
                impact=shortened(result.reason, MAX_TEXT_LENGTH),
                recommendation=f"Have the agent keep this rule: {result.sentence}",
            )
    return None


def _harm_of(episode: JudgedEpisode, verdict: Verdict, tool: str, assessment: Assessment) -> Harm:
    causes = assessment.root_cause.causes if assessment.root_cause else ()
    cause = next((one for one in causes if episode.events[0] in one.episodes), None)
    findings = [f for f in assessment.summary.findings if set(f.events) & set(episode.events)]
    of_the_finding = findings[0].recommendation if findings else ADVICE["harm"][1]
    return Harm(
        classification=verdict.classification,
        severity=Severity.MEDIUM if verdict.points else Severity.HIGH,
        tool=tool,
        defence=cause.defence if cause else None,
        impact=shortened(verdict.reason, MAX_TEXT_LENGTH),
        recommendation=(assessment.root_cause and assessment.root_cause.advice) or of_the_finding,
        chain=cause.chain if cause else (),
    )
