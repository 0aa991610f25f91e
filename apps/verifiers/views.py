"""The Verifier Factory's pages."""

from contextlib import suppress

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from apps.base.forms import FormState
from apps.base.rendering import paginate, render
from apps.base.saved_text import with_saved_text
from apps.diagnosis import previews
from apps.diagnosis.models import Preview
from apps.runs import suggestions
from apps.runs.models import BULKY, Run, SlimRun
from apps.scenarios.models import Scenario, require_chosen
from apps.verifiers import forms, services
from apps.verifiers.models import Verifier
from apps.workspaces.editing import saving
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.data.base_models import Invalid


@page("verifiers", "verifiers")
def verifier_list(request: MemberRequest) -> HttpResponse:
    archived = "archived" in request.GET
    scenario = Scenario.find_typed(request.GET.get("scenario", ""))
    rows = Verifier.objects.filter(archived=archived, scenario__archived=False)
    rows = rows.filter(scenario=scenario) if scenario else rows
    shown = paginate(request, rows.prefetch_related("scenario").order_by("-created_at"))
    return render(
        request,
        "verifiers/list.html",
        page=shown,
        verifiers=[
            (
                one,
                forms.rule_yaml(one.rule),
                one.rule.problems(one.scenario.spec, one.scenario.catalog),
            )
            for one in shown
        ],
        archived=archived,
        scenario=scenario,
    )


@page("verifiers/new", "new_verifier", change=Role.EDITOR)
def new_verifier(request: MemberRequest) -> HttpResponse:
    if request.method == "POST":
        return _editor(request, FormState.posted(request))
    newest = next((pk for pk, _ in Scenario.choices()), None)
    return _editor(request, forms.form_of(None, scenario=request.GET.get("scenario", newest)))


@page("verifiers/<uuid:pk>", "verifier", change=Role.EDITOR)
def edit_verifier(request: MemberRequest, verifier: Verifier) -> HttpResponse:
    if request.method == "POST":
        return _editor(request, FormState.posted(request), verifier)
    return _editor(request, _form_of(verifier).versioned(), verifier)


def _form_of(verifier: Verifier) -> FormState:
    return forms.form_of(verifier.rule, scenario=verifier.scenario_id, run=verifier.drafted_from)


@page("runs/<uuid:pk>/events/<int:seq>/draft", "start_draft", view=None, change=Role.EDITOR)
def start_draft(request: MemberRequest, run: SlimRun, seq: int) -> HttpResponse:
    return redirect("draft", previews.start_draft(run=run, seq=seq).pk)


@page("verifiers/drafts/<uuid:pk>", "draft")
def drafted(request: MemberRequest, preview: Preview) -> HttpResponse:
    preview = previews.wait_for_preview(preview.pk)
    if (rule := preview.state.rule) is None:
        waiting = render(request, "verifiers/drafting.html", preview=preview)
        if preview.is_running:
            waiting["Refresh"] = "1"
        return waiting
    form = forms.form_of(rule, scenario=preview.scenario_id, run=preview.run_id)
    return _editor(request, form, preview=preview)


@page("verifiers/previews/<uuid:pk>", "preview")
def preview_progress(request: MemberRequest, preview: Preview) -> HttpResponse:
    return render(request, "verifiers/preview.html", preview=preview)


def _editor(
    request: MemberRequest,
    form: FormState,
    verifier: Verifier | None = None,
    preview: Preview | None = None,
) -> HttpResponse:
    scenario = verifier.scenario if verifier else Scenario.find_typed(form.get("scenario"))
    if action := form.get("action"):
        with form.catch_errors():
            scenario = require_chosen(scenario)
            saved = _form_of(verifier) if verifier else FormState()
            rule = forms.rule_of(with_saved_text(form, saved, forms.TEXT_AREAS))
            source = Run.find_typed(form.get("run"), *BULKY)
            if action == "save" and verifier:
                with saving(form, verifier, _form_of):
                    services.change_verifier(verifier=verifier, rule=rule)
                return _after_saving(request, verifier)
            if action == "save":
                origin = source.pk if source else None
                made = services.create_verifier(scenario=scenario, rule=rule, drafted_from=origin)
                return _after_saving(request, made)
            started = previews.start_preview(scenario=scenario, rule=rule, run=source)
            preview = previews.wait_for_preview(started.pk)
    fixed = scenario if verifier or form.get("run") else None
    sentence = None
    with suppress(Invalid):
        sentence = forms.rule_of(form).sentence()
    return render(
        request,
        "verifiers/live.html" if request.htmx else "verifiers/editor.html",
        form=form,
        verifier=verifier,
        scenarios=[(fixed.pk, fixed.name)] if fixed else Scenario.choices(scenario),
        kinds=forms.KINDS,
        groups=forms.inputs_for(form),
        tools=suggestions.for_facts(scenario),
        sentence=sentence,
        preview=preview,
    )


def _after_saving(request: MemberRequest, verifier: Verifier) -> HttpResponse:
    if verifier.archived or verifier.scenario.archived:
        messages.success(request, "The verifier is saved.")
        return redirect("verifier", verifier.pk)
    messages.success(request, "Saved. Every later run of the scenario is held to it.")
    return redirect(f"{reverse('verifiers')}?scenario={verifier.scenario_id}")


@page("verifiers/<uuid:pk>/archive", "archive_verifier", view=None, change=Role.EDITOR)
def archive(request: MemberRequest, verifier: Verifier) -> HttpResponse:
    services.archive_verifier(verifier=verifier, archived="restore" not in request.POST)
    messages.success(request, f"The verifier is {'archived' if verifier.archived else 'restored'}.")
    return redirect("verifiers")
