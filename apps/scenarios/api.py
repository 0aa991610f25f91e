from functools import partial
from uuid import UUID

from django.db import transaction
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.paging import ArchiveQuery, Page, PageQuery, page_of
from apps.base.rest import body_as, patched, query_as
from apps.scenarios import endpoints, schemas, services
from apps.scenarios.models import Scenario
from apps.scenarios.revisions import revisions_of
from apps.scenarios.schemas import ScenarioInput, show_scenario
from apps.workspaces.access import WorkspaceView, operation


class Scenarios(WorkspaceView):
    @operation("list_scenarios", {200: Page[schemas.Scenario]}, query=ArchiveQuery)
    def get(self, request: Request) -> Response:
        query = query_as(ArchiveQuery, request)
        rows = Scenario.objects.filter(archived=query.archived)
        return Response(page_of(rows, request, query, show_scenario))

    @operation("create_scenario", {201: schemas.Scenario}, ScenarioInput)
    def post(self, request: Request) -> Response:
        spec = body_as(ScenarioInput, request)
        scenario = services.create_scenario(workspace=self.workspace, spec=spec)
        return Response(show_scenario(scenario), 201)


class OneScenario(WorkspaceView):
    @operation("read_scenario", {200: schemas.Scenario})
    def get(self, request: Request, pk: UUID) -> Response:
        return Response(show_scenario(Scenario.find(pk)))

    @operation("replace_scenario", {200: schemas.Scenario}, ScenarioInput)
    def put(self, request: Request, pk: UUID) -> Response:
        scenario = Scenario.find(pk)
        spec = patched(ScenarioInput, show_scenario(scenario).model_dump(), request)
        with transaction.atomic():
            scenario = services.change_scenario(scenario=scenario, spec=spec)
            services.archive_scenario(scenario=scenario, archived=spec.archived)
        return Response(show_scenario(scenario))

    @operation("change_scenario", {200: schemas.Scenario}, {"application/json": {"type": "object"}})
    def patch(self, request: Request, pk: UUID) -> Response:
        """Replace only the top-level fields that are given. `archived: false` restores."""
        return self.put(request, pk)

    @operation("archive_scenario", {204: None})
    def delete(self, request: Request, pk: UUID) -> Response:
        """Archive the scenario. Its runs stay."""
        services.archive_scenario(scenario=Scenario.find(pk))
        return Response(status=204)


class Discovery(WorkspaceView):
    @operation("discover_tools", {200: schemas.Scenario})
    def post(self, request: Request, pk: UUID) -> Response:
        """Read the targets' tool lists into `discovered_tools`."""
        return Response(show_scenario(services.discover_tools(scenario=Scenario.find(pk))))


class Revisions(WorkspaceView):
    @operation("list_revisions", {200: Page[schemas.Revision]}, query=PageQuery)
    def get(self, request: Request, pk: UUID) -> Response:
        scenario, query = Scenario.find(pk), query_as(PageQuery, request)
        show = partial(schemas.Revision.of, current=scenario)
        return Response(page_of(revisions_of(scenario), request, query, show))

    @operation("restore_revision", {200: schemas.Scenario}, schemas.Restoring)
    def post(self, request: Request, pk: UUID) -> Response:
        """Make an earlier revision, or an experiment file's, the current one."""
        scenario, number = Scenario.find(pk), body_as(schemas.Restoring, request).number
        return Response(show_scenario(services.restore_revision(scenario=scenario, number=number)))


class StableEndpoint(WorkspaceView):
    @operation("open_stable_endpoint", {200: schemas.StableEndpoint})
    def post(self, request: Request, pk: UUID) -> Response:
        """URLs that outlive runs. They are made once, and asking again gives the same."""
        services.require_in_use(scenario := Scenario.find(pk))
        opened = endpoints.open_endpoint(scenario=scenario)
        return Response(schemas.StableEndpoint(endpoints=opened.stable_endpoints))

    @operation("revoke_stable_endpoint", {204: None})
    def delete(self, request: Request, pk: UUID) -> Response:
        endpoints.revoke_endpoint(scenario=Scenario.find(pk))
        return Response(status=204)


urlpatterns = [
    path("scenarios/<uuid:pk>/endpoint", StableEndpoint.as_view()),
    path("scenarios/<uuid:pk>/revisions", Revisions.as_view()),
    path("scenarios", Scenarios.as_view()),
    path("scenarios/<uuid:pk>", OneScenario.as_view()),
    path("scenarios/<uuid:pk>/discover", Discovery.as_view()),
]
