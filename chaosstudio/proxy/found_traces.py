"""A trace for a run whose report has none: from its spans, or else from its calls to a model."""

from collections.abc import Iterable
from dataclasses import replace

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.domain.events import Note
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import MODEL_KINDS
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols.models.overheard import trace_of
from chaosstudio.traces.span_steps import trace_of_spans
from chaosstudio.traces.steps import StepKind, Trace
from chaosstudio.traces.usage import Usage


def with_found_trace(record: RunRecord, redactor: Redactor) -> RunRecord:
    report = with_spans(record.report, record.notes, redactor)
    return with_the_wire(replace(record, report=report))


def with_spans(report: Report, notes: Iterable[Note], redactor: Redactor) -> Report:
    live = trace_of_spans(span for note in notes for span in note.spans)
    return _with_trace(report, live and live.redacted(redactor)).filled_from_trace()


def with_the_wire(record: RunRecord) -> RunRecord:
    if set(record.scenario.kinds.values()).isdisjoint(MODEL_KINDS):
        return record
    found = trace_of(record.calls, has_an_answer=bool(record.report.answer))
    report = _with_trace(record.report, found)
    usage = Usage.sum_if_known(list(record.usage_by_model.values())) or report.usage
    return replace(record, report=report.model_copy(update={"usage": usage}))


def _with_trace(report: Report, found: Trace | None) -> Report:
    """Use the found trace, unless the report's own tells more than how the process ended."""
    given = report.trace.steps if report.trace else ()
    if found is None or any(step.kind is not StepKind.ERROR for step in given):
        return report
    is_there = report.trace is not None and report.trace.format == found.format
    trace = found.model_copy(update={"steps": (*found.steps, *given)})
    return report if is_there else report.model_copy(update={"trace": trace})
