from uuid import UUID

from django.urls import path
from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.paging import Page, next_url, page_of
from apps.base.rest import body_as, json_body, query_as
from apps.judging.history import judged_events
from apps.judging.judges import judge_keys
from apps.profiles.models import Profile
from apps.runs import schemas, services
from apps.runs.ingest import store_upload
from apps.runs.models import BULKY, Run, Status
from apps.runs.records import rows_of
from apps.runs.schemas import EventQuery, ListedRun, RunInput, RunQuery, show_run
from apps.scenarios.models import Scenario
from apps.workspaces.access import WorkspaceView, operation
from chaosstudio.data.validation import parse
from chaosstudio.domain.report import Report
from chaosstudio.journal.uploads import UPLOAD_DEPTH, Upload

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    location="header",
    description="The same key with the same body gives the same run again.",
)


def _watched(view: WorkspaceView, pk: UUID) -> Run:
    """The run. Asking about it with a read-write key is a sign of life from its owner."""
    run = Run.find(pk, *BULKY)
    if view.key.can_write and run.status in (Status.ACTIVE, Status.SCORING):
        services.keep_alive(run=run)
    return run


class Runs(WorkspaceView):
    @operation("list_runs", {200: Page[ListedRun]}, query=RunQuery)
    def get(self, request: Request) -> Response:
        query = query_as(RunQuery, request)
        wanted = query.model_dump(exclude={"limit", "after"}, exclude_none=True)
        rows = Run.objects.filter(**wanted).defer(*BULKY, "report")
        return Response(
            page_of(
                rows,
                request,
                query,
                lambda run: ListedRun.of(run, with_endpoints=self.key.can_write),
            )
        )

    @operation("start_run", {201: schemas.Run}, RunInput, parameters=[IDEMPOTENCY_KEY])
    def post(self, request: Request) -> Response:
        given = body_as(RunInput, request)
        run = services.start_run(
            scenario=Scenario.find(given.scenario),
            profile=Profile.find(given.profile) if given.profile else None,
            base_run=Run.find(given.base_run, *BULKY) if given.base_run else None,
            system_name=given.system_name or "",
            seed=given.seed,
            recorded_by=given.recorded_by,
            life_s=given.life_s,
            idempotency_key=request.headers.get("Idempotency-Key", ""),
        )
        return Response(show_run(run, with_endpoints=True), 201)


class OneRun(WorkspaceView):
    @operation("read_run", {200: schemas.Run})
    def get(self, request: Request, pk: UUID) -> Response:
        return Response(show_run(_watched(self, pk), with_endpoints=self.key.can_write))


class Events(WorkspaceView):
    @operation("list_events", {200: Page[schemas.Event]}, query=EventQuery)
    def get(self, request: Request, pk: UUID) -> Response:
        """The run's calls, in the order that they were made."""
        run, query = _watched(self, pk), query_as(EventQuery, request)
        rows = rows_of(run).filter(seq__gt=query.after)
        if query.triggered is not None:
            rows = rows.exclude(fired="") if query.triggered else rows.filter(fired="")
        found = list(judged_events(run, rows[: query.limit + 1]))
        shown = found[: query.limit]
        more = next_url(request, shown[-1].seq) if found[query.limit :] else None
        return Response(Page(results=shown, next=more))

    @operation("send_events", {204: None}, Upload)
    def post(self, request: Request, pk: UUID) -> Response:
        """Add to the record of an active run with `recorded_by: client`. A repeat is harmless."""
        run = _watched(self, pk)
        store_upload(run=run, upload=parse(Upload, json_body(request, depth=UPLOAD_DEPTH)))
        return Response(status=204)


class Completion(WorkspaceView):
    @operation("complete_run", {202: schemas.Run}, Report)
    def post(self, request: Request, pk: UUID) -> Response:
        """End the run and have it judged. Read the run until its status is no longer `scoring`."""
        run = Run.find(pk, *BULKY)
        report = parse(Report, Report.fields_in(json_body(request, lines=True)))
        services.complete_run(run=run, report=report, also_secret=judge_keys())
        return Response(show_run(Run.find(pk, *BULKY), with_endpoints=False), 202)


class Cancellation(WorkspaceView):
    @operation("cancel_run", {200: schemas.Run})
    def post(self, request: Request, pk: UUID) -> Response:
        run = Run.find(pk, *BULKY)
        services.cancel_run(run=run)
        return Response(show_run(run, with_endpoints=False))


urlpatterns = [
    path("runs", Runs.as_view()),
    path("runs/<uuid:pk>", OneRun.as_view()),
    path("runs/<uuid:pk>/events", Events.as_view()),
    path("runs/<uuid:pk>/complete", Completion.as_view()),
    path("runs/<uuid:pk>/cancel", Cancellation.as_view()),
]
