"""A trace for a run whose report has none: from its spans, or else from its calls to a model."""

from collections.abc import Sequence
from dataclasses import replace

from django.db import transaction
from django.db.models import QuerySet

from apps.runs.models import Note, Run
from apps.runs.records import full_report, load_record
from chaosstudio.core.events import NoteKind
from chaosstudio.core.evidence.record import RunRecord
from chaosstudio.core.redaction import Redactor
from chaosstudio.core.report import Report
from chaosstudio.core.scenario import MODEL_KINDS
from chaosstudio.core.traces.span_steps import trace_of_spans
from chaosstudio.core.traces.steps import StepKind, Trace
from chaosstudio.core.usage import Usage
from chaosstudio.proxy.protocols.models.overheard import trace_of


def span_notes(run: Run) -> QuerySet[Note]:
    return Note.objects.filter(run=run, key=NoteKind.SPANS)


def record_with_trace(run: Run, also_secret: Sequence[str]) -> RunRecord:
    """For a run whose record is whole, as is its base run's. What is found is stored with it."""
    # A base run that has been judged has its own already.
    if (base := run.base_run) and not base.revision:
        record_with_trace(base, also_secret)
    _adopt_spans(run, also_secret)
    record = load_record(run)
    if set(run.scenario_spec.kinds.values()).isdisjoint(MODEL_KINDS):
        return record
    report = _with_trace(
        record.report, trace_of(record.calls, has_an_answer=bool(record.report.answer))
    )
    usage = Usage.sum_if_known(list(record.usage_by_model.values())) or report.usage
    if (report := report.model_copy(update={"usage": usage})) != record.report:
        _store(run, report)
    return replace(record, report=report)


def _adopt_spans(run: Run, also_secret: Sequence[str]) -> None:
    if not (notes := list(span_notes(run).values_list("note", flat=True))):
        return
    live = trace_of_spans(span for note in notes for span in note.spans)
    report = _with_trace(full_report(run), live and live.redacted(Redactor(also_secret)))
    with transaction.atomic():
        _store(run, report.filled_from_trace())
        span_notes(run).delete()


def _with_trace(report: Report, found: Trace | None) -> Report:
    """A given trace comes first, unless it only tells how the agent's process ended."""
    given = report.trace.steps if report.trace else ()
    if found is None or any(step.kind is not StepKind.ERROR for step in given):
        return report
    is_there = report.trace is not None and report.trace.format == found.format
    trace = found.model_copy(update={"steps": (*found.steps, *given)})
    return report if is_there else report.model_copy(update={"trace": trace})


def _store(run: Run, report: Report) -> None:
    run.trace, run.report = report.trace, report.model_copy(update={"trace": None})
    run.save(update_fields=["trace", "report"])
