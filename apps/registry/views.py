from django.contrib import messages
from django.db.models import Exists, OuterRef, QuerySet, Subquery
from django.http import HttpResponse
from django.shortcuts import redirect
from django_scopes import scopes_disabled

from apps.base.errors import Forbidden
from apps.base.forms import FormState, headers_in
from apps.base.rendering import paginate, render
from apps.base.rest import read_json
from apps.base.templatetags.studio import points
from apps.experiments.models import Experiment
from apps.profiles.models import Profile
from apps.registry import files, listings, services
from apps.registry.api import Audience, ChangesQuery, Visible
from apps.registry.models import Benchmark, Installation, Listing, Visibility
from apps.registry.services import Placement, Publication
from apps.scenarios.models import Scenario
from apps.workspaces.editing import saving
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.wording import storable
from chaosstudio.registry.content import BenchmarkFile
from chaosstudio.registry.lines import differences, lines_of

PROFILE = "profile:"
AUDIENCES = {
    Visibility.WORKSPACE: "This workspace",
    Visibility.INSTALLATION: "Every workspace of this studio",
    Visibility.WITHDRAWN: "Withdrawn",
}


@page("registry", "registry", change=Role.EDITOR)
def registry(request: MemberRequest) -> HttpResponse:
    form = FormState({"q": request.GET.get("q", "")})
    if request.POST.get("action") == "unlist":
        if listing := Listing.find_typed(request.POST.get("listing", "")):
            listings.unlist_result(listing=listing)
        return redirect("registry")
    if request.method == "POST":
        form.had_a_file = bool(request.FILES)
        with form.catch_errors():
            file = _uploaded(request)
            return redirect(services.import_benchmark(workspace=request.workspace, file=file))
    seen = Benchmark.seen_by(request.workspace)
    newer = seen.filter(
        workspace=OuterRef("workspace"), name=OuterRef("name"), version__gt=OuterRef("version")
    )
    latest = _with_public_version(seen.exclude(Exists(newer))).order_by("-created_at")
    shown = paginate(request, latest.filter(name__icontains=storable(form.get("q"))))
    hidden = Listing.objects.exclude(benchmark__in=seen).select_related("benchmark")
    orphaned = paginate(request, hidden.order_by("-created_at"), parameter="results")
    return render(request, "registry/list.html", page=shown, form=form, orphaned=orphaned)


def _with_public_version(rows: QuerySet[Benchmark]) -> QuerySet[Benchmark]:
    """Give each row `public_version`: the newest of its name that other workspaces see."""
    with scopes_disabled():
        public = Benchmark.objects.filter(
            workspace=OuterRef("workspace"),
            name=OuterRef("name"),
            visibility=Visibility.INSTALLATION,
        )
    return rows.annotate(public_version=Subquery(public.order_by("-version").values("version")[:1]))


def _uploaded(request: MemberRequest) -> BenchmarkFile:
    if (upload := request.FILES.get("file")) is None:
        raise Invalid({"file": "Choose a benchmark's file."})
    content = upload.read(config().limits.max_trace_bytes + 1)
    return parse(BenchmarkFile, read_json(content, "The file"))


@page("registry/publish", "publish", view=Role.EDITOR, change=Role.EDITOR)
def publish(request: MemberRequest) -> HttpResponse:
    newest = str(next((pk for pk, _ in Scenario.choices()), ""))
    form = FormState({"scenario": request.GET.get("scenario", newest), "trials": "1"})
    if request.method == "POST":
        form = FormState.posted(request)
    if form.get("action") == "publish":
        with form.catch_errors():
            chosen = [key.removeprefix(PROFILE) for key in form.values if key.startswith(PROFILE)]
            fields = form.filled("scenario", "name", "notes", "visibility", "trials")
            given = parse(Publication, {**fields, "profiles": chosen})
            _check_may_publish(request, given.visibility)
            made = services.publish(scenario=Scenario.find(given.scenario), publication=given)
            return redirect(made)
    scenario = Scenario.find_typed(form.get("scenario"))
    profiles = Profile.objects.filter(scenario=scenario, archived=False).order_by("created_at")
    return render(
        request,
        "registry/publish.html",
        form=form,
        scenarios=Scenario.choices(),
        profiles=[(f"{PROFILE}{pk}", name) for pk, name in profiles.values_list("pk", "name")],
        audiences=_audiences_for(request, Visibility.WORKSPACE, Visibility.INSTALLATION),
    )


def _audiences_for(request: MemberRequest, *offered: Visibility) -> list[tuple[str, str]]:
    allowed = (one for one in offered if request.member.is_owner or one != Visibility.INSTALLATION)
    return [(one, AUDIENCES[one]) for one in allowed]


def _audience_form(benchmark: Benchmark) -> FormState:
    return FormState({"visibility": benchmark.visibility})


def _check_may_publish(request: MemberRequest, *visibilities: str) -> None:
    if Visibility.INSTALLATION in visibilities and not request.member.is_owner:
        raise Forbidden("Only an owner can change what other workspaces see.")


@page("registry/<uuid:pk>", "benchmark", change=Role.EDITOR)
def one_benchmark(request: MemberRequest, benchmark: Visible) -> HttpResponse:
    form = FormState.posted(request)
    if request.method == "POST":
        with form.catch_errors():
            _perform_action(request, benchmark, form)
            return redirect(benchmark)
    since = parse(ChangesQuery, {"since": request.GET.get("since") or None}).since
    earlier = services.other_version(benchmark, request.workspace, since)
    content = benchmark.file.content
    is_of_audience = form.get("action") == "visibility"
    versions = benchmark.versions_for(request.workspace)
    public = versions.filter(visibility=Visibility.INSTALLATION).exclude(pk=benchmark.pk)
    experiments = paginate(request, listings.decided_experiments(), 20, "experiments")
    installed = Installation.objects.filter(benchmark=benchmark, scenario__archived=False)
    return render(
        request,
        "registry/benchmark.html",
        form=form,
        benchmark=benchmark,
        is_own=benchmark.workspace_id == request.workspace.pk,
        audience_form=form if is_of_audience else _audience_form(benchmark).versioned(),
        audiences=_audiences_for(request, *Visibility),
        other_public=public.values("pk", "version").first(),
        lines=lines_of(content),
        versions=paginate(request, versions.values_list("pk", "version"), parameter="versions"),
        earlier=earlier,
        changes=differences(earlier.file.content, content) if earlier else (),
        installed=installed.values_list("scenario", "scenario__name"),
        results=paginate(request, benchmark.listings(), parameter="results"),
        suspended=Listing.objects.filter(benchmark=benchmark, is_suspended=True),
        experiments=experiments,
        candidates=[
            (
                one.pk,
                f"{one.system_name or one.name}: {points(one.score)}, {one.created_at:%d %b %H:%M}",
            )
            for one in (experiments if request.member.can_edit else ())
            if not listings.why_not_listable(one, benchmark)
        ],
    )


def _perform_action(request: MemberRequest, benchmark: Benchmark, form: FormState) -> None:
    match form.get("action"):
        case "install":
            placement = _placement(benchmark, form)
            made = services.install(
                workspace=request.workspace, benchmark=benchmark, placement=placement
            )
            messages.success(request, f"It is installed as the scenario '{made}'.")
        case "visibility":
            audience = parse(Audience, form.filled("visibility")).visibility
            with saving(form, own := Benchmark.find(benchmark.pk), _audience_form):
                _check_may_publish(request, audience, own.visibility)
                services.set_visibility(benchmark=own, visibility=audience)
        case "list" if experiment := Experiment.find_typed(form.get("experiment")):
            listings.list_result(benchmark=benchmark, experiment=experiment)
        case "unlist" if listing := Listing.find_typed(form.get("listing")):
            listings.unlist_result(listing=listing)


def _placement(benchmark: Benchmark, form: FormState) -> Placement:
    targets = {}
    for name in benchmark.file.scenario.kinds:
        if url := form.get(f"targets.{name}.url"):
            field = f"targets.{name}.headers"
            targets[name] = {"url": url, "headers": headers_in(form.get(field), field)}
    return parse(Placement, {**form.filled("name"), "targets": targets})


@page("registry/<uuid:pk>/export.json", "benchmark_export")
def export(request: MemberRequest, benchmark: Visible) -> HttpResponse:
    return files.export_of(benchmark)


@page("registry/<uuid:pk>/chaos.yaml", "benchmark_yaml")
def experiment_file(request: MemberRequest, benchmark: Visible) -> HttpResponse:
    return files.experiment_file_of(benchmark)
