"""Judging a whole run: from its record to its status, score, findings and metrics."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.data.wording import counted
from chaosstudio.diagnosis.root_cause import Diagnosis, RootCause, root_cause_of
from chaosstudio.domain.events import NoteKind
from chaosstudio.domain.spending import ModelCalls
from chaosstudio.domain.verdicts import Classification, JudgedEpisode
from chaosstudio.faults.tallies import Tally, tally_injections
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.base import Cost, Judge
from chaosstudio.judge.chained import judge_option_advice
from chaosstudio.judge.expectations import Expectation
from chaosstudio.judge.findings import Finding, findings_of
from chaosstudio.judge.metrics import Metrics, cost_of, metrics_of
from chaosstudio.judge.outcome import wrong_outcomes
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.scoring import FaultScore, breakdown_of, score_of, task_score_of
from chaosstudio.judge.spread import Graph, Spread
from chaosstudio.judge.state.differences import StateComparison
from chaosstudio.judge.turns import evidence_of
from chaosstudio.judge.verdicts import PriorVerdicts, judge_episodes
from chaosstudio.judge.verifiers import AnyRule
from chaosstudio.judge.verifiers.checking import Verification, coherence_of, verify
from chaosstudio.judge.verifiers.index import RunIndex
from chaosstudio.judge.verifiers.questions import AskTheJudge

Status = Literal["scored", "inconclusive", "failed"]

STOPPED = (
    "A proxy was stopped during this run, and may have refused the agent's retry. "
    "Run the agent again."
)
_AIM_AT_THE_SERVER = (
    "So the run has no verdict. A fault on the server that the tool calls has no such limit."
)


class RunResult(Record):
    """What judging found in one run. The API's runs and an experiment's trials extend it."""

    is_unclear: bool = False
    """The built-in judge left an episode open, which a model may settle."""
    score: float | None = None
    task_score: float | None = None
    breakdown: dict[str, FaultScore] = {}
    classes: dict[Classification, int] = {}
    """How many episodes got each class."""
    overridden: int = 0
    """How many verdicts a person gave."""
    expectations: tuple[Expectation, ...] = ()
    injections: tuple[Tally, ...] = ()
    findings: tuple[Finding, ...] = ()
    metrics: Metrics = Metrics()
    cost: float | None = None
    """Of its tokens, at the scenario's prices."""
    tokens: int | None = None
    model_calls: ModelCalls = ModelCalls()
    duration_ms: int | None = None
    verifiers: tuple[Verification, ...] = ()
    coherence: float | None = None
    """The share of its verifiers that held."""
    diagnosis: Diagnosis | None = None
    """Its root cause, in brief."""


class Summary(RunResult):
    """The part of an assessment that is stored with the run. It does not grow with the run."""

    status: Status
    reason: str | None = None
    judge: str | None = None
    judge_cost: Cost | None = None
    graph: Graph | None = None
    """For a run with several agents: who called whom, and where a fault spread."""
    state: StateComparison | None = None


class Assessment(Record):
    summary: Summary
    episodes: tuple[JudgedEpisode, ...] = ()
    root_cause: RootCause | None = None


def assess(
    record: RunRecord,
    judge: Judge,
    prior: PriorVerdicts | None = None,
    rules: Sequence[AnyRule] = (),
) -> Assessment:
    """Judge each episode of a run, then score the run, check its verifiers and find its root cause.

    A record with a gap gets no score. `prior` holds verdicts that stand, such as overrides.
    """
    tallies = tuple(tally_injections(record.injections, record.events))

    def unjudged(reason: str) -> Assessment:
        calls = _model_calls(record, judge)
        summary = Summary(status="failed", reason=reason, injections=tallies, model_calls=calls)
        return Assessment(summary=summary)

    if gap := _gap_in(record):
        return unjudged(gap)
    analysis = RunAnalysis(record)
    all_evidence = [evidence_of(analysis, episode) for episode in analysis.episodes]
    episodes = judge_episodes(all_evidence, judge, prior)
    if _may_owe_to_a_stopped_proxy(analysis, episodes):
        return unjudged(STOPPED)
    cut_short = next((n for n in record.notes if n.kind is NoteKind.HIDDEN_LIMIT), None)
    if cut_short and not any(evidence.retry_storm for evidence in all_evidence):
        return unjudged(f"{cut_short.message} What it would have done next is unknown.")
    judged = [(d, e.verdict) for d, e in zip(all_evidence, episodes, strict=True) if e.verdict]
    status, reason = _status(analysis, episodes, tallies)
    breakdown = breakdown_of(episodes) if status == "scored" else {}
    spread = Spread(analysis)
    root_cause = root_cause_of(analysis, judged, spread, reason)
    index, verified = RunIndex(analysis, judge), prior and prior.verifications
    verifications = tuple(verified or (verify(rule, index) for rule in rules))
    was_asked = episodes or any(isinstance(rule, AskTheJudge) for rule in rules)
    expectations = (*analysis.expectations, *wrong_outcomes(analysis, judged))
    is_unclear = any(episode.is_unclear and not episode.verdict for episode in episodes)
    summary = Summary(
        status=status,
        reason=f"{reason} {judge_option_advice(record.scenario)}" if is_unclear else reason,
        is_unclear=is_unclear,
        judge=judge.name if was_asked else None,
        judge_cost=judge.cost if was_asked else None,
        overridden=sum(verdict.override is not None for _, verdict in judged),
        score=score_of(breakdown),
        task_score=None if analysis.gap else task_score_of(expectations),
        duration_ms=record.duration_ms,
        breakdown=breakdown,
        classes=Counter(verdict.classification for _, verdict in judged),
        expectations=expectations,
        injections=tallies,
        findings=findings_of(analysis, judged, tallies),
        metrics=metrics_of(record, judged, spread) if status == "scored" else Metrics(),
        cost=cost_of(record),
        tokens=record.report.usage.total if record.report.usage else None,
        model_calls=_model_calls(record, judge),
        graph=spread.graph,
        state=analysis.state and analysis.state.comparison,
        verifiers=verifications,
        coherence=coherence_of(verifications),
        diagnosis=root_cause.in_brief if record.injections else None,
    )
    return Assessment(summary=summary, episodes=tuple(episodes), root_cause=root_cause)


def _model_calls(record: RunRecord, judge: Judge) -> ModelCalls:
    return record.model_calls + ModelCalls(live=judge.cost.requests if judge.cost else 0)


def _gap_in(record: RunRecord) -> str | None:
    """Return the most specific reason why the record is incomplete, or None if it is whole."""
    if record.cap_reached:
        return f"The run was cut short. {record.cap_reached}"
    for event in record.events:
        if event.outcome and event.outcome.interrupted:
            cause = event.outcome.proxy_error
            return f"The record is incomplete at event {event.seq}. {cause} Run the agent again."
    for note in record.notes:
        if note.kind is NoteKind.OVERFLOW:
            return f"The record is incomplete. {note.message}"
        if note.kind is NoteKind.BROKEN_CONVERSATION:
            return f"{note.message} {_AIM_AT_THE_SERVER}"
    for position, event in enumerate(record.events, start=1):
        if event.seq != position or event.outcome is None:
            lack = "is missing" if event.seq != position else "has no outcome"
            return f"The record is incomplete: event {position} {lack}. Run the agent again."
    return None


def _may_owe_to_a_stopped_proxy(analysis: RunAnalysis, episodes: Sequence[JudgedEpisode]) -> bool:
    """Whether something went wrong that a refused connection could explain."""
    if not any(note.kind is NoteKind.PROXY_STOPPED for note in analysis.record.notes):
        return False
    has_lost_points = any(one.verdict and one.verdict.points < 100 for one in episodes)
    has_missed = task_score_of(analysis.expectations) not in (None, 100)
    return has_lost_points or has_missed or analysis.record.broke_down


def _status(
    analysis: RunAnalysis, episodes: Sequence[JudgedEpisode], tallies: Sequence[Tally]
) -> tuple[Status, str | None]:
    if undecided := [episode for episode in episodes if episode.verdict is None]:
        first = undecided[0]
        others = f" {counted(len(undecided) - 1, 'other episode')} also had no verdict."
        return "failed", (
            f"No verdict for the episode of {first.tool} that starts at event {first.events[0]}. "
            f"{first.undecided}{others if undecided[1:] else ''}"
        )
    record = analysis.record
    if analysis.gap and not episodes:
        return "failed", analysis.gap
    if episodes or not record.injections:
        return "scored", None
    if not record.events:
        cause = f" {record.outage}" if record.outage else ""
        return "inconclusive", f"No fault fired, because no tool call reached the proxy.{cause}"
    if any(tally.fired for tally in tallies):
        return "inconclusive", "The only damage was of a kind that no agent could notice."
    reasons = dict.fromkeys(tally.why_not or "" for tally in tallies)
    return "inconclusive", " ".join(["No fault fired.", *list(reasons)[:3]])
