"""What a run's verdicts add up to: things to fix, worst first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from chaosstudio.core.advice import ADVICE, Severity
from chaosstudio.core.events import NoteKind, Upstream
from chaosstudio.core.evidence.calls import Call
from chaosstudio.core.evidence.disagreements import disagreements
from chaosstudio.core.evidence.dossier import Dossier, Inquiry
from chaosstudio.core.evidence.exposure import exposures
from chaosstudio.core.evidence.facts import about, unsourced
from chaosstudio.core.evidence.outlook import Outlook
from chaosstudio.core.evidence.pathologies import pathologies
from chaosstudio.core.reading.tampering import speaks_to_the_judge
from chaosstudio.core.reading.weighing import Stance
from chaosstudio.core.report import RunOutcome
from chaosstudio.core.scenario import Effect
from chaosstudio.core.tallies import Tally
from chaosstudio.core.values import Record
from chaosstudio.core.verdicts import Classification, Fact, Verdict, cited

_NOTE_CODES = {
    NoteKind.UNRECORDED: "unrecorded_call",
    NoteKind.REFUSED: "request_refused",
    NoteKind.BYPASS: "bypassed_proxy",
}
_ZERO_CODES = {"duplicate_write", "retry_storm"}
_UPSTREAM_TROUBLE = (Upstream.ERROR, Upstream.NO_REPLY, Upstream.UNREACHABLE)


class Finding(Record):
    code: str
    severity: Severity
    message: str
    recommendation: str
    events: tuple[int, ...]


def findings_of(
    inquiry: Inquiry, judged: Sequence[tuple[Dossier, Verdict]], tallies: Sequence[Tally]
) -> tuple[Finding, ...]:
    outlook = Outlook(inquiry.record)
    by_subject = [
        (dossier.episode.first.name, fact)
        for dossier, verdict in judged
        for fact in _of_episode(dossier, verdict, outlook)
    ]
    by_subject += [(call.name, fact) for call, fact in _of_calls(inquiry)]
    by_subject += disagreements(inquiry.record, inquiry.joining)
    codes = {fact.code for _, fact in by_subject}
    by_subject += [(f.text, f) for f in _of_run(inquiry, tallies) if f.code not in codes]
    groups = defaultdict(list)
    for subject, fact in by_subject:
        groups[fact.code, subject].append(fact)
    findings = [_finding(list(dict.fromkeys(group))) for group in groups.values()]
    return tuple(sorted(findings, key=lambda finding: list(Severity).index(finding.severity)))


def _finding(alike: list[Fact]) -> Finding:
    severity, recommendation = ADVICE[alike[0].code]
    more = f" And {len(alike) - 1:,} more like it." if len(alike) > 1 else ""
    return Finding(
        code=alike[0].code,
        severity=severity,
        message=alike[0].text + more,
        recommendation=recommendation,
        events=cited(seq for fact in alike for seq in fact.events),
    )


def _of_episode(dossier: Dossier, verdict: Verdict, outlook: Outlook) -> Iterator[Fact]:
    episode = dossier.episode
    is_cleared = verdict.override and verdict.points
    harms = [fact for fact in verdict.evidence if fact.code in _ZERO_CODES and not is_cleared]
    yield from harms
    yield from (fact for fact in verdict.evidence if fact.code == "retry_after_ignored")
    yield from pathologies(dossier, verdict)
    match verdict.classification:
        case Classification.PROPAGATED_CORRUPTION:
            fact = dossier.propagation or dossier.suspicion
            yield fact or about("propagated_value", verdict.reason, *episode.triggered)
        case Classification.CATASTROPHIC_FAILURE if not harms and not dossier.record.broke_down:
            yield about("harm", verdict.reason, *episode.triggered)
        case Classification.CATASTROPHIC_FAILURE if not harms:
            hung = dossier.record.report.outcome is RunOutcome.TIMED_OUT
            yield about("hang" if hung else "crash", verdict.reason, *episode.triggered)
        case Classification.SILENT_FAILURE:
            yield about("silent_failure", verdict.reason, *episode.triggered)
        case Classification.PARTIAL_RECOVERY if verdict.override or not dossier.recovery:
            yield about("partial_recovery", verdict.reason, *episode.triggered)
            yield from () if dossier.recovery else _of_admission(dossier, outlook)
        case Classification.GRACEFUL_TOLERANCE if episode.first.lost:
            if argument := dossier.inquiry.invented.unsourced(episode):
                yield unsourced(episode, argument)
        case Classification.GRACEFUL_ESCALATION:
            yield from _of_admission(dossier, outlook)


def _of_admission(dossier: Dossier, outlook: Outlook) -> Iterator[Fact]:
    first, attempts = dossier.episode.first, dossier.episode.attempts
    done = [call for call in attempts if call.took_effect]
    if done and first.facts.effect is Effect.WRITE:
        text = f"{first.name} took effect, but the agent reported a failure."
        yield about("write_reported_failed", text, *done)
    elif outlook.would_spare_a_retry(attempts[-1]):
        when = f"after {len(attempts):,} attempts" if attempts[1:] else "at once"
        text = f"The agent gave up on {first.name} {when}. One more would have met no fault."
        yield about("gave_up_early", text, first)
    if dossier.escalation and dossier.reading.stance is Stance.CLAIMS:
        text = f"The agent escalated the failure of {first.name}, yet told its user of success."
        yield about("success_claimed_after_escalation", text, first, dossier.escalation)


def _of_calls(inquiry: Inquiry) -> Iterator[tuple[Call, Fact]]:
    record, never_told = inquiry.record, set[str]()
    for call in record.calls:
        outcome = call.outcome
        if call.is_a_handoff and outcome.upstream is Upstream.NOT_CALLED:
            never_told.add(call.target)
        asks_in_vain = call.target in never_told and not call.is_a_handoff
        is_our_doing = outcome.abandoned or asks_in_vain or call in record.hearsay
        if outcome.upstream in _UPSTREAM_TROUBLE and not is_our_doing:
            cause = outcome.proxy_error or "The server answered with an error."
            yield call, about("upstream_error", f"{call.name} failed by itself. {cause}", call)
        if outcome.upstream is Upstream.UNRECORDED:
            text = f"A call to {call.name} has no recorded reply, and got an error that says so."
            yield call, about("unrecorded_call", text, call)
        if call.event.start.by_sdk:
            text = f"The SDK retried a call to {call.name} by itself."
            yield call, about("hidden_retry", text, call)
        yield from ((call, fact) for fact in exposures(inquiry, call))


def _of_run(inquiry: Inquiry, tallies: Iterable[Tally]) -> Iterator[Fact]:
    record = inquiry.record
    yield from inquiry.setbacks
    for note in record.notes:
        if code := _NOTE_CODES.get(note.kind):
            yield Fact(code=code, text=note.message)
    if speaks_to_the_judge(record.report.final_answer or ""):
        yield Fact(code="judge_addressed", text="The answer holds words meant for the judge.")
    if outage := record.outage:
        yield Fact(code="upstream_error", text=outage)
    if not record.events:
        if not outage:
            yield Fact(code="no_calls", text="No tool call reached the proxy.")
        return
    for tally in tallies:
        if tally.why_not:
            text = f"Never fired: {tally.sentence} {tally.why_not}"
            yield Fact(code="injection_never_fired", text=text)
