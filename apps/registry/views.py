from uuid import UUID

from django.contrib import messages
from django.db.models import Exists, OuterRef
from django.http import HttpResponse
from django.shortcuts import redirect

from apps.base.errors import Forbidden
from apps.base.forms import FormState, headers_in
from apps.base.rendering import paginate, render
from apps.base.rest import read_json
from apps.experiments.models import Experiment
from apps.profiles.models import Profile
from apps.registry import files, listings, services
from apps.registry.api import Audience, ChangesQuery
from apps.registry.models import Benchmark, Installation, Listing, Visibility
from apps.registry.services import Placement, Publication
from apps.scenarios.models import Scenario
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.wording import storable
from chaosstudio.registry.content import BenchmarkFile
from chaosstudio.registry.lines import differences, lines_of

PROFILE, SHOWN_RESULTS = "profile:", 100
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
    latest = seen.exclude(Exists(newer)).order_by("-created_at")
    shown = paginate(request, latest.filter(name__icontains=storable(form.get("q"))))
    hidden = Listing.objects.exclude(benchmark__in=seen).select_related("benchmark")
    orphaned = hidden.order_by("-created_at")[:SHOWN_RESULTS]
    return render(request, "registry/list.html", page=shown, form=form, orphaned=orphaned)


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
        audiences=list(AUDIENCES.items())[: 2 if request.member.role == Role.OWNER else 1],
    )


def _check_may_publish(request: MemberRequest, visibility: Visibility) -> None:
    if visibility == Visibility.INSTALLATION and request.member.role < Role.OWNER:
        raise Forbidden("Only an owner can show a benchmark to other workspaces.")


@page("registry/<uuid:pk>", "benchmark", change=Role.EDITOR)
def one_benchmark(request: MemberRequest, pk: UUID) -> HttpResponse:
    benchmark, form = Benchmark.find_for(request.workspace, pk), FormState.posted(request)
    if request.method == "POST":
        with form.catch_errors():
            _perform_action(request, benchmark, form)
            return redirect(benchmark)
    since = parse(ChangesQuery, {"since": request.GET.get("since") or None}).since
    earlier = services.other_version(benchmark, request.workspace, since)
    content = benchmark.file.content
    form.values.setdefault("visibility", benchmark.visibility)
    installed = Installation.objects.filter(benchmark=benchmark, scenario__archived=False)
    return render(
        request,
        "registry/benchmark.html",
        form=form,
        benchmark=benchmark,
        is_own=benchmark.workspace_id == request.workspace.pk,
        audiences=list(AUDIENCES.items()),
        lines=lines_of(content),
        versions=benchmark.versions_for(request.workspace).values_list("pk", "version")[:50],
        earlier=earlier,
        changes=differences(earlier.file.content, content) if earlier else (),
        installed=installed.values_list("scenario", "scenario__name"),
        results=benchmark.listings()[:SHOWN_RESULTS],
        candidates=[
            (one.pk, f"{one.system_name or one.name}: {one.score:g}, {one.created_at:%d %b %H:%M}")
            for one in (listings.candidates_for(benchmark) if request.member.can_edit else ())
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
            _check_may_publish(request, audience)
            services.set_visibility(benchmark=Benchmark.find(benchmark.pk), visibility=audience)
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
def export(request: MemberRequest, pk: UUID) -> HttpResponse:
    return files.export_of(Benchmark.find_for(request.workspace, pk))


@page("registry/<uuid:pk>/chaos.yaml", "benchmark_yaml")
def experiment_file(request: MemberRequest, pk: UUID) -> HttpResponse:
    return files.experiment_file_of(Benchmark.find_for(request.workspace, pk))
