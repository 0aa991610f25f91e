"""Making the spans that a run's receiver took into its trace."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import QuerySet

from apps.runs.models import Note, Run
from apps.runs.records import full_report
from chaosstudio.core.events import NoteKind
from chaosstudio.core.redaction import Redactor
from chaosstudio.core.traces.span_steps import trace_of_spans
from chaosstudio.core.traces.steps import StepKind


def span_notes(run: Run) -> QuerySet[Note]:
    return Note.objects.filter(run=run, key=NoteKind.SPANS)


def adopt_spans(run: Run, also_secret: Sequence[str]) -> None:
    """For a run whose record is whole. A trace that was given with its report comes first."""
    if not (notes := list(span_notes(run).values_list("note", flat=True))):
        return
    report, live = full_report(run), trace_of_spans(s for note in notes for s in note.spans)
    given = report.trace.steps if report.trace else ()
    # All that the runner gives by itself is how the agent's process ended.
    if live and all(step.kind is StepKind.ERROR for step in given):
        live = live.redacted(Redactor(also_secret))
        run.trace = live.model_copy(update={"steps": (*live.steps, *given)})
        run.report = full_report(run).filled_from_trace().model_copy(update={"trace": None})
    with transaction.atomic():
        run.save(update_fields=["trace", "report"])
        span_notes(run).delete()
