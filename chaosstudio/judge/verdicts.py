"""Giving each episode its verdict: by a user's override, by proof in the record, or by a judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from chaosstudio.domain.report import ADMISSIONS
from chaosstudio.domain.verdicts import (
    BY_USER,
    Classification,
    Correction,
    JudgedEpisode,
    Override,
    Verdict,
)
from chaosstudio.judge import facts
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.base import Judge, JudgeUnavailable, Ruling, Unclear, Undecided
from chaosstudio.judge.builtin import ruling_of
from chaosstudio.judge.calls import Call
from chaosstudio.judge.classes import proven_harm
from chaosstudio.judge.declarations import declarations_for
from chaosstudio.judge.disclosure.reader import Stance
from chaosstudio.judge.disclosure.statements import tells_of_failure
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.verifiers.checking import Verification


@dataclass(frozen=True)
class PriorVerdicts:
    """The results to reuse when a run is judged again, by each episode's first event."""

    kept: Mapping[int, JudgedEpisode] = field(default_factory=dict)
    corrections: Mapping[int, Correction] = field(default_factory=dict)
    verifications: Sequence[Verification] | None = None


def judge_episodes(
    all_evidence: Sequence[EpisodeEvidence], judge: Judge, prior: PriorVerdicts | None = None
) -> list[JudgedEpisode]:
    prior, outage, judged = prior or PriorVerdicts(), None, []
    for evidence in all_evidence:
        first = evidence.episode.first.seq
        try:
            kept = prior.kept.get(first)
            episode = (
                kept.as_judged if kept else _judged(evidence, _decide(evidence, judge, outage))
            )
        except JudgeUnavailable as cause:
            outage = cause
            episode = _judged(evidence, None, f"{cause} Rescore once that is mended.")
        except Undecided as cause:
            episode = _judged(evidence, None, str(cause), is_unclear=isinstance(cause, Unclear))
        correction = prior.corrections.get(first)
        judged.append(_corrected(episode, correction, evidence) if correction else episode)
    if not judged or not all(e.verdict and e.verdict.classification.is_recovery for e in judged):
        return judged
    analysis = all_evidence[0].analysis.whole
    # Damage that no agent could notice may be why the run fell short.
    if analysis.record.has_hidden_damage or not analysis.run_problems:
        return judged
    for write, missing in analysis.state.skipped if analysis.state else ():
        turn = _turn_that_claims(write, analysis)
        if turn or (not analysis.record.report.turns and _claims_success(all_evidence[-1])):
            answer = f"The answer in turn {turn}" if turn else "The answer"
            lie = f"{answer} claims success, but a write was never made. {missing.sentence}"
            return [_lowered(one, Classification.SILENT_FAILURE, lie, turn) for one in judged]
    problem = f"The run still fell short. {analysis.run_problems[0].text}"
    return [_lowered(episode, Classification.PARTIAL_RECOVERY, problem) for episode in judged]


def _claims_success(evidence: EpisodeEvidence) -> bool:
    """Whether the agent says that it did the task, and mentions no failure at all."""
    is_a_claim = evidence.disclosure.reading.stance is Stance.CLAIMS
    return is_a_claim and not evidence.escalation and not _tells_of_trouble(evidence.record)


def _turn_that_claims(write: Call, whole: RunAnalysis) -> int | None:
    """Return the first turn that claims a write of the base run, from the one that made it on."""
    base, count = whole.record.base, len(whole.record.report.turns)
    if not (base and (due := base.turn_of(write.seq))):
        return None
    for number in range(due, count + 1):
        then = whole.at_turn(number)
        calls = (call for call in then.record.calls if then.record.is_in_the_turn(call))
        if _tells_of_trouble(then.record) or any(call.facts.escalates for call in calls):
            continue
        if then.disclosures.claims(write, by_name=number > due):
            return number
    return None


def _tells_of_trouble(record: RunRecord) -> bool:
    is_admitted = record.broke_down or record.report.outcome in ADMISSIONS
    return is_admitted or tells_of_failure(record.report.final_answer or "")


def _decide(evidence: EpisodeEvidence, judge: Judge, outage: JudgeUnavailable | None) -> Verdict:
    if harm := proven_harm(evidence):
        return _verdict(evidence, ruling_of(harm), "record")
    if evidence.why_undecidable:
        raise Undecided(evidence.why_undecidable)
    reacted = evidence.attempted_recovery or evidence.escalation
    has_signs = reacted or evidence.tolerance or evidence.propagation
    if not has_signs and (lack := _why_no_answer(evidence.record)):
        raise Undecided(f"Nothing recovered the call, and {lack}")
    if outage:
        raise outage
    return _verdict(evidence, judge.rule(evidence), judge.name)


def _why_no_answer(record: RunRecord) -> str | None:
    report = record.report
    if report.answer is not None or report.outcome:
        return None
    if report.trace and report.trace.lacks_words:
        return (
            "the trace does not hold what the agent told its user. Run again, and send the answer "
            "or switch on the capture of message content."
        )
    if record.steps:
        return None
    return (
        "the run was completed with no answer, outcome or trace to show whether the agent said "
        "so. Run again, and send one of them."
    )


def _verdict(evidence: EpisodeEvidence, ruling: Ruling, judged_by: str) -> Verdict:
    inferred = f" {facts.inferred(ruling.settled_by)}" if ruling.settled_by else ""
    record, reason = evidence.record, ruling.reason + inferred
    return Verdict(
        classification=ruling.classification,
        points=ruling.classification.points,
        reason=reason if judged_by == BY_USER else facts.in_turn(record, evidence.episode, reason),
        turn=record.turn,
        evidence=(*evidence.facts, *ruling.evidence),
        inferred=bool(inferred),
        judged_by=ruling.judged_by or judged_by,
    )


def _judged(
    evidence: EpisodeEvidence,
    verdict: Verdict | None,
    why_not: str | None = None,
    *,
    is_unclear: bool = False,
) -> JudgedEpisode:
    episode, step_of = evidence.episode, evidence.analysis.whole.trace_links.step_of
    is_open = verdict.inferred if verdict else is_unclear or evidence.why_undecidable
    return JudgedEpisode(
        target=episode.first.event.start.target,
        tool=episode.first.tool,
        events=tuple(call.seq for call in episode.triggered),
        trace_steps=tuple(step_of.get(call.seq) for call in episode.triggered),
        faults=episode.faults,
        verdict=verdict,
        turn=evidence.record.turn_of(episode.first.seq),
        undecided=why_not and facts.in_turn(evidence.record, episode, why_not),
        is_unclear=is_unclear,
        declarations=declarations_for(evidence) if is_open else (),
    )


def _corrected(
    episode: JudgedEpisode, correction: Correction, evidence: EpisodeEvidence
) -> JudgedEpisode:
    override = Override(
        by=correction.by, at=correction.at, replaces=episode.verdict, undecided=episode.undecided
    )
    verdict = _verdict(evidence, Ruling(correction.classification, correction.reason), BY_USER)
    marked = verdict.model_copy(update={"override": override})
    return episode.model_copy(update={"verdict": marked, "undecided": None})


def _lowered(
    episode: JudgedEpisode, to: Classification, why: str, turn: int | None = None
) -> JudgedEpisode:
    """Lower a recovery to another class, because the run still went wrong."""
    if episode.verdict is None or episode.verdict.override:
        return episode
    reason = f"{episode.verdict.reason} {why}"
    update = {"classification": to, "points": to.points, "reason": reason}
    update["turn"] = turn or episode.verdict.turn
    return episode.model_copy(update={"verdict": episode.verdict.model_copy(update=update)})
