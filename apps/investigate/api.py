from django.http import HttpResponse
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.spreadsheets import csv_response
from apps.investigate.counting import EpisodeQuery, Investigation, csv_rows, investigate
from apps.workspaces.access import WorkspaceView, operation


class Investigate(WorkspaceView):
    @operation("investigate", {200: Investigation}, query=EpisodeQuery)
    def get(self, request: Request) -> Response:
        """How many episodes fit the filters, by the dimensions of `group_by`."""
        return Response(investigate(EpisodeQuery.from_query(request.GET)))


class Spreadsheet(WorkspaceView):
    @operation("investigate_as_csv", {(200, "text/csv"): str}, query=EpisodeQuery)
    def get(self, request: Request) -> HttpResponse:
        return csv_response(
            "episodes.csv", csv_rows(investigate(EpisodeQuery.from_query(request.GET)))
        )


urlpatterns = [
    path("investigate", Investigate.as_view()),
    path("investigate.csv", Spreadsheet.as_view()),
]
