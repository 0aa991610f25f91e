from uuid import UUID

from django.urls import path
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.rest import body_as
from apps.diagnosis import models, previews
from apps.diagnosis.postmortems import Analysis, analysis_of, retry_postmortem
from apps.diagnosis.schemas import Backtest
from apps.runs.models import BULKY, Run
from apps.scenarios.models import Scenario
from apps.verifiers.models import VerifierSpec
from apps.workspaces.access import WorkspaceView, operation
from chaosstudio.data.base_models import Spec


class PreviewInput(VerifierSpec):
    scenario: UUID


class DraftInput(Spec):
    run: UUID
    event: int | None = Field(None, ge=1, le=2**31 - 1)
    """Any event of the episode. By default, the run's worst."""


class Preview(Backtest):
    id: UUID
    scenario: UUID


def _shown(row: models.Preview) -> Preview:
    return Preview(**vars(row.state), id=row.pk, scenario=row.scenario_id)


class RootCause(WorkspaceView):
    @operation("read_root_cause", {200: Analysis})
    def get(self, request: Request, pk: UUID) -> Response:
        return Response(analysis_of(Run.find(pk, *BULKY)))


class Postmortem(WorkspaceView):
    @operation("retry_postmortem", {202: Analysis})
    def post(self, request: Request, pk: UUID) -> Response:
        """Ask the model again for one that failed."""
        retry_postmortem(run=(run := Run.find(pk, *BULKY)))
        return Response(analysis_of(run), 202)


class Drafts(WorkspaceView):
    @operation("draft_verifier", {201: Preview}, DraftInput)
    def post(self, request: Request) -> Response:
        """A rule that catches a verdict below 100 points, with its preview. Nothing is saved."""
        given = body_as(DraftInput, request)
        started = previews.start_draft(run=Run.find(given.run, *BULKY), seq=given.event)
        return Response(_shown(previews.wait_for_preview(started.pk)), 201)


class Previews(WorkspaceView):
    @operation("preview_verifier", {201: Preview}, PreviewInput)
    def post(self, request: Request) -> Response:
        """Which past runs a rule would catch. Read it by its id while it is `running`."""
        given = body_as(PreviewInput, request)
        started = previews.start_preview(scenario=Scenario.find(given.scenario), rule=given.rule)
        return Response(_shown(previews.wait_for_preview(started.pk)), 201)


class OnePreview(WorkspaceView):
    @operation("read_preview", {200: Preview})
    def get(self, request: Request, pk: UUID) -> Response:
        return Response(_shown(models.Preview.find(pk)))


urlpatterns = [
    path("runs/<uuid:pk>/root-cause", RootCause.as_view()),
    path("runs/<uuid:pk>/postmortem", Postmortem.as_view()),
    path("verifiers/drafts", Drafts.as_view()),
    path("verifiers/previews", Previews.as_view()),
    path("verifiers/previews/<uuid:pk>", OnePreview.as_view()),
]
