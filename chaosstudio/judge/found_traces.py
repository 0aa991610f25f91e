"""A trace for a run whose report has none: from its spans, or else from its calls to a model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.jsondata import json_or_absent
from chaosstudio.domain.events import Note, Via
from chaosstudio.domain.kinds import FUNCTION_KIND, MODEL_KINDS
from chaosstudio.domain.report import Report, Turn
from chaosstudio.domain.turns import joined_trace, last_steps_in, without_history
from chaosstudio.judge.calls import Call
from chaosstudio.judge.dumps import without_dumps
from chaosstudio.judge.model_requests import ModelRequest, read_items, withheld_replies
from chaosstudio.judge.record import RunRecord, grouped
from chaosstudio.protocols.models import dialect_of
from chaosstudio.traces.building import TraceBuilder
from chaosstudio.traces.span_steps import trace_of_spans
from chaosstudio.traces.steps import StepKind, Trace
from chaosstudio.traces.usage import Usage


def with_found_trace(record: RunRecord, redactor: Redactor) -> RunRecord:
    report = with_spans(record.report, record.notes, redactor)
    return with_model_calls(replace(record, report=report))


def with_spans(report: Report, notes: Iterable[Note], redactor: Redactor) -> Report:
    live = trace_of_spans(span for note in notes for span in note.spans)
    live = live and live.redacted(redactor)
    last_steps = last_steps_in(live, [turn.message for turn in report.turns]) if live else None
    return _with_trace(report, live, last_steps).filled_from_trace()


def with_model_calls(record: RunRecord) -> RunRecord:
    if set(record.scenario.kinds.values()).isdisjoint(MODEL_KINDS):
        return record
    if record.report.turns:
        report = _with_model_calls_by_turn(record)
    else:
        found = trace_of(record.calls, has_an_answer=bool(record.report.answer))
        report = _with_trace(record.report, found)
        report = report.model_copy(update={"answer": _said(record, report.answer, found)})
    usage = Usage.sum_if_known(list(record.usage_by_model.values())) or report.usage
    return replace(record, report=report.model_copy(update={"usage": usage}))


def _with_model_calls_by_turn(record: RunRecord) -> Report:
    turns, calls = record.report.turns, grouped(record.calls, lambda c: record.turn_of(c.seq))
    traces = [
        trace_of(calls.get(number, []), has_an_answer=bool(turn.answer))
        for number, turn in enumerate(turns, start=1)
    ]
    traces = without_history([turn.message for turn in turns], traces)
    turns = tuple(
        turn.model_copy(update={"answer": _said(record, turn.answer, trace)})
        for turn, trace in zip(turns, traces, strict=True)
    )
    answer = _said(record, record.report.answer, traces[-1])
    report = record.report.model_copy(update={"turns": turns, "answer": answer})
    return _with_trace(report, *joined_trace(traces))


def _said(record: RunRecord, printed: str | None, found: Trace | None) -> str | None:
    """Return what the agent printed, without any objects of its framework."""
    if found and found.answer and printed and _tests_only_the_model(record):
        return without_dumps(printed, found.answer)
    return printed


def _tests_only_the_model(record: RunRecord) -> bool:
    faulted = {event.start.via for event in record.events if event.applied}
    return FUNCTION_KIND in record.scenario.kinds.values() and faulted <= {Via.CONVERSATION}


def _with_trace(
    report: Report, found: Trace | None, last_steps: Sequence[int] | None = None
) -> Report:
    """Use the found trace, unless the report's own tells more than how the process ended.

    `last_steps` has its length after each turn of a conversation, if that is known.
    """
    given = report.trace.steps if report.trace else ()
    if found is None or any(step.kind is not StepKind.ERROR for step in given):
        return report
    is_there = report.trace is not None and report.trace.format == found.format
    trace = found.model_copy(update={"steps": (*found.steps, *given)})
    if is_there:
        return report
    ends = [*last_steps[:-1], len(trace.steps)] if last_steps else None
    return report.model_copy(update={"trace": trace, "turns": _turns_in(trace, report.turns, ends)})


def _turns_in(trace: Trace, turns: Sequence[Turn], ends: Sequence[int] | None) -> tuple[Turn, ...]:
    """Tie the turns to a trace, which also gives the answer of a turn that has none."""
    if not (ends and turns):
        return tuple(turn.model_copy(update={"last_step": None}) for turn in turns)
    answers = (Trace(steps=trace.steps[start:end]).answer for start, end in pairwise([0, *ends]))
    return tuple(
        turn.model_copy(update={"last_step": end, "answer": turn.answer or answer})
        for turn, end, answer in zip(turns, ends, answers, strict=True)
    )


def trace_of(calls: Sequence[Call], *, has_an_answer: bool) -> Trace | None:
    """Build a trace from the calls to a model, or return None if there were none.

    Only the agent that began the run speaks to the user. A damaged reply may have been thrown
    away, so it counts only as the last word of a run that has no other. The words of a reply
    that the proxy kept from the agent never count.
    """
    if not (model_calls := [call for call in calls if call.is_to_a_model]):
        return None
    lead = calls[0].agent
    last = next((call for call in reversed(model_calls) if call.agent == lead), None)
    trace, last_request = TraceBuilder(), dict[str, str]()
    withheld, failed = withheld_replies([call.event for call in model_calls]), set[object]()
    for call in model_calls:
        # Another conversation's turn may come between a request and its retry.
        asked = (call.agent, call.key[2])
        if last_request.get(call.agent) != call.key[2] and asked not in failed:
            trace.context = _context(call, call.started_at)
            _read_request(call, trace, is_first=call.agent not in last_request)
            last_request[call.agent] = call.key[2]
        (failed.discard if call.is_clean else failed.add)(asked)
        is_kept = not call.damage or (call is last and not has_an_answer)
        body = call.outcome.delivered_response
        message = json_or_absent(body.text) if body else None
        if is_kept and not call.lost and (dialect := dialect_of(message)):
            trace.context = _context(call, call.ended_at)
            before = len(trace.steps)
            read_items(dialect, dialect.trace_items(message), trace)
            if call.seq in withheld:
                trace.steps[before:] = [step for step in trace.steps[before:] if step.tool]
    spoken = (StepKind.USER, StepKind.ASSISTANT)
    steps = tuple(s for s in trace.steps if s.kind not in spoken or s.agent in (None, lead))
    found = Trace(steps=steps, format="wire")
    has_spoken = bool(last and not last.lost and found.answer)
    return found.model_copy(update={"lacks_words": not has_spoken})


def _context(call: Call, at: float) -> dict[str, object]:
    return {"agent": call.event.start.agent or None, "at": datetime.fromtimestamp(at, UTC)}


def _read_request(call: Call, trace: TraceBuilder, *, is_first: bool) -> None:
    """Add to the trace what a request has gained since the model last spoke."""
    if request := ModelRequest.of(call.kind, call.event.start.arguments):
        if is_first:
            request.read((one for one in request.messages() if one.role == "user"), trace)
        else:
            request.read(request.latest()[1], trace)
