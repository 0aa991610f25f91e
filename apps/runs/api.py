from functools import partial
from typing import Annotated
from uuid import UUID

from drf_spectacular.utils import OpenApiParameter

from apps.base.errors import NotFound
from apps.base.paging import Page, next_url, page_of
from apps.base.rest import json_body
from apps.judging.history import judged_events
from apps.judging.judges import judge_keys
from apps.profiles.models import Profile
from apps.runs import schemas, services
from apps.runs.ingest import store_upload
from apps.runs.models import BULKY, Run, SlimRun, Status
from apps.runs.records import read_events, rows_of
from apps.runs.schemas import EventQuery, ListedRun, RunInput, RunQuery, show_run
from apps.scenarios.models import Scenario
from apps.workspaces.access import ApiRequest, route
from chaosstudio.data.base_models import parse
from chaosstudio.domain.report import Report
from chaosstudio.journal.uploads import UPLOAD_DEPTH, Upload

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    location="header",
    description="The same key with the same body gives the same run again.",
)


def _watched(request: ApiRequest, pk: UUID) -> Run:
    """The run. Asking about it with a read-write key is a sign of life from its owner."""
    run = Run.find(pk, *BULKY)
    if request.key.can_write and run.status in (Status.ACTIVE, Status.SCORING):
        services.keep_alive(run=run)
    return run


WatchedRun = Annotated[Run, _watched]


def reread(pk: UUID) -> schemas.Run:
    return show_run(Run.find(pk, *BULKY), with_endpoints=False)


@route("GET runs")
def list_runs(request: ApiRequest, query: RunQuery) -> Page[ListedRun]:
    rows = Run.objects.filter(**query.filters).defer(*BULKY, "report")
    show = partial(ListedRun.of, with_endpoints=request.key.can_write)
    return page_of(rows, request, query, show)


@route("POST runs", 201, headers=[IDEMPOTENCY_KEY])
def start_run(request: ApiRequest, body: RunInput) -> schemas.Run:
    run = services.start_run(
        scenario=Scenario.find(body.scenario),
        profile=Profile.find(body.profile) if body.profile else None,
        base_run=Run.find(body.base_run, *BULKY) if body.base_run else None,
        system_name=body.system_name or "",
        case=body.case or "",
        seed=body.seed,
        recorded_by=body.recorded_by,
        life_s=body.life_s,
        idempotency_key=request.headers.get("Idempotency-Key", ""),
    )
    return show_run(run, with_endpoints=True)


@route("GET runs/<uuid:pk>")
def read_run(request: ApiRequest, run: WatchedRun) -> schemas.Run:
    return show_run(run, with_endpoints=request.key.can_write)


@route("GET runs/<uuid:pk>/events")
def list_events(request: ApiRequest, run: WatchedRun, query: EventQuery) -> Page[schemas.Event]:
    """The run's calls, in the order that they were made."""
    rows = rows_of(run).filter(seq__gt=query.after)
    if query.triggered is not None:
        rows = rows.exclude(fired="") if query.triggered else rows.filter(fired="")
    found = list(judged_events(run, rows[: query.limit + 1]))
    shown = found[: query.limit]
    more = next_url(request, shown[-1].seq) if found[query.limit :] else None
    return Page(results=shown, next=more)


@route("GET runs/<uuid:pk>/events/<int:seq>/arguments")
def read_arguments(run: SlimRun, seq: int) -> schemas.Arguments:
    """A call's arguments, with all the messages that the list of events leaves out."""
    for event in read_events(run, rows_of(run).filter(seq=seq)):
        return schemas.Arguments.model_validate(vars(event.start))
    raise NotFound(f"This run has no event {seq}.")


@route("POST runs/<uuid:pk>/events", body=Upload)
def send_events(request: ApiRequest, run: WatchedRun) -> None:
    """Add to the record of an active run with `recorded_by: client`. A repeat is harmless."""
    store_upload(run=run, upload=parse(Upload, json_body(request, depth=UPLOAD_DEPTH)))


@route("POST runs/<uuid:pk>/complete", 202, body=Report)
def complete_run(request: ApiRequest, run: SlimRun) -> schemas.Run:
    """End the run and have it judged. Read the run until its status is no longer `scoring`."""
    report = parse(Report, Report.fields_in(json_body(request, lines=True)))
    services.complete_run(run=run, report=report, also_secret=judge_keys())
    return reread(run.pk)


@route("POST runs/<uuid:pk>/cancel")
def cancel_run(run: SlimRun) -> schemas.Run:
    services.cancel_run(run=run)
    return show_run(run, with_endpoints=False)
