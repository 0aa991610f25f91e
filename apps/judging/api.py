from uuid import UUID

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.paging import Page, PageQuery, page_of
from apps.base.rest import body_as, query_as
from apps.judging import judges, schemas, services
from apps.judging.models import Judgement
from apps.judging.schemas import show_judge, show_judgement
from apps.runs import schemas as run_schemas
from apps.runs.models import BULKY, Run
from apps.workspaces.access import WorkspaceView, operation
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


class Rescoring(WorkspaceView):
    @operation("rescore_run", {202: run_schemas.Run})
    def post(self, request: Request, pk: UUID) -> Response:
        services.rescore_run(run=Run.find(pk, "trace"))
        return Response(run_schemas.show_run(Run.find(pk, *BULKY), with_endpoints=False), 202)


class Judgements(WorkspaceView):
    @operation("list_judgements", {200: Page[schemas.Judgement]}, query=PageQuery)
    def get(self, request: Request, pk: UUID) -> Response:
        """Each time that the run was judged, newest first."""
        rows = Judgement.objects.filter(run=Run.find(pk, *BULKY))
        return Response(page_of(rows, request, query_as(PageQuery, request), show_judgement))


urlpatterns = [
    path("judge", Judge.as_view()),
    path("runs/<uuid:pk>/rescore", Rescoring.as_view()),
    path("runs/<uuid:pk>/judgements", Judgements.as_view()),
]
