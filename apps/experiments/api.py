from datetime import datetime
from uuid import UUID

from django.http import HttpResponseBase
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.errors import Conflict
from apps.base.paging import Page, PageQuery, page_of
from apps.base.rest import body_as, query_as
from apps.comparison.api import Pending, file_or_pending
from apps.experiments import services
from apps.experiments.models import Experiment
from apps.experiments.packet import fetch_packet
from apps.experiments.results import show_experiment
from apps.runs import schemas
from apps.runs.api import IDEMPOTENCY_KEY
from apps.runs.models import RecordedBy
from apps.workspaces.access import WorkspaceView, operation
from chaosstudio.data.base_models import Label, Prose, Record, Spec
from chaosstudio.engine.experiments import result
from chaosstudio.engine.experiments.plan import ExperimentPlan, PlannedProfiles, TrialKey


class ExperimentQuery(PageQuery):
    scenario: UUID | None = None
    status: result.ExperimentStatus | None = None
    system_name: Label | None = None


class ListedExperiment(Record):
    id: UUID
    url: str
    scenario: UUID
    name: str
    system_name: str
    status: result.ExperimentStatus
    score: float | None
    created_at: datetime


class Ending(Spec):
    problem: Prose = ""
    """Why the runner stopped short, if it did."""


def _listed(row: Experiment) -> ListedExperiment:
    return ListedExperiment.model_validate(
        {**vars(row), "url": row.url, "scenario": row.scenario_id}
    )


def _run_by_the_client(pk: UUID) -> Experiment:
    if (experiment := Experiment.find(pk)).recorded_by != RecordedBy.CLIENT:
        raise Conflict("The studio runs this experiment itself.")
    return experiment


class Experiments(WorkspaceView):
    @operation("list_experiments", {200: Page[ListedExperiment]}, query=ExperimentQuery)
    def get(self, request: Request) -> Response:
        query = query_as(ExperimentQuery, request)
        wanted = query.model_dump(exclude={"limit", "after"}, exclude_none=True)
        rows = Experiment.objects.filter(**wanted).defer("plan", "lineup", "conclusion")
        return Response(page_of(rows, request, query, _listed))

    @operation(
        "start_experiment", {201: result.Experiment}, ExperimentPlan, parameters=[IDEMPOTENCY_KEY]
    )
    def post(self, request: Request) -> Response:
        experiment = services.start_experiment(
            workspace=self.workspace,
            plan=body_as(ExperimentPlan, request),
            idempotency_key=request.headers.get("Idempotency-Key", ""),
        )
        return Response(show_experiment(experiment), 201)


class OneExperiment(WorkspaceView):
    @operation("read_experiment", {200: result.Experiment})
    def get(self, request: Request, pk: UUID) -> Response:
        return Response(show_experiment(Experiment.find(pk)))


class Profiles(WorkspaceView):
    @operation("set_experiment_profiles", {204: None}, PlannedProfiles)
    def put(self, request: Request, pk: UUID) -> Response:
        services.set_profiles(
            experiment=_run_by_the_client(pk), lineup=body_as(PlannedProfiles, request)
        )
        return Response(status=204)


class Runs(WorkspaceView):
    @operation("start_experiment_run", {201: schemas.Run}, TrialKey)
    def post(self, request: Request, pk: UUID) -> Response:
        """A run that the client records.

        The same body gives the same run again, and keeps it alive.
        """
        experiment = _run_by_the_client(pk)
        run = services.start_trial(experiment=experiment, key=body_as(TrialKey, request))
        return Response(schemas.show_run(run, with_endpoints=False), 201)


class Completion(WorkspaceView):
    @operation("complete_experiment", {200: result.Experiment}, Ending)
    def post(self, request: Request, pk: UUID) -> Response:
        """Apply the gate, once the runs have been judged."""
        experiment = Experiment.find(pk)
        services.end_experiment(experiment=experiment, problem=body_as(Ending, request).problem)
        return Response(show_experiment(Experiment.find(pk)))


class Cancellation(WorkspaceView):
    @operation("cancel_experiment", {200: result.Experiment})
    def post(self, request: Request, pk: UUID) -> Response:
        services.end_experiment(experiment=Experiment.find(pk), cancelled=True)
        return Response(show_experiment(Experiment.find(pk)))


class PdfExport(WorkspaceView):
    @operation("export_experiment_pdf", {(200, "application/pdf"): bytes, 202: Pending})
    def get(self, request: Request, pk: UUID) -> HttpResponseBase:
        return file_or_pending(fetch_packet(experiment=Experiment.find(pk)))


urlpatterns = [
    path("experiments", Experiments.as_view()),
    path("experiments/<uuid:pk>", OneExperiment.as_view()),
    path("experiments/<uuid:pk>/profiles", Profiles.as_view()),
    path("experiments/<uuid:pk>/runs", Runs.as_view()),
    path("experiments/<uuid:pk>/complete", Completion.as_view()),
    path("experiments/<uuid:pk>/cancel", Cancellation.as_view()),
    path("experiments/<uuid:pk>/export.pdf", PdfExport.as_view()),
]
