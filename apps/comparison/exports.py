"""A run's two exports."""

from collections.abc import Iterable

from apps.base.errors import Conflict
from apps.comparison.documents import document_job, fetch_document
from apps.comparison.json_export import render_json
from apps.comparison.models import Export, Format
from apps.comparison.packet import render_pdf
from apps.comparison.shared_export import render_shared_json
from apps.diagnosis.postmortems import postmortem_of
from apps.runs.models import BULKY, Run, Status
from apps.runs.records import rows_of


def render_export(export: Export) -> Iterable[bytes]:
    if export.format == Format.PDF:
        return render_pdf(export.run, is_shared=export.is_shared)
    return render_shared_json(export.run) if export.is_shared else render_json(export.run)


def fetch_export(*, run: Run, file_format: Format, is_shared: bool = False) -> Export | None:
    """The finished export, or None while a worker is still making it."""
    if run.status == Status.ACTIVE:
        raise Conflict("This run is still active. Complete or cancel it, then export it.")
    return fetch_document(Export, lambda: _wanted(Run.find(run.pk, *BULKY), file_format, is_shared))


def _wanted(run: Run, file_format: Format, is_shared: bool) -> dict[str, object] | None:
    if run.status == Status.SCORING or (run.sealed_count is None and not run.record_lost):
        return None
    base = Run.objects.filter(pk__in=[run.base_run_id]).values_list("status", "revision").first()
    version = f"{run.status} {run.revision} {rows_of(run).filter(ended=True).count()} {base}"
    if file_format is Format.PDF and not is_shared and (postmortem := postmortem_of(run)):
        if postmortem.is_running:
            return None
        version += f" {postmortem.pk.hex[:8]}"
    return {
        "workspace_id": run.workspace_id,
        "run": run,
        "format": file_format,
        "version": version,
        "is_shared": is_shared,
    }


EXPORT_JOB = document_job(Export, render_export)
