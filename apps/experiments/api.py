from datetime import datetime
from typing import Annotated
from uuid import UUID

from django.http import HttpResponseBase

from apps.base.errors import Conflict
from apps.base.paging import Page, PageQuery, page_of
from apps.comparison.api import PDF_OR_PENDING, file_or_pending
from apps.experiments import services
from apps.experiments.models import Experiment
from apps.experiments.packet import fetch_packet
from apps.experiments.results import origin_of, show_experiment
from apps.runs import schemas
from apps.runs.api import IDEMPOTENCY_KEY
from apps.runs.models import RecordedBy, SlimRun
from apps.workspaces.access import ApiRequest, route
from chaosstudio.data.base_models import Label, Prose, Record, Spec
from chaosstudio.engine.experiments import result
from chaosstudio.engine.experiments.origin import RunOrigin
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


def _run_by_the_client(request: ApiRequest, pk: UUID) -> Experiment:
    if (experiment := Experiment.find(pk)).recorded_by != RecordedBy.CLIENT:
        raise Conflict("The studio runs this experiment itself.")
    return experiment


ClientExperiment = Annotated[Experiment, _run_by_the_client]


@route("GET experiments")
def list_experiments(request: ApiRequest, query: ExperimentQuery) -> Page[ListedExperiment]:
    rows = Experiment.objects.filter(**query.filters).defer("plan", "lineup", "conclusion")
    return page_of(rows, request, query, _listed)


@route("POST experiments", 201, headers=[IDEMPOTENCY_KEY])
def start_experiment(request: ApiRequest, body: ExperimentPlan) -> result.Experiment:
    key = request.headers.get("Idempotency-Key", "")
    started = services.start_experiment(workspace=request.workspace, plan=body, idempotency_key=key)
    return show_experiment(started)


@route("GET experiments/<uuid:pk>")
def read_experiment(experiment: Experiment) -> result.Experiment:
    return show_experiment(experiment)


@route("GET runs/<uuid:pk>/origin")
def read_run_origin(run: SlimRun) -> RunOrigin:
    """The experiment that made a run, and the command that started it."""
    return origin_of(run.pk)


@route("PUT experiments/<uuid:pk>/profiles")
def set_experiment_profiles(experiment: ClientExperiment, body: PlannedProfiles) -> None:
    services.set_profiles(experiment=experiment, lineup=body)


@route("POST experiments/<uuid:pk>/runs", 201)
def start_experiment_run(experiment: ClientExperiment, body: TrialKey) -> schemas.Run:
    """A run that the client records.

    The same body gives the same run again, and keeps it alive.
    """
    run = services.start_trial(experiment=experiment, key=body)
    return schemas.show_run(run, with_endpoints=False)


@route("POST experiments/<uuid:pk>/complete")
def complete_experiment(experiment: Experiment, body: Ending) -> result.Experiment:
    """Apply the gate, once the runs have been judged."""
    services.end_experiment(experiment=experiment, problem=body.problem)
    return show_experiment(Experiment.find(experiment.pk))


@route("POST experiments/<uuid:pk>/cancel")
def cancel_experiment(pk: UUID) -> result.Experiment:
    services.end_experiment(experiment=Experiment.find(pk), cancelled=True)
    return show_experiment(Experiment.find(pk))


@route("GET experiments/<uuid:pk>/export.pdf", responses=PDF_OR_PENDING)
def export_experiment_pdf(experiment: Experiment) -> HttpResponseBase:
    return file_or_pending(fetch_packet(experiment=experiment))
