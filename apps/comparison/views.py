"""The Comparison tab: the list of runs, one run, and two against each other."""

from contextlib import suppress
from typing import Annotated, Literal
from uuid import UUID

from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_safe
from django_scopes import scope
from pydantic import Field

from apps.base.forms import FormState
from apps.base.rendering import paginate, render
from apps.comparison import sharing
from apps.comparison.models import ShareLink
from apps.comparison.overview import Overview, RunComparison
from apps.comparison.previous import previous_run
from apps.comparison.run_page import export_page, run_page
from apps.experiments.models import Trial
from apps.profiles.views import new_profile
from apps.runs.models import BULKY, Run, SlimRun, Status
from apps.runs.views import active_page
from apps.scenarios.models import Scenario
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, View, page, with_failure_page
from chaosstudio.data.base_models import Label, Spec, parse

KINDS = [("", "Base and chaos"), ("chaos", "Chaos runs"), ("base", "Base runs")]


class Filters(Spec):
    q: Label = ""
    scenario: UUID | None = None
    profile: UUID | None = None
    status: Status | None = None
    kind: Literal["base", "chaos"] | None = None


class NewLink(Spec):
    days: int = Field(sharing.DEFAULT_DAYS, ge=1, le=sharing.MAX_DAYS)


def chaos_studio(request: HttpRequest) -> HttpResponseBase:
    if "chaosRunId" in request.GET:
        return one_run(request, pk=request.GET["chaosRunId"])
    return new_profile(request)


ShownRun = Annotated[Run, lambda request, pk: Run.find(pk, "catalog")]


@page()
def one_run(request: MemberRequest, run: ShownRun) -> HttpResponse:
    if run.status == Status.ACTIVE:
        return active_page(request, run, FormState())
    links = sharing.unexpired_links().filter(run=run).order_by("created_at")
    return run_page(
        request,
        run,
        here=f"{run.get_absolute_url()}&",
        profile_changed=run.profile and run.profile.spec.injections != run.injections,
        trial=Trial.objects.filter(run=run).values("experiment", "trial").first(),
        exports=f"/runs/{run.pk}/export.",
        previous=previous_run(run),
        links=links if request.member.can_edit else (),
    )


@page("chaos-studio/comparison", "runs")
def run_list(request: MemberRequest) -> HttpResponse:
    form = FormState.from_query(request)
    rows = _filtered(parse(Filters, form.filled(*Filters.model_fields)))
    shown = paginate(request, rows.values_list("pk", flat=True))
    runs = Run.objects.filter(pk__in=list(shown)).defer(*BULKY, "report").order_by("-created_at")
    scenarios = Scenario.objects.order_by("name").values_list("pk", "name")
    return render(
        request,
        "comparison/list.html",
        page=shown,
        runs=[Overview(run) for run in runs],
        form=form,
        is_filtered=bool(form.filled(*Filters.model_fields)),
        scenarios=[("", "All scenarios"), *scenarios],
        statuses=[("", "Any status"), *Status.choices],
        kinds=KINDS,
    )


def _filtered(filters: Filters) -> QuerySet[Run]:
    rows = Run.objects.filter(**filters.model_dump(exclude={"q", "kind"}, exclude_none=True))
    if filters.kind:
        rows = rows.filter(profile__isnull=filters.kind == "base")
    if filters.q:
        found = Q(system_name__icontains=filters.q) | Q(profile__name__icontains=filters.q)
        with suppress(ValueError):
            found |= Q(pk=UUID(filters.q))
        rows = rows.filter(found)
    return rows.order_by("-created_at")


def compare(request: HttpRequest) -> HttpResponseBase:
    chosen = request.GET.getlist("run")
    return two_runs(request, pk=chosen[0]) if chosen else _too_few(request)


@page()
def _too_few(request: MemberRequest) -> HttpResponse:
    messages.error(request, "Select exactly two chaos runs of this workspace to compare.")
    return redirect("runs")


@page()
def two_runs(request: MemberRequest, first: SlimRun) -> HttpResponseBase:
    """Compare the chosen runs, in the workspace of the first."""
    runs: list[Run] = []
    with suppress(ValueError):
        chosen = [UUID(text) for text in request.GET.getlist("run")]
        chaos_runs = Run.objects.filter(pk__in=chosen[:3]).exclude(profile=None)
        runs = list(chaos_runs.defer(*BULKY).order_by("created_at"))
    if len(runs) != 2:
        return _too_few(request)
    comparison = RunComparison(*map(Overview, runs))
    return render(request, "comparison/two_runs.html", comparison=comparison)


@page("runs/<uuid:pk>/export.<slug:suffix>")
def export(request: MemberRequest, run: SlimRun, suffix: str) -> HttpResponseBase:
    return export_page(request, run, suffix, back=run.get_absolute_url())


@page("runs/<uuid:pk>/share", "share", view=None, change=Role.EDITOR)
def share(request: MemberRequest, run: SlimRun) -> HttpResponse:
    sharing.share_run(run=run, days=parse(NewLink, FormState.posted(request).filled("days")).days)
    return redirect(f"{run.get_absolute_url()}#sharing")


@page("links/<uuid:pk>/revoke", "revoke_link", view=None, change=Role.EDITOR)
def revoke(request: MemberRequest, link: ShareLink) -> HttpResponse:
    sharing.revoke_link(link=link)
    messages.success(request, "The link no longer works.")
    return redirect(link.run)


def _shared_page(view: View) -> View:
    """Decorate a view that needs no account. It gets the token's run, in the run's workspace."""

    @require_safe
    def wrapper(request: HttpRequest, token: str, **arguments: str) -> HttpResponseBase:
        def respond() -> HttpResponseBase:
            link = sharing.find_link(token)
            with scope(workspace=link.workspace_id):
                run = Run.find(link.run_id, "catalog")
                return view(request, run, f"/shared/{token}", **arguments)

        response = with_failure_page(request, respond)
        response["X-Robots-Tag"] = "noindex"
        return response

    return wrapper


@_shared_page
def shared_run(request: HttpRequest, run: Run, url: str) -> HttpResponseBase:
    return run_page(request, run, here=f"{url}?", exports=f"{url}/export.", is_shared=True)


@_shared_page
def shared_export(request: HttpRequest, run: Run, url: str, suffix: str) -> HttpResponseBase:
    return export_page(request, run, suffix, url, is_shared=True)


urlpatterns = [
    path("chaos-studio", chaos_studio, name="builder"),
    path("chaos-studio/compare", compare, name="compare"),
    path("shared/<slug:token>", shared_run),
    path("shared/<slug:token>/export.<slug:suffix>", shared_export),
]
