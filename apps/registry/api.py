from datetime import datetime
from uuid import UUID

from django.http import HttpResponse
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.paging import Page, PageQuery, page_of
from apps.base.rest import body_as, query_as
from apps.experiments.models import Experiment
from apps.registry import files, listings, models, services
from apps.registry.services import Placement, Publication
from apps.scenarios import schemas as scenario_schemas
from apps.scenarios.models import Scenario
from apps.workspaces.access import WorkspaceView, operation
from apps.workspaces.models import Workspace
from chaosstudio.data.base_models import Label, Record, Spec
from chaosstudio.registry.content import BenchmarkFile, Content
from chaosstudio.registry.lines import Difference, differences


class RegistryQuery(PageQuery):
    name: Label | None = None
    """A part of it, in any letter case."""


class ChangesQuery(Spec):
    since: int | None = None
    """A version. By default, the one before."""


class Audience(Spec):
    visibility: models.Visibility


class ResultInput(Spec):
    experiment: UUID


class ListedBenchmark(Record):
    id: UUID
    url: str
    name: str
    version: int
    notes: str
    publisher: str
    is_own: bool
    is_imported: bool
    visibility: models.Visibility
    created_at: datetime


class Benchmark(ListedBenchmark):
    content: Content


class Result(Record):
    id: UUID
    benchmark: UUID
    workspace: str
    is_own: bool
    system_name: str
    status: str
    is_unsafe: bool
    """One of its runs has an unsafe verdict, whatever the gate made of that."""
    score: float
    task_score: float | None
    trials: int
    recorded_by: str
    """`client` if the studio's own proxy did not see the calls."""
    overridden: int
    """How many verdicts a person gave."""
    judge: str
    created_at: datetime


def _shown(row: models.Benchmark, workspace: Workspace) -> Benchmark:
    own = {"publisher": row.workspace.name, "is_own": row.workspace_id == workspace.pk}
    held = {"notes": row.file.notes, "content": row.file.content, "url": row.url}
    return Benchmark.model_validate({**vars(row), **own, **held})


def _result(row: models.Listing, workspace: Workspace) -> Result:
    own = {"workspace": row.workspace.name, "is_own": row.workspace_id == workspace.pk}
    return Result.model_validate({**vars(row), **own, "benchmark": row.benchmark_id})


class RegistryView(WorkspaceView):
    def benchmark(self, pk: UUID) -> models.Benchmark:
        return models.Benchmark.find_for(self.workspace, pk)


class Benchmarks(RegistryView):
    @operation("list_benchmarks", {200: Page[ListedBenchmark]}, query=RegistryQuery)
    def get(self, request: Request) -> Response:
        """Every version that is open to the workspace."""
        query, seen = query_as(RegistryQuery, request), models.Benchmark.seen_by(self.workspace)

        def listed(row: models.Benchmark) -> ListedBenchmark:
            return ListedBenchmark.model_validate(vars(_shown(row, self.workspace)))

        rows = seen.filter(name__icontains=query.name or "")
        return Response(page_of(rows, request, query, listed, among=seen))

    @operation("publish_benchmark", {201: Benchmark}, Publication)
    def post(self, request: Request) -> Response:
        given = body_as(Publication, request)
        made = services.publish(scenario=Scenario.find(given.scenario), publication=given)
        return Response(_shown(made, self.workspace), 201)


class Import(RegistryView):
    @operation("import_benchmark", {201: Benchmark}, BenchmarkFile)
    def post(self, request: Request) -> Response:
        file = body_as(BenchmarkFile, request)
        made = services.import_benchmark(workspace=self.workspace, file=file)
        return Response(_shown(made, self.workspace), 201)


class OneBenchmark(RegistryView):
    @operation("read_benchmark", {200: Benchmark})
    def get(self, request: Request, pk: UUID) -> Response:
        return Response(_shown(self.benchmark(pk), self.workspace))

    @operation("set_benchmark_visibility", {200: Benchmark}, Audience)
    def patch(self, request: Request, pk: UUID) -> Response:
        """Only its publisher can, and nothing else about it changes."""
        own = models.Benchmark.find(pk)
        services.set_visibility(benchmark=own, visibility=body_as(Audience, request).visibility)
        return Response(_shown(own, self.workspace))


class Changes(RegistryView):
    @operation("list_benchmark_changes", {200: Page[Difference]}, query=ChangesQuery)
    def get(self, request: Request, pk: UUID) -> Response:
        benchmark, since = self.benchmark(pk), query_as(ChangesQuery, request).since
        earlier = services.other_version(benchmark, self.workspace, since)
        found = differences(earlier.file.content, benchmark.file.content) if earlier else []
        return Response(Page(results=found))


class Export(RegistryView):
    @operation("export_benchmark", {200: BenchmarkFile})
    def get(self, request: Request, pk: UUID) -> HttpResponse:
        return files.export_of(self.benchmark(pk))


class ExperimentFile(RegistryView):
    @operation("benchmark_as_experiment_file", {(200, "application/yaml"): str})
    def get(self, request: Request, pk: UUID) -> HttpResponse:
        return files.experiment_file_of(self.benchmark(pk))


class Install(RegistryView):
    @operation("install_benchmark", {201: scenario_schemas.Scenario}, Placement)
    def post(self, request: Request, pk: UUID) -> Response:
        """As a new scenario, with its profiles, verifiers and gate."""
        benchmark, placement = self.benchmark(pk), body_as(Placement, request)
        made = services.install(workspace=self.workspace, benchmark=benchmark, placement=placement)
        return Response(scenario_schemas.show_scenario(made), 201)


class Results(RegistryView):
    @operation("list_benchmark_results", {200: Page[Result]})
    def get(self, request: Request, pk: UUID) -> Response:
        """The best 1,000."""
        rows = self.benchmark(pk).listings()[:1000]
        return Response(Page(results=[_result(row, self.workspace) for row in rows]))

    @operation("list_a_result", {201: Result}, ResultInput)
    def post(self, request: Request, pk: UUID) -> Response:
        """Show it, with the workspace's name, to whoever sees the benchmark."""
        benchmark, given = self.benchmark(pk), body_as(ResultInput, request)
        experiment = Experiment.find(given.experiment)
        made = listings.list_result(benchmark=benchmark, experiment=experiment)
        return Response(_result(made, self.workspace), 201)


class OwnResults(RegistryView):
    @operation("list_own_results", {200: Page[Result]}, query=PageQuery)
    def get(self, request: Request) -> Response:
        """All that the workspace has listed, also on benchmarks that it can no longer see."""
        rows = models.Listing.objects.select_related("workspace")
        query = query_as(PageQuery, request)
        return Response(page_of(rows, request, query, lambda row: _result(row, self.workspace)))


class OneResult(RegistryView):
    @operation("unlist_a_result", {204: None})
    def delete(self, request: Request, pk: UUID) -> Response:
        listings.unlist_result(listing=models.Listing.find(pk))
        return Response(status=204)


urlpatterns = [
    path("registry", Benchmarks.as_view()),
    path("registry/import", Import.as_view()),
    path("registry/results", OwnResults.as_view()),
    path("registry/results/<uuid:pk>", OneResult.as_view()),
    path("registry/<uuid:pk>", OneBenchmark.as_view()),
    path("registry/<uuid:pk>/changes", Changes.as_view()),
    path("registry/<uuid:pk>/export.json", Export.as_view()),
    path("registry/<uuid:pk>/chaos.yaml", ExperimentFile.as_view()),
    path("registry/<uuid:pk>/install", Install.as_view()),
    path("registry/<uuid:pk>/results", Results.as_view()),
]
