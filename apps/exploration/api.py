from uuid import UUID

from django.http import HttpResponseBase
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.errors import Conflict
from apps.base.paging import Page, PageQuery, page_of
from apps.base.rest import body_as, query_as
from apps.comparison.api import Pending, file_or_pending
from apps.exploration import services
from apps.exploration.models import Exploration
from apps.exploration.packet import fetch_report
from apps.monitors.models import Monitor
from apps.runs.api import IDEMPOTENCY_KEY
from apps.scenarios.models import Scenario
from apps.workspaces.access import WorkspaceView, operation
from chaosstudio.engine.search import report
from chaosstudio.engine.search.checkpoint import Checkpoint, Progress, Resumption
from chaosstudio.engine.search.plan import ExplorationPlan


class ExplorationQuery(PageQuery):
    scenario: UUID | None = None
    state: report.SearchState | None = None


class Explorations(WorkspaceView):
    @operation("list_explorations", {200: Page[report.Exploration]}, query=ExplorationQuery)
    def get(self, request: Request) -> Response:
        query = query_as(ExplorationQuery, request)
        wanted = query.model_dump(exclude={"limit", "after"}, exclude_none=True)
        rows = Exploration.objects.filter(**wanted)
        return Response(page_of(rows, request, query, lambda row: row.shown))

    @operation(
        "start_exploration",
        {201: report.Exploration},
        ExplorationPlan,
        parameters=[IDEMPOTENCY_KEY],
    )
    def post(self, request: Request) -> Response:
        """A search whose runs the client plays, as `chaosstudio explore` does."""
        started = services.start_for_a_client(
            workspace=self.workspace,
            plan=body_as(ExplorationPlan, request),
            idempotency_key=request.headers.get("Idempotency-Key", ""),
        )
        return Response(started.shown, 201)


class OfAMonitor(WorkspaceView):
    @operation("explore_monitored_agent", {201: report.Exploration}, services.SearchRequest)
    def post(self, request: Request, pk: UUID) -> Response:
        """A search that the workers play against the monitor's agent."""
        monitor, body = Monitor.find(pk), body_as(services.SearchRequest, request)
        return Response(services.start_on_a_monitor(monitor=monitor, request=body).shown, 201)


class OfAScenario(WorkspaceView):
    @operation("explore_agent", {201: report.Exploration}, services.AgentSearchRequest)
    def post(self, request: Request, pk: UUID) -> Response:
        """Have the workers run a search of this scenario on an agent with an HTTP address."""
        scenario, body = Scenario.find(pk), body_as(services.AgentSearchRequest, request)
        return Response(services.start_on_an_agent(scenario=scenario, request=body).shown, 201)


class OneExploration(WorkspaceView):
    @operation("read_exploration", {200: report.Exploration})
    def get(self, request: Request, pk: UUID) -> Response:
        return Response(Exploration.find(pk).shown)


class Log(WorkspaceView):
    @operation("read_exploration_log", {200: Checkpoint})
    def get(self, request: Request, pk: UUID) -> Response:
        """Its plan, and what each of its runs showed."""
        return Response(services.checkpoint_of(Exploration.find(pk)))

    @operation("save_exploration_progress", {200: report.Exploration}, Progress)
    def post(self, request: Request, pk: UUID) -> Response:
        if (exploration := Exploration.find(pk)).is_run_by_the_studio:
            raise Conflict("The studio runs this search itself.")
        progress = body_as(Progress, request)
        return Response(services.save_progress(exploration=exploration, progress=progress).shown)


class Stopping(WorkspaceView):
    @operation("stop_exploration", {200: report.Exploration})
    def post(self, request: Request, pk: UUID) -> Response:
        services.stop_exploration(exploration=Exploration.find(pk))
        return Response(Exploration.find(pk).shown)


class Resuming(WorkspaceView):
    @operation("resume_exploration", {200: report.Exploration}, Resumption)
    def post(self, request: Request, pk: UUID) -> Response:
        exploration, resumption = Exploration.find(pk), body_as(Resumption, request)
        resumed = services.resume_exploration(exploration=exploration, resumption=resumption)
        return Response(resumed.shown)


class PdfExport(WorkspaceView):
    @operation("export_exploration_pdf", {(200, "application/pdf"): bytes, 202: Pending})
    def get(self, request: Request, pk: UUID) -> HttpResponseBase:
        return file_or_pending(fetch_report(exploration=Exploration.find(pk)))


urlpatterns = [
    path("explorations", Explorations.as_view()),
    path("explorations/<uuid:pk>", OneExploration.as_view()),
    path("explorations/<uuid:pk>/log", Log.as_view()),
    path("explorations/<uuid:pk>/stop", Stopping.as_view()),
    path("explorations/<uuid:pk>/resume", Resuming.as_view()),
    path("explorations/<uuid:pk>/export.pdf", PdfExport.as_view()),
    path("monitors/<uuid:pk>/explore", OfAMonitor.as_view()),
    path("scenarios/<uuid:pk>/explore", OfAScenario.as_view()),
]
