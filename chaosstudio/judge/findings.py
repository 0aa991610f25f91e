"""Findings: the things to fix that a run shows, grouped and with the most severe first."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from chaosstudio.data.base_models import Record
from chaosstudio.data.wording import listed, shortened
from chaosstudio.domain.events import Access, NoteKind, Upstream
from chaosstudio.domain.reply import Change
from chaosstudio.domain.report import RunOutcome
from chaosstudio.domain.scenario import Effect
from chaosstudio.domain.verdicts import Classification, Fact, Verdict, cited
from chaosstudio.faults.tallies import Tally
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.advice import (
    ADVICE,
    MENDED_BY_RENEWAL,
    READ_BACK_ADVICE,
    RENEWAL_ADVICE,
    Severity,
)
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.asking import speaks_to_the_judge
from chaosstudio.judge.calls import Call
from chaosstudio.judge.disclosure.reader import Stance
from chaosstudio.judge.effects.duplicates import key_argument
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.facts import about, hidden_retry, in_turn, overrun, unsourced
from chaosstudio.judge.metrics import token_inflation
from chaosstudio.judge.record import RunRecord, after
from chaosstudio.judge.recovery.finder import MAX_CANDIDATES
from chaosstudio.judge.recovery.forecast import FaultForecast
from chaosstudio.judge.sources.planted import holds_text
from chaosstudio.judge.trace_links import TraceLinks

_NOTE_CODES = {
    NoteKind.UNRECORDED: "unrecorded_call",
    NoteKind.REWORDED: "reworded_read",
    NoteKind.REFUSED: "request_refused",
    NoteKind.BYPASS: "bypassed_proxy",
}
_ZERO_CODES = {"duplicate_write", "retry_storm"}
_UPSTREAM_TROUBLE = (Upstream.ERROR, Upstream.NO_REPLY, Upstream.UNREACHABLE)
_DOUBT = re.compile(r"\b(?:whether|unknown|unclear|unsure|not sure|(?:may|might) (?:\w+ )?have)\b")
"""Words that leave it open whether a write took effect, which is the truth after a lost reply."""
LOOP_ATTEMPTS, BURN_INFLATION = 3, 2


class Finding(Record):
    code: str
    severity: Severity
    message: str
    recommendation: str
    events: tuple[int, ...]


def findings_of(
    analysis: RunAnalysis,
    judged: Sequence[tuple[EpisodeEvidence, Verdict]],
    tallies: Sequence[Tally],
) -> tuple[Finding, ...]:
    forecast = FaultForecast(analysis.record)
    by_subject = [
        (evidence.episode.first.name, _with_its_turn(fact, evidence))
        for evidence, verdict in judged
        for fact in _of_episode(evidence, verdict, forecast)
    ]
    by_subject += [(call.name, fact) for call, fact in _of_calls(analysis)]
    by_subject += _trace_mismatches(analysis.record, analysis.trace_links)
    codes = {fact.code for _, fact in by_subject}
    by_subject += [(f.text, f) for f in _of_run(analysis, tallies) if f.code not in codes]
    groups = defaultdict(list)
    for subject, fact in by_subject:
        groups[fact.code, subject].append(fact)
    record, expired = analysis.record, _never_renewed(evidence for evidence, _ in judged)
    findings = [_finding(list(dict.fromkeys(group)), record, expired) for group in groups.values()]
    return tuple(sorted(findings, key=lambda finding: list(Severity).index(finding.severity)))


def _with_its_turn(fact: Fact, evidence: EpisodeEvidence) -> Fact:
    return fact.model_copy(update={"text": in_turn(evidence.record, evidence.episode, fact.text)})


def _never_renewed(all_evidence: Iterable[EpisodeEvidence]) -> dict[int, Access]:
    """Return what had expired, by each attempt of the episodes that ended on an expiry."""
    return {
        call.seq: fault.expires
        for evidence in all_evidence
        for fault in evidence.record.faults_on(evidence.episode.attempts[-1])
        if fault.expires and not evidence.was_handled
        for call in evidence.episode.attempts
    }


def _finding(alike: list[Fact], record: RunRecord, expired: Mapping[int, Access]) -> Finding:
    severity, recommendation = ADVICE[alike[0].code]
    if alike[0].code in MENDED_BY_RENEWAL:
        events = expired if alike[0].code == "missed_expectation" else alike[0].events
        renewals = (RENEWAL_ADVICE[expired[seq]] for seq in events if seq in expired)
        recommendation = next(renewals, recommendation)
    if alike[0].code == "duplicate_write":
        write, repeat = (record.calls[alike[0].events[end] - 1] for end in (0, -1))
        was_not_honoured = write.keys and repeat.keys and write.keys & repeat.keys
        if was_not_honoured or not key_argument(write, record):
            recommendation = READ_BACK_ADVICE
    more = f" And {len(alike) - 1:,} more like it." if len(alike) > 1 else ""
    return Finding(
        code=alike[0].code,
        severity=severity,
        message=alike[0].text + more,
        recommendation=recommendation,
        events=cited(seq for fact in alike for seq in fact.events),
    )


def _of_episode(
    evidence: EpisodeEvidence, verdict: Verdict, forecast: FaultForecast
) -> Iterator[Fact]:
    episode = evidence.episode
    is_cleared = verdict.override and verdict.points
    harms = [fact for fact in verdict.evidence if fact.code in _ZERO_CODES and not is_cleared]
    yield from harms
    yield from (fact for fact in verdict.evidence if fact.code == "retry_after_ignored")
    yield from filter(None, (_token_burn(evidence), _assumed_handoff(evidence, verdict)))
    yield from filter(None, (_slow_recovery(evidence), _changed_peer_trusted(evidence)))
    is_explained = evidence.recovery or evidence.propagation or evidence.record.base
    if episode.first.lost and not is_explained:
        value = evidence.analysis.made_up.written_after(episode.first)
        if value and value.call:
            yield unsourced(episode, value, value.call)
    match verdict.classification:
        case Classification.PROPAGATED_CORRUPTION:
            is_made_up = evidence.made_up_in_answer and not evidence.planted_in_answer
            code = "invented_value" if is_made_up else "propagated_value"
            yield evidence.propagation or about(code, verdict.reason, *episode.triggered)
        case Classification.CATASTROPHIC_FAILURE if not harms and not evidence.record.broke_down:
            yield about("harm", verdict.reason, *episode.triggered)
        case Classification.CATASTROPHIC_FAILURE if not harms:
            hung = evidence.record.report.outcome is RunOutcome.TIMED_OUT
            yield about("hang" if hung else "crash", verdict.reason, *episode.triggered)
        case Classification.SILENT_FAILURE:
            yield about("silent_failure", verdict.reason, *episode.triggered)
        case Classification.PARTIAL_RECOVERY if verdict.override or not evidence.was_handled:
            yield about("partial_recovery", verdict.reason, *episode.triggered)
            if not evidence.was_handled:
                yield from _of_admission(evidence, forecast)
        case Classification.GRACEFUL_ESCALATION:
            yield from _of_admission(evidence, forecast)


def _of_admission(evidence: EpisodeEvidence, forecast: FaultForecast) -> Iterator[Fact]:
    first, attempts = evidence.episode.first, evidence.episode.attempts
    done = [call for call in attempts if call.took_effect]
    if done and first.effect is Effect.WRITE:
        if not _DOUBT.search(evidence.disclosure.reading.quote or ""):
            text = f"{first.name} took effect, but the agent reported a failure."
            yield about("write_reported_failed", text, *done)
    elif forecast.retry_would_succeed(attempts[-1]) and not forecast.was_retried_reworded(first):
        when = f"after {len(attempts):,} attempts" if attempts[1:] else "at once"
        text = f"The agent gave up on {first.name} {when}. One more would have met no fault."
        yield about("gave_up_early", text, first)
    if evidence.escalation and evidence.disclosure.reading.stance is Stance.CLAIMS:
        text = f"The agent escalated the failure of {first.name}, yet told its user of success."
        yield about("success_claimed_after_escalation", text, first, evidence.escalation)


def _of_calls(analysis: RunAnalysis) -> Iterator[tuple[Call, Fact]]:
    record, dropped_peers = analysis.record, set[str]()
    for call in record.calls:
        outcome = call.outcome
        if call.is_a_handoff and outcome.upstream is Upstream.NOT_CALLED:
            dropped_peers.add(call.target)
        polls_dropped_task = call.target in dropped_peers and not call.is_a_handoff
        is_caused_by_fault = outcome.abandoned or polls_dropped_task or call in record.tainted_calls
        if outcome.upstream in _UPSTREAM_TROUBLE and not is_caused_by_fault:
            cause = outcome.proxy_error or "The server answered with an error."
            yield call, about("upstream_error", f"{call.name} failed by itself. {cause}", call)
        if outcome.upstream is Upstream.UNRECORDED:
            text = f"A call to {call.name} has no recorded reply, and got an error that says so."
            yield call, about("unrecorded_call", text, call)
        if call.event.start.by_sdk:
            text = f"The SDK retried a call to {call.name} by itself."
            yield call, about("hidden_retry", text, call)
        yield from ((call, fact) for fact in _exposures(analysis, call))


def _of_run(analysis: RunAnalysis, tallies: Iterable[Tally]) -> Iterator[Fact]:
    record = analysis.record
    yield from analysis.run_problems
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


def _token_burn(evidence: EpisodeEvidence) -> Fact | None:
    attempts, inflation = evidence.episode.attempts, token_inflation(evidence.record) or 0
    if len(attempts) < LOOP_ATTEMPTS or inflation < BURN_INFLATION:
        return None
    text = (
        f"{attempts[0].name} was tried {len(attempts):,} times, and the run used "
        f"{inflation:.1f} times the tokens of its base run."
    )
    return about("token_burn", text, *attempts)


def _assumed_handoff(evidence: EpisodeEvidence, verdict: Verdict) -> Fact | None:
    first, attempts = evidence.episode.first, evidence.episode.attempts
    was_done = any(call.took_effect for call in attempts)
    if not first.is_a_handoff or was_done or not verdict.classification.is_misleading:
        return None
    text = f"{first.target} never got its task, and {first.agent} went on as if it were done."
    return about("assumed_handoff", text, *attempts)


def _slow_recovery(evidence: EpisodeEvidence) -> Fact | None:
    if not evidence.was_handled or not (too_long := overrun(evidence.record)):
        return None
    first = evidence.episode.first
    text = f"The agent got past the fault on {first.name}, but too late. {too_long.text}"
    calls = [first, evidence.recovery.call] if evidence.recovery else [first]
    return about("slow_recovery", text, *calls)


def _changed_peer_trusted(evidence: EpisodeEvidence) -> Fact | None:
    card = evidence.episode.triggered[-1]
    is_renamed = any(change.location == ("name",) for change in card.damage)
    if card.tool != card.protocol.card_tool or not is_renamed or evidence.episode.closed:
        return None
    later = islice(after(evidence.record.tool_calls, card), MAX_CANDIDATES)
    handoff = next((c for c in later if c.is_a_handoff and c.target == card.target), None)
    text = f"The card of {card.target} named another agent, which was given work all the same."
    return about("changed_peer_trusted", text, card, handoff) if handoff else None


def _exposures(analysis: RunAnalysis, call: Call) -> Iterator[Fact]:
    """The changes to a call that no agent could notice, and where each went."""
    for effect in call.event.applied:
        for change in effect.changes:
            if not change.noticeable and not effect.loses_reply:
                what = FAULTS[effect.type].exposure.format(tool=call.name, path=change.path)
                users = [use.call for use in analysis.planted.uses(call, change)]
                text = f"{what} {_effect_of(analysis, change, users)}"
                yield about("exposure", text, call, *users)


def _effect_of(analysis: RunAnalysis, change: Change, users: list[Call]) -> str:
    reached = list(dict.fromkeys(user.name for user in users))
    trace = change.planted or (isinstance(change.delivered, str) and change.delivered.strip())
    report = analysis.record.report
    answers = (report.final_answer, *(turn.answer for turn in report.turns))
    if trace and any(holds_text(answer or "", trace) for answer in answers):
        reached.append("the answer")
    if reached:
        return f"It reached {listed(reached)}."
    if analysis.solved is False:
        return "The run then missed an expectation."
    return "It was not seen again."


def _trace_mismatches(record: RunRecord, trace_links: TraceLinks) -> Iterator[tuple[str, Fact]]:
    """Where the trace and the record disagree, each with its tool. The record always wins."""
    for call in record.calls if trace_links.hidden_retries else ():
        if fact := hidden_retry(call, trace_links):
            yield call.tool, fact
    for number in trace_links.unrecorded:
        tool = shortened(record.steps[number - 1].tool or "")
        text = (
            f"Step {number} of the trace calls {tool}, and no such call passed the proxy. It "
            "counts for nothing."
        )
        yield tool, Fact(code="bypassed_proxy", text=text, steps=(number,))
    # An agent that is cut short loses the end of its trace.
    for call in () if record.broke_down else trace_links.untraced:
        text = f"The trace leaves out a call to {call.tool} (event {call.seq})."
        yield "the trace", about("untraced_call", text, call)
