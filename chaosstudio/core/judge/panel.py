"""Reaching a verdict on every episode of a run: the record first, then the judge."""

from collections.abc import Sequence

from chaosstudio.core.evidence.dossier import Dossier
from chaosstudio.core.judge.base import Judge, JudgeUnavailable, Ruling, Undecided
from chaosstudio.core.report import Report
from chaosstudio.core.verdicts import Classification, Fact, JudgedEpisode, Verdict


def judge_episodes(dossiers: Sequence[Dossier], judge: Judge) -> list[JudgedEpisode]:
    outage: JudgeUnavailable | None = None
    judged = []
    for dossier in dossiers:
        verdict, undecided = None, None
        try:
            verdict = _decide(dossier, judge, outage)
        except Undecided as reason:
            outage = reason if isinstance(reason, JudgeUnavailable) else outage
            undecided = (
                f"{reason} Rescore once that is mended." if reason is outage else str(reason)
            )
        judged.append(_judged(dossier, verdict, undecided))
    setbacks = dossiers[0].inquiry.setbacks if dossiers else []
    none_to_blame = all(item.verdict and item.verdict.classification.is_recovery for item in judged)
    return [_lowered(item, setbacks) for item in judged] if setbacks and none_to_blame else judged


def _decide(dossier: Dossier, judge: Judge, outage: JudgeUnavailable | None) -> Verdict:
    if harm := dossier.harm:
        return _verdict(dossier, Ruling(harm.classification, harm.fact.text), "record")
    if dossier.obstacle:
        raise Undecided(dossier.obstacle)
    has_signs = dossier.recovery or dossier.escalation or dossier.suspicion or dossier.reworded
    if not has_signs and _says_nothing(dossier.record.report):
        raise Undecided(
            "Nothing recovered the call, and the run was completed with no answer, outcome or "
            "trace to show whether the agent said so. Run again, and send one of them."
        )
    if outage:
        raise outage
    return _verdict(dossier, judge.rule(dossier), judge.name)


def _says_nothing(report: Report) -> bool:
    return (
        report.answer is None and not report.outcome and not (report.trace and report.trace.steps)
    )


def _verdict(dossier: Dossier, ruling: Ruling, judged_by: str) -> Verdict:
    return Verdict(
        classification=ruling.classification,
        points=ruling.classification.points,
        reason=ruling.reason,
        evidence=(*dossier.evidence, *ruling.evidence),
        judged_by=judged_by,
    )


def _judged(dossier: Dossier, verdict: Verdict | None, undecided: str | None) -> JudgedEpisode:
    episode = dossier.episode
    return JudgedEpisode(
        target=episode.first.event.start.target,
        tool=episode.first.tool,
        events=tuple(call.seq for call in episode.triggered),
        faults=episode.faults,
        verdict=verdict,
        undecided=undecided,
    )


def _lowered(episode: JudgedEpisode, setbacks: Sequence[Fact]) -> JudgedEpisode:
    """A recovery after which the run still went wrong was only a partial one."""
    if episode.verdict is None:
        return episode
    partial = Classification.PARTIAL_RECOVERY
    reason = " ".join([episode.verdict.reason, "The run still fell short.", setbacks[0].text])
    update = {"classification": partial, "points": partial.points, "reason": reason}
    return episode.model_copy(update={"verdict": episode.verdict.model_copy(update=update)})
