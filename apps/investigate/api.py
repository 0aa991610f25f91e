from datetime import datetime
from uuid import UUID

from django.http import HttpResponse

from apps.base.paging import PageQuery, page_of
from apps.base.spreadsheets import csv_response
from apps.investigate.counting import Count, Dimension, EpisodeQuery, Group, csv_rows, groups_of
from apps.runs.models import Run
from apps.workspaces.access import ApiRequest, route
from chaosstudio.data.base_models import Record

MAX_GROUPS, RUNS_PER_PAGE = 10_000, 25


class FoundRun(Record):
    id: UUID
    url: str
    title: str
    scenario_name: str
    system_name: str
    score: float | None
    overridden: int
    """How many of its verdicts a person gave."""
    created_at: datetime


class Investigation(Record):
    group_by: tuple[Dimension, ...]
    filters: dict[str, str]
    total: Count
    results: list[Group]
    """The largest first, or by date. They are all on the first page."""
    next: str | None = None
    """The page with more `runs`."""
    truncated: bool
    """There are more groups than the 10,000 given. The CSV has them all."""
    runs: list[FoundRun]
    """Those that fit, newest first."""


def _found(run: Run) -> FoundRun:
    copied = FoundRun.model_fields.keys() - {"scenario_name", "overridden"}
    return FoundRun(
        **{name: getattr(run, name) for name in copied},
        scenario_name=run.scenario_spec.name,
        overridden=run.summary.overridden if run.summary else 0,
    )


@route("GET investigate", query=EpisodeQuery)
def investigate(request: ApiRequest) -> Investigation:
    """How many episodes fit the filters, by the dimensions of `group_by`."""
    query = EpisodeQuery.from_query(request.GET)
    total, groups = groups_of(query)
    runs = page_of(query.runs(), request, PageQuery(limit=RUNS_PER_PAGE, after=query.after), _found)
    return Investigation(
        group_by=query.dimensions,
        filters=query.filters,
        total=total,
        results=[] if query.after else groups[:MAX_GROUPS],
        next=runs.next,
        truncated=len(groups) > MAX_GROUPS,
        runs=runs.results,
    )


@route("GET investigate.csv", query=EpisodeQuery, responses={(200, "text/csv"): str})
def investigate_as_csv(request: ApiRequest) -> HttpResponse:
    return csv_response("episodes.csv", csv_rows(EpisodeQuery.from_query(request.GET)))
