"""A scenario's cases in Scenario Studio: their list, the form of one, and their file."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect

from apps.base.errors import NotFound, Refused
from apps.base.forms import FormState
from apps.base.rendering import paginate, render
from apps.runs.services import start_run
from apps.scenarios import case_forms, services
from apps.scenarios.case_forms import SAVED_ID, find_case
from apps.scenarios.models import Scenario
from apps.workspaces.editing import saving
from apps.workspaces.fairness import lock_workspace
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.data.base_models import Invalid
from chaosstudio.data.wording import counted
from chaosstudio.domain.case_files import MAX_BYTES


@page("scenarios/<uuid:pk>/cases", "cases", change=Role.EDITOR)
def case_list(request: MemberRequest, scenario: Scenario) -> HttpResponse:
    form = FormState.posted(request)
    if request.method == "POST":
        with form.catch_errors():
            _upload(request, scenario, replaces_all=bool(form.get("replaces_all")))
            return redirect("cases", scenario.pk)
    shown = paginate(request, scenario.spec.cases)
    return render(request, "scenarios/cases.html", scenario=scenario, form=form, page=shown)


def _upload(request: MemberRequest, scenario: Scenario, *, replaces_all: bool) -> None:
    if (upload := request.FILES.get("file")) is None:
        raise Invalid({"file": "Choose a file."})
    content = upload.read(MAX_BYTES + 1)
    with transaction.atomic():
        lock_workspace(scenario.workspace_id)
        scenario.refresh_from_db()
        spec = case_forms.with_uploaded_cases(
            scenario.spec, content, upload.name or "", replaces_all=replaces_all
        )
        services.change_scenario(scenario=scenario, spec=spec)
    messages.success(request, f"The scenario now has {counted(len(spec.cases), 'case')}.")


@page("scenarios/<uuid:pk>/case", "case", change=Role.EDITOR)
def one_case(request: MemberRequest, scenario: Scenario) -> HttpResponse:
    """Edit the case that the query names by its `id`, or with none, add one."""
    if request.method == "POST":
        with (form := FormState.posted(request)).catch_errors():
            return _save(request, scenario, form)
    else:
        case = find_case(scenario.spec, wanted := request.GET.get("id", ""))
        if wanted and case is None:
            raise NotFound("The scenario has no such case. It may have been renamed or removed.")
        form = case_forms.form_of(case).versioned()
    return render(request, "scenarios/case.html", scenario=scenario, form=form)


def _save(request: MemberRequest, scenario: Scenario, form: FormState) -> HttpResponse:
    saved_id, action = form.get(SAVED_ID), form.get("action")
    with saving(form, scenario, lambda row: case_forms.form_of(find_case(row.spec, saved_id))):
        if action == "remove":
            others = [case for case in scenario.spec.cases if case.id != saved_id]
            spec = case_forms.with_cases(scenario.spec, others)
        else:
            spec = case_forms.with_edited_case(scenario.spec, form)
        scenario = services.change_scenario(scenario=scenario, spec=spec)
    if action == "base_run":
        try:
            return redirect(start_run(scenario=scenario, case=form.get("id")))
        except Refused as refusal:
            messages.error(request, f"The case is saved, but no run was started. {refusal}")
    elif action == "remove":
        messages.success(request, f"'{saved_id}' is removed. An earlier revision still has it.")
    else:
        messages.success(request, f"'{form.get('id')}' is saved.")
    return redirect("cases", scenario.pk)


@page("scenarios/<uuid:pk>/cases.jsonl", "cases_file")
def cases_file(request: MemberRequest, scenario: Scenario) -> HttpResponse:
    text = case_forms.json_lines_of(scenario.spec.cases)
    headers = {"Content-Disposition": 'attachment; filename="cases.jsonl"'}
    return HttpResponse(
        text.encode(errors="backslashreplace"), "application/jsonl", headers=headers
    )
