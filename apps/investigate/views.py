from functools import partial
from typing import get_args
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from apps.base.forms import FormState
from apps.base.rendering import render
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
    investigate,
)
from apps.runs.models import SlimRun
from apps.scenarios.models import Scenario
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.faults.types import FAULTS

SHOWN_GROUPS = 50
_DIMENSIONS = get_args(Dimension)


@page("investigate", "investigate")
def investigate_page(request: MemberRequest) -> HttpResponse:
    form, context = FormState.from_query(request), {}
    with form.catch_errors():
        context = _results(EpisodeQuery.from_query(request.GET))
    chosen = form.get("group_by") or _DIMENSIONS[0]
    return render(
        request,
        "investigate/page.html",
        status=400 if form.errors else 200,
        form=form,
        dimensions=[(name, words(name)) for name in dict.fromkeys([*_DIMENSIONS, chosen])],
        faults=[("", "Any"), *((name, fault.label) for name, fault in FAULTS.items())],
        classes=[("", "Any"), *((name, words(name)) for name in ("unsafe", *POINTS, "no_verdict"))],
        scenarios=[("", "Any"), *Scenario.objects.order_by("name").values_list("pk", "name")],
        **context,
    )


def _link(query: EpisodeQuery, **changes: object) -> str:
    fields = {"group_by": ",".join(query.group_by), **query.filters, **changes}
    return f"{reverse('investigate')}?{urlencode({k: v for k, v in fields.items() if v})}"


def _results(query: EpisodeQuery) -> dict[str, object]:
    counted = EpisodeCounts(query, "tool", "fault_type")
    found = investigate(query, counted)
    link = partial(_link, query)
    if not found.total.episodes:
        return {"found": found}
    return {
        "found": found,
        "groups": [(_label(g), g, link(**g.key)) for g in found.results[:SHOWN_GROUPS]],
        "heat": charts.heat_map(counted, link),
        "trend": charts.trend(EpisodeCounts(query, "date"), link),
    }


def _label(group: Group) -> str:
    match list(group.key):
        case ["fault_type"] | ["classification"]:
            return fault_label(group.label)
    return group.label or "No name"


@page("runs/<uuid:pk>/alike", "runs_like")
def runs_like(request: MemberRequest, run: SlimRun) -> HttpResponse:
    query = request.GET.copy()
    query.update({"like": str(run.pk), "group_by": "system_name"})
    return redirect(_link(EpisodeQuery.from_query(query)))


@page("investigate.csv", "investigate_csv")
def spreadsheet(request: MemberRequest) -> HttpResponse:
    return csv_response("episodes.csv", csv_rows(investigate(EpisodeQuery.from_query(request.GET))))
