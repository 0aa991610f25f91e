"""From a run's record to what the search keeps of it."""

from collections.abc import Sequence

from chaosstudio.data.wording import shortened
from chaosstudio.domain.verdicts import JudgedEpisode, Verdict
from chaosstudio.engine.assessment import Assessment, assess
from chaosstudio.engine.search.injection_points import MAX_CALLS, site_name, sites_in
from chaosstudio.engine.search.probes import Harm, Observation, ObservedCall, Probe
from chaosstudio.judge.advice import ADVICE, Severity
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.chained import ChainedJudge, OpenModel
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.unrecorded import unrecorded_calls
from chaosstudio.judge.verifiers import AnyRule

MAX_TEXT_LENGTH = 1000


def judged(record: RunRecord, rules: Sequence[AnyRule], open_model: OpenModel | None) -> Assessment:
    """Assess a run. A search makes hundreds, so a model is asked only where the rules abstain."""
    if open_model is None:
        return assess(record, BuiltinJudge(), rules=rules)
    with ChainedJudge(open_model) as judge:
        return assess(record, judge, rules=rules)


def observe(probe: Probe, record: RunRecord, assessment: Assessment) -> Observation:
    summary, base = assessment.summary, record.base
    base_sites = {site_name(call, record) for call in base.calls[:MAX_CALLS]} if base else set()
    calls = tuple(
        ObservedCall(
            site=site_name(call, record),
            struck_by=tuple(effect.injection for effect in call.event.applied),
        )
        for call in record.calls[:MAX_CALLS]
    )
    has_news = any(call.site not in base_sites for call in calls)
    unanswered = unrecorded_calls(record)
    harm = _harm_in(record, assessment)
    return Observation(
        probe=probe,
        calls=calls,
        sites=tuple(site for site in sites_in(record) if site.name not in base_sites)
        if has_news
        else (),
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
