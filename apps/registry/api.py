from datetime import datetime
from typing import Annotated
from uuid import UUID

from django.http import HttpResponse
from pydantic import Field

from apps.base.paging import Page, PageQuery, ordered_page_of, page_of
from apps.experiments.models import Experiment
from apps.registry import files, listings, models, services
from apps.registry.services import Placement, Publication
from apps.scenarios import schemas
from apps.scenarios.models import Scenario
from apps.workspaces.access import ApiRequest, route
from apps.workspaces.models import Workspace
from chaosstudio.data.base_models import Label, Record, Spec
from chaosstudio.registry.content import BenchmarkFile, Content
from chaosstudio.registry.lines import Difference, differences


class RegistryQuery(PageQuery):
    name: Label | None = None
    """A part of it, in any letter case."""


class ResultsQuery(PageQuery):
    limit: int = Field(1000, ge=1, le=1000)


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
    is_suspended: bool
    """One of its runs has lost its verdict, so only its own workspace sees it until a rescore."""
    created_at: datetime


def _shown(row: models.Benchmark, workspace: Workspace) -> Benchmark:
    own = {"publisher": row.workspace.name, "is_own": row.workspace_id == workspace.pk}
    held = {"notes": row.file.notes, "content": row.file.content, "url": row.url}
    return Benchmark.model_validate({**vars(row), **own, **held})


def _result(row: models.Listing, workspace: Workspace) -> Result:
    own = {"workspace": row.workspace.name, "is_own": row.workspace_id == workspace.pk}
    return Result.model_validate({**vars(row), **own, "benchmark": row.benchmark_id})


Visible = Annotated[
    models.Benchmark, lambda request, pk: models.Benchmark.find_for(request.workspace, pk)
]
"""A benchmark of any workspace, if it is open to this one."""


@route("GET registry")
def list_benchmarks(request: ApiRequest, query: RegistryQuery) -> Page[ListedBenchmark]:
    """Every version that is open to the workspace."""
    seen = models.Benchmark.seen_by(request.workspace)

    def listed(row: models.Benchmark) -> ListedBenchmark:
        return ListedBenchmark.model_validate(vars(_shown(row, request.workspace)))

    rows = seen.filter(name__icontains=query.name or "")
    return page_of(rows, request, query, listed, among=seen)


@route("POST registry", 201)
def publish_benchmark(request: ApiRequest, body: Publication) -> Benchmark:
    made = services.publish(scenario=Scenario.find(body.scenario), publication=body)
    return _shown(made, request.workspace)


@route("POST registry/import", 201)
def import_benchmark(request: ApiRequest, body: BenchmarkFile) -> Benchmark:
    made = services.import_benchmark(workspace=request.workspace, file=body)
    return _shown(made, request.workspace)


@route("GET registry/<uuid:pk>")
def read_benchmark(request: ApiRequest, benchmark: Visible) -> Benchmark:
    return _shown(benchmark, request.workspace)


@route("PATCH registry/<uuid:pk>")
def set_benchmark_visibility(own: models.Benchmark, body: Audience) -> Benchmark:
    """Only its publisher can, and nothing else about it changes."""
    services.set_visibility(benchmark=own, visibility=body.visibility)
    return _shown(own, own.workspace)


@route("GET registry/<uuid:pk>/changes")
def list_benchmark_changes(
    request: ApiRequest, row: Visible, query: ChangesQuery
) -> Page[Difference]:
    earlier = services.other_version(row, request.workspace, query.since)
    return Page(results=differences(earlier.file.content, row.file.content) if earlier else [])


@route("GET registry/<uuid:pk>/export.json", responses={200: BenchmarkFile})
def export_benchmark(benchmark: Visible) -> HttpResponse:
    return files.export_of(benchmark)


@route("GET registry/<uuid:pk>/chaos.yaml", responses={(200, "application/yaml"): str})
def benchmark_as_experiment_file(benchmark: Visible) -> HttpResponse:
    return files.experiment_file_of(benchmark)


@route("POST registry/<uuid:pk>/install", 201)
def install_benchmark(request: ApiRequest, row: Visible, body: Placement) -> schemas.Scenario:
    """As a new scenario, with its profiles, verifiers and gate."""
    made = services.install(workspace=request.workspace, benchmark=row, placement=body)
    return schemas.show_scenario(made)


@route("GET registry/<uuid:pk>/results")
def list_benchmark_results(
    request: ApiRequest, benchmark: Visible, query: ResultsQuery
) -> Page[Result]:
    """The best first."""
    return ordered_page_of(
        benchmark.listings(), request, query, lambda row: _result(row, request.workspace)
    )


@route("POST registry/<uuid:pk>/results", 201)
def list_a_result(request: ApiRequest, benchmark: Visible, body: ResultInput) -> Result:
    """Show it, with the workspace's name, to whoever sees the benchmark."""
    made = listings.list_result(benchmark=benchmark, experiment=Experiment.find(body.experiment))
    return _result(made, request.workspace)


@route("GET registry/results")
def list_own_results(request: ApiRequest, query: PageQuery) -> Page[Result]:
    """All that the workspace has listed, also on benchmarks that it can no longer see."""
    rows = models.Listing.objects.select_related("workspace")
    return page_of(rows, request, query, lambda row: _result(row, request.workspace))


@route("DELETE registry/results/<uuid:pk>")
def unlist_a_result(listing: models.Listing) -> None:
    listings.unlist_result(listing=listing)
