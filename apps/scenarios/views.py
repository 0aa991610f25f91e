"""Scenario Studio."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from apps.base.errors import Refused, TooMany
from apps.base.forms import FormState
from apps.base.rendering import paginate, render
from apps.base.templatetags.studio import KIND_LABELS
from apps.runs import suggestions
from apps.runs.models import Run
from apps.runs.services import start_run
from apps.scenarios import endpoints, forms, services
from apps.scenarios.models import Scenario
from apps.scenarios.revisions import revision_of, revisions_of, unused_revision_of
from apps.scenarios.schemas import Restoring
from apps.scenarios.tool_rows import tool_rows
from apps.verifiers import scenario_edits
from apps.workspaces.editing import saving
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.data.base_models import Label, Spec, parse
from chaosstudio.data.wording import counted
from chaosstudio.domain.kinds import SERVER_KINDS
from chaosstudio.domain.tools import unknown_tool_warnings
from chaosstudio.protocols import PROTOCOLS

BASE_RUNS = 5


class BaseRun(Spec):
    system_name: Label = ""


@page("scenarios", "scenarios")
def scenario_list(request: MemberRequest) -> HttpResponse:
    archived = "archived" in request.GET
    rows = Scenario.objects.filter(archived=archived).order_by("-created_at")
    return render(request, "scenarios/list.html", page=paginate(request, rows), archived=archived)


@page("scenarios/new", "new_scenario", view=Role.EDITOR, change=Role.EDITOR)
def new_scenario(request: MemberRequest) -> HttpResponse:
    return _studio(request, None)


@page("scenarios/<uuid:pk>", "scenario", change=Role.EDITOR)
def edit_scenario(request: MemberRequest, scenario: Scenario) -> HttpResponse:
    return _studio(request, scenario)


def _studio(request: MemberRequest, scenario: Scenario | None) -> HttpResponse:
    focus = None
    if request.method != "POST":
        form = forms.opened_form(scenario) if scenario else forms.new_draft()
        form.values |= FormState.from_query(request).filled("system_name")
    elif (form := FormState.posted(request)).get("action").startswith(("add:", "remove:")):
        focus = _add_or_remove_row(form)
    else:
        with form.catch_errors():
            name = parse(BaseRun, form.filled("system_name")).system_name
            saved = _save(request, form, scenario)
            if form.get("action") == "base_run":
                return _start_base_run(request, saved, name)
            if form.get("action") == "discover":
                _discover(request, saved)
            else:
                still = " It is still archived." if saved.archived else ""
                messages.success(request, f"The scenario is saved.{still}")
            return redirect("scenario", saved.pk)
    base_runs = Run.objects.filter(scenario=scenario, profile=None, profile_spec=None)
    base_runs = base_runs.only("status", "system_name", "case", "created_at", "summary")
    return render(
        request,
        "scenarios/studio.html",
        scenario=scenario,
        form=form,
        focus=focus,
        targets=forms.target_rows(form, scenario),
        tools=tool_rows(form, scenario),
        prices=[f"prices[{index}]." for index in range(len(form.rows("prices")))],
        kinds=list(KIND_LABELS.items()),
        server_kinds=",".join(SERVER_KINDS),
        url_hints={kind: protocol.url_hint for kind, protocol in PROTOCOLS.items()},
        tool_names=suggestions.for_facts(scenario),
        warnings=unknown_tool_warnings(scenario.spec, scenario.catalog) if scenario else [],
        unused_revision=unused_revision_of(scenario) if scenario else None,
        base_runs=paginate(request, base_runs.order_by("-created_at"), BASE_RUNS, "base_runs"),
    )


def _save(request: MemberRequest, form: FormState, scenario: Scenario | None) -> Scenario:
    if scenario is None:
        return services.create_scenario(workspace=request.workspace, spec=forms.spec_of(form, None))
    with saving(form, scenario, forms.version_of):
        spec, renames = forms.spec_of(form, scenario), forms.renames_in(form, scenario)
        edit = scenario_edits.change_scenario(scenario=scenario, spec=spec, renames=renames)
    _warn(request, edit)
    return edit.scenario


def _warn(request: MemberRequest, edit: scenario_edits.Edit) -> None:
    for warning in edit.warnings:
        messages.warning(request, warning)


def _start_base_run(request: MemberRequest, scenario: Scenario, name: str) -> HttpResponse:
    """Open the new run. If it is refused, open the saved scenario, which is not saved twice."""
    if scenario.spec.cases and not scenario.spec.task:
        messages.success(request, "The scenario is saved. Open a case to start its base run.")
        return redirect("cases", scenario.pk)
    try:
        return redirect(start_run(scenario=scenario, system_name=name))
    except Refused as refusal:
        messages.error(request, f"The scenario is saved, but no run was started. {refusal}")
        return redirect(reverse("scenario", args=[scenario.pk], query={"system_name": name}))


def _add_or_remove_row(form: FormState) -> str | None:
    """Gives the prefix of the row that was added."""
    verb, _, which = form.get("action").partition(":")
    name = which if which in ("tools", "prices") else "targets"
    rows = form.rows(name)
    if verb == "add":
        form.set_rows(name, [*rows, {"name": ""}])
        return f"{name}[{len(rows)}]."
    form.set_rows(name, [row for index, row in enumerate(rows) if str(index) != which])
    return None


def _discover(request: MemberRequest, scenario: Scenario) -> None:
    try:
        found = counted(len(services.discover_tools(scenario=scenario).catalog.tools), "tool")
    except (services.DiscoveryIncomplete, TooMany) as problem:
        messages.error(request, f"The scenario is saved, but discovery failed. {problem}")
    else:
        messages.success(request, f"Found {found}. Check their effects below.")


@page("scenarios/<uuid:pk>/archive", "archive_scenario", view=None, change=Role.EDITOR)
def archive(request: MemberRequest, scenario: Scenario) -> HttpResponse:
    services.archive_scenario(scenario=scenario, archived="restore" not in request.POST)
    messages.success(request, f"'{scenario}' is {'archived' if scenario.archived else 'restored'}.")
    return redirect("scenarios")


@page("scenarios/<uuid:pk>/revisions", "scenario_revisions", change=Role.EDITOR)
def revisions(request: MemberRequest, scenario: Scenario) -> HttpResponse:
    if request.method == "POST":
        form = FormState.posted(request)
        number = parse(Restoring, form.filled("number")).number
        # So that a refusal can say where the newer version differs from this revision.
        form.values |= forms.version_of_spec(revision_of(scenario, number).spec).values
        with form.catch_errors():
            with saving(form, scenario, forms.version_of):
                edit = scenario_edits.restore_revision(scenario=scenario, number=number)
            messages.success(request, f"Revision {number} is restored.")
            _warn(request, edit)
            return redirect("scenario", scenario.pk)
    else:
        form = forms.version_of(scenario).versioned()
    shown = paginate(request, revisions_of(scenario))
    rows = [(row, row.differences_from(scenario), forms.yaml_of(row)) for row in shown]
    return render(
        request, "scenarios/revisions.html", scenario=scenario, form=form, page=shown, rows=rows
    )


@page("scenarios/<uuid:pk>/endpoint", "stable_endpoint", view=None, change=Role.EDITOR)
def stable_endpoint(request: MemberRequest, scenario: Scenario) -> HttpResponse:
    if "revoke" in request.POST:
        endpoints.revoke_endpoint(scenario=scenario)
    else:
        services.require_in_use(scenario)
        endpoints.open_endpoint(scenario=scenario)
    return redirect(f"/scenarios/{scenario.pk}#endpoint")
