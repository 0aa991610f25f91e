from django.http import HttpResponse

from apps.base.spreadsheets import csv_response
from apps.investigate import counting
from apps.investigate.counting import EpisodeQuery, Investigation, csv_rows
from apps.workspaces.access import ApiRequest, route


@route("GET investigate", query=EpisodeQuery)
def investigate(request: ApiRequest) -> Investigation:
    """How many episodes fit the filters, by the dimensions of `group_by`."""
    return counting.investigate(EpisodeQuery.from_query(request.GET))


@route("GET investigate.csv", query=EpisodeQuery, responses={(200, "text/csv"): str})
def investigate_as_csv(request: ApiRequest) -> HttpResponse:
    return csv_response("episodes.csv", csv_rows(investigate(request)))
