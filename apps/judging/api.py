from uuid import UUID

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.errors import NotFound
from apps.base.paging import Page, PageQuery, page_of
from apps.base.rest import body_as, query_as
from apps.judging import calibrations, judges, schemas, services
from apps.judging.models import Judgement
from apps.judging.schemas import show_judge, show_judgement
from apps.runs import schemas as run_schemas
from apps.runs.models import BULKY, Run
from apps.workspaces.access import WorkspaceView, operation
from chaosstudio.judge.agreement import Calibration, Sample
from chaosstudio.judge.chained import ModelAnswers
from chaosstudio.net.llm.providers import JudgeSpec


class Judge(WorkspaceView):
    @operation("read_judge", {200: schemas.Judge})
    def get(self, request: Request) -> Response:
        """The judge that this workspace's runs get."""
        return Response(show_judge())

    @operation("set_judge", {200: schemas.Judge}, JudgeSpec)
    def put(self, request: Request) -> Response:
        judges.set_judge(workspace=self.workspace, spec=body_as(JudgeSpec, request))
        return Response(show_judge())

    @operation("remove_judge", {204: None})
    def delete(self, request: Request) -> Response:
        """Go back to the installation's judge, or to the built-in one."""
        judges.remove_judge()
        return Response(status=204)


class JudgeCalibration(WorkspaceView):
    @operation("read_calibration", {200: Calibration})
    def get(self, request: Request) -> Response:
        if (latest := calibrations.latest_calibration()) is None:
            raise NotFound("The judge has not been measured. POST here to start.")
        return Response(latest)

    @operation("start_calibration", {202: Calibration}, Sample)
    def post(self, request: Request) -> Response:
        """Measure the workspace's judge. Read this until its status is no longer `running`."""
        sample = body_as(Sample, request)
        job = calibrations.start_calibration(workspace=self.workspace, sample=sample)
        return Response(job.state, 202)


class Rescore(WorkspaceView):
    @operation("rescore_run", {202: run_schemas.Run})
    def post(self, request: Request, pk: UUID) -> Response:
        services.rescore_run(run=Run.find(pk, "trace"))
        return _accepted(pk)


class RunModelAnswers(WorkspaceView):
    @operation("send_model_answers", {202: run_schemas.Run}, ModelAnswers)
    def put(self, request: Request, pk: UUID) -> Response:
        """For `chaosstudio run --judge`. The run is judged again, and each answer is checked."""
        run, answers = Run.find(pk, *BULKY), body_as(ModelAnswers, request)
        services.store_model_answers(run=run, answers=answers)
        return _accepted(pk)


class VerdictOverride(WorkspaceView):
    @operation("override_verdict", {202: run_schemas.Run}, schemas.OverrideInput)
    def put(self, request: Request, pk: UUID, seq: int) -> Response:
        """Give the event's episode a verdict of your own. The run is then scored again."""
        run, given = Run.find(pk, *BULKY), body_as(schemas.OverrideInput, request)
        services.override_verdict(
            run=run, seq=seq, classification=given.classification, reason=given.reason
        )
        return _accepted(pk)

    @operation("withdraw_override", {202: run_schemas.Run})
    def delete(self, request: Request, pk: UUID, seq: int) -> Response:
        services.override_verdict(run=Run.find(pk, *BULKY), seq=seq, classification=None)
        return _accepted(pk)


def _accepted(pk: UUID) -> Response:
    return Response(run_schemas.show_run(Run.find(pk, *BULKY), with_endpoints=False), 202)


class Judgements(WorkspaceView):
    @operation("list_judgements", {200: Page[schemas.Judgement]}, query=PageQuery)
    def get(self, request: Request, pk: UUID) -> Response:
        """Each time that the run was judged, newest first."""
        rows = Judgement.objects.filter(run=Run.find(pk, *BULKY))
        return Response(page_of(rows, request, query_as(PageQuery, request), show_judgement))


urlpatterns = [
    path("judge", Judge.as_view()),
    path("judge/calibration", JudgeCalibration.as_view()),
    path("runs/<uuid:pk>/rescore", Rescore.as_view()),
    path("runs/<uuid:pk>/model-answers", RunModelAnswers.as_view()),
    path("runs/<uuid:pk>/events/<int:seq>/verdict", VerdictOverride.as_view()),
    path("runs/<uuid:pk>/judgements", Judgements.as_view()),
]
