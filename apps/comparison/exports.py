"""A run's exports. The JSON holds enough to recompute its score, and to repeat it."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Literal
from uuid import UUID

from django.utils import timezone

from apps.base.errors import Conflict
from apps.comparison.documents import document_job, fetch_document
from apps.comparison.models import Export, Format
from apps.comparison.packet import packet_html, pdf_of
from apps.comparison.shared_export import render_shared_json
from apps.diagnosis.postmortems import postmortem_of
from apps.judging.history import episodes_of, judged_events, root_cause_of
from apps.profiles.schemas import FrozenProfile
from apps.runs import schemas
from apps.runs.models import BULKY, Run, Status
from apps.runs.records import rows_of
from apps.scenarios.schemas import FrozenScenario
from chaosstudio.data.base_models import Record, pack
from chaosstudio.diagnosis.root_cause import RootCause
from chaosstudio.domain.state import EndState
from chaosstudio.domain.verdicts import JudgedEpisode
from chaosstudio.traces.steps import Trace

POSTMORTEM_WAIT = timedelta(seconds=20)
"""After this, a PDF is made without the postmortem that a model is still writing."""


class _ExportHead(Record):
    format_version: Literal[1] = 1
    run: schemas.Run
    scenario: FrozenScenario
    profile: FrozenProfile | None
    base_run: schemas.Run | None
    trace: Trace | None
    end_state: EndState | None
    """What the run changed in the scenario's `state` folder."""
    base_end_state: EndState | None
    episodes: tuple[JudgedEpisode, ...]
    root_cause: RootCause | None


class RunExport(_ExportHead):
    events: list[schemas.Event]
    base_events: list[schemas.Event]


def render_json(run: Run) -> Iterator[bytes]:
    """Yield a RunExport one event at a time, since a run may not fit in memory."""
    base, profile = run.base_run, None
    if run.profile_id and run.profile_spec:
        profile = FrozenProfile.of(run.profile_id, run.scenario_id, run.profile_spec)
    head = _ExportHead(
        run=schemas.show_run(run, with_endpoints=False),
        scenario=FrozenScenario.of(run.scenario_id, run.scenario_spec, run.catalog),
        profile=profile,
        base_run=schemas.show_run(base, with_endpoints=False) if base else None,
        trace=run.trace,
        end_state=run.report and run.report.state,
        base_end_state=base.report.state if base and base.report else None,
        episodes=episodes_of(run),
        root_cause=root_cause_of(run),
    )
    yield pack(head).removesuffix(b"}")
    yield from _event_list(b"events", run)
    yield from _event_list(b"base_events", base)
    yield b"}\n"


def _event_list(name: bytes, run: Run | None) -> Iterator[bytes]:
    yield b',\n"%s":[' % name
    for position, event in enumerate(judged_events(run, rows_of(run)) if run else ()):
        yield (b",\n" if position else b"\n") + pack(event)
    yield b"]"


def render_export(export: Export) -> Iterable[bytes]:
    if export.format == Format.PDF:
        return [pdf_of(packet_html(export.run, is_shared=export.is_shared))]
    return render_shared_json(export.run) if export.is_shared else render_json(export.run)


def require_ended(run: Run) -> None:
    if run.status == Status.ACTIVE:
        raise Conflict("This run is still active. Complete or cancel it, then export it.")


def fetch_export(*, run: Run, file_format: Format, is_shared: bool = False) -> Export | None:
    """The finished export, or None while a worker is still making it."""
    require_ended(run)
    return fetch_document(Export, run.workspace_id, lambda: _fields(run.pk, file_format, is_shared))


def _fields(run_id: UUID, file_format: Format, is_shared: bool) -> dict[str, object] | None:
    run = Run.find(run_id, *BULKY)
    if run.status == Status.SCORING or (run.sealed_count is None and not run.record_lost):
        return None
    base = Run.objects.filter(pk__in=[run.base_run_id]).values_list("status", "revision").first()
    version = f"{run.status} {run.revision} {rows_of(run).filter(ended=True).count()} {base}"
    if file_format is Format.PDF and not is_shared and (postmortem := postmortem_of(run)):
        if postmortem.is_running and timezone.now() < postmortem.created_at + POSTMORTEM_WAIT:
            return None
        version += f" {postmortem.pk.hex[:8]}{' running' * postmortem.is_running}"
    return {"run": run, "format": file_format, "version": version, "is_shared": is_shared}


EXPORT_JOB = document_job(Export, render_export)
