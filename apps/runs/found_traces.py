"""Storing the trace that is found for a run whose report has none."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import QuerySet

from apps.runs.models import Note, Run
from apps.runs.records import full_report, load_record
from apps.scenarios.models import mask_key_of
from chaosstudio.credentials.redaction import Redactor
from chaosstudio.domain.events import NoteKind
from chaosstudio.domain.report import Report
from chaosstudio.judge.found_traces import with_model_calls, with_spans
from chaosstudio.judge.record import RunRecord


def span_notes(run: Run) -> QuerySet[Note]:
    return Note.objects.filter(run=run, key=NoteKind.SPANS)


def record_with_trace(run: Run, also_secret: Sequence[str]) -> RunRecord:
    """For a run whose record is whole, as is its base run's. What is found is stored with it."""
    # A base run that has been judged has its own already.
    if (base := run.base_run) and not base.revision:
        record_with_trace(base, also_secret)
    _adopt_spans(run, also_secret)
    record = load_record(run)
    if (found := with_model_calls(record)).report != record.report:
        _store(run, found.report)
    return found


def _adopt_spans(run: Run, also_secret: Sequence[str]) -> None:
    if notes := list(span_notes(run).values_list("note", flat=True)):
        redactor = Redactor(also_secret, mask_key_of(run.scenario_id))
        with transaction.atomic():
            _store(run, with_spans(full_report(run), notes, redactor))
            span_notes(run).delete()


def _store(run: Run, report: Report) -> None:
    run.trace, run.report = report.trace, report.model_copy(update={"trace": None})
    run.save(update_fields=["trace", "report"])
