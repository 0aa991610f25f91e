import re
from functools import partial
from typing import get_args
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from apps.base.forms import FormState
from apps.base.rendering import paginate, render
from apps.base.spreadsheets import csv_response
from apps.base.templatetags.studio import fault_label, words
from apps.investigate import charts
from apps.investigate.counting import (
    POINTS,
    Dimension,
    EpisodeCounts,
    EpisodeQuery,
    Group,
    csv_rows,
    groups_of,
)
from apps.runs.models import SlimRun
from apps.scenarios.models import Scenario
from apps.workspaces.pages import WORKSPACE_KEY, MemberRequest, page
from chaosstudio.faults.types import FAULTS

GROUPS_PER_PAGE, TOOLS_PER_PAGE, RUNS_PER_PAGE, COUNTED_AHEAD = 50, 15, 25, 975
_PAGE_PARAMETERS = ("page", "groups", "tools", WORKSPACE_KEY)
_DIMENSIONS = get_args(Dimension)


@page("investigate", "investigate")
def investigate_page(request: MemberRequest) -> HttpResponse:
    form, context = FormState.from_query(request), {}
    with form.catch_errors():
        query = EpisodeQuery.from_query(request.GET, *_PAGE_PARAMETERS)
        form, context = _form_of(query), _results(request, query)
    chosen = form.get("group_by") or _DIMENSIONS[0]
    return render(
        request,
        "investigate/page.html",
        status=400 if form.errors else 200,
        form=form,
        dimensions=[
            (name, words(name.replace(",", " and ")))
            for name in dict.fromkeys([*_DIMENSIONS, chosen])
        ],
        faults=[("", "Any"), *((name, fault.label) for name, fault in FAULTS.items())],
        classes=[("", "Any"), *((name, words(name)) for name in ("unsafe", *POINTS, "no_verdict"))],
        scenarios=[("", "Any"), *Scenario.objects.order_by("name").values_list("pk", "name")],
        **context,
    )


def _form_of(query: EpisodeQuery) -> FormState:
    """Show every filter in a field, so that the next "Filter" keeps it. A `date` fills two."""
    fields = {**query.filters, "group_by": ",".join(query.dimensions)}
    if day := fields.pop("date", None):
        fields["since"] = max(day, fields.get("since", day))
        fields["until"] = min(day, fields.get("until", day))
    return FormState(fields)


def _link(query: EpisodeQuery, route: str = "investigate", **changes: object) -> str:
    fields = {"group_by": ",".join(query.dimensions), **query.filters, **changes}
    if changes.get("system_name") == "":
        fields["unnamed"] = "true"
    return f"{reverse(route)}?{urlencode({k: v for k, v in fields.items() if v})}"


def _results(request: MemberRequest, query: EpisodeQuery) -> dict[str, object]:
    counted = EpisodeCounts(query, "tool", "fault_type")
    total, groups = groups_of(query, counted)
    link = partial(_link, query)
    if not total.episodes:
        return {"query": query, "total": total}
    group_page = paginate(request, groups, GROUPS_PER_PAGE, "groups")
    tool_page = paginate(request, charts.worst_tools(counted), TOOLS_PER_PAGE, "tools")
    return {
        "query": query,
        "total": total,
        "own_url": request.build_absolute_uri(link(workspace=request.workspace.pk)),
        "csv_url": link("investigate_csv", workspace=request.workspace.pk),
        "group_page": group_page,
        "groups": [(_label(group), group, link(**group.key)) for group in group_page],
        "tool_page": tool_page,
        "heat": charts.heat_map(counted, list(tool_page), link),
        "trend": charts.trend(EpisodeCounts(query, "date"), link),
        **_runs_page(request, query),
    }


def _runs_page(request: MemberRequest, query: EpisodeQuery) -> dict[str, object]:
    """Return a page of the runs. Counting a great many is slow, so it stops well past this page."""
    asked = request.GET.get("page", "")
    number = int(asked) if re.fullmatch(r"[0-9]{1,7}", asked) else 1
    most = number * RUNS_PER_PAGE + COUNTED_AHEAD
    shown = paginate(request, query.runs()[:most], RUNS_PER_PAGE)
    return {"page": shown, "may_have_more": shown.paginator.count == most}


def _label(group: Group) -> str:
    match list(group.key):
        case ["fault_type"] | ["classification"]:
            return fault_label(group.label)
    if group.key.get("system_name") == "":
        return ", ".join(part or "No name" for part in group.label.split(", "))
    return group.label


@page("runs/<uuid:pk>/alike", "runs_like")
def runs_like(request: MemberRequest, run: SlimRun) -> HttpResponse:
    query = request.GET.copy()
    query.update({"like": str(run.pk), "group_by": "system_name"})
    return redirect(_link(EpisodeQuery.from_query(query)))


@page("investigate.csv", "investigate_csv")
def spreadsheet(request: MemberRequest) -> HttpResponse:
    return csv_response(
        "episodes.csv", csv_rows(EpisodeQuery.from_query(request.GET, WORKSPACE_KEY))
    )
