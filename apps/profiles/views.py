"""The Profile Builder and Saved Profiles."""

from django.contrib import messages
from django.db import transaction
from django.db.models import Count, OuterRef, Subquery
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from apps.base.errors import Conflict
from apps.base.forms import FormState
from apps.base.rendering import paginate, render
from apps.base.saved_text import with_saved_text
from apps.judging.history import overridden_in
from apps.profiles import cards, forms, services
from apps.profiles.models import Profile
from apps.runs import suggestions
from apps.runs.models import Run
from apps.runs.previews import FaultPreviews
from apps.scenarios.models import Scenario, require_chosen
from apps.workspaces.editing import saving
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.data.wording import counted
from chaosstudio.faults.profile import profile_yaml


@page(change=Role.EDITOR)
def new_profile(request: MemberRequest) -> HttpResponse:
    return _builder(request, None)


@page("chaos-studio/profiles/<uuid:pk>", "profile", change=Role.EDITOR)
def edit_profile(request: MemberRequest, profile: Profile) -> HttpResponse:
    return _builder(request, profile)


def _form_of(profile: Profile) -> FormState:
    return forms.form_of(profile.spec, profile.scenario_id)


@transaction.atomic
def _save(form: FormState, scenario: Scenario, profile: Profile | None) -> Profile:
    if profile is None:
        spec = forms.spec_of(form)
        services.require_free_name(scenario=scenario, name=spec.name)
        return services.create_profile(scenario=scenario, spec=spec)
    with saving(form, profile, _form_of):
        spec = forms.spec_of(with_saved_text(form, _form_of(profile), ["description"]))
        if spec.name != profile.name and not profile.archived:
            services.require_free_name(scenario=scenario, name=spec.name)
        return services.change_profile(profile=profile, spec=spec)


def _builder(request: MemberRequest, profile: Profile | None) -> HttpResponse:
    if request.method == "POST":
        form = FormState.posted(request)
    elif profile:
        form = _form_of(profile).versioned()
    else:
        newest = next((str(pk) for pk, _ in Scenario.choices()), "")
        form = forms.new_draft(request.GET.get("scenario", newest))
    scenario = profile.scenario if profile else Scenario.find_typed(form.get("scenario"))
    action, focus = form.get("action"), None
    if action == "save":
        with form.catch_errors():
            saved = _save(form, require_chosen(scenario), profile)
            unused = " It is archived, so no run uses it." if saved.archived else ""
            messages.success(request, f"'{saved}' is saved.{unused}")
            if saved.scenario.archived:  # Saved Profiles does not list it.
                return redirect("profile", saved.pk)
            return redirect(reverse("profiles") + "?archived" * saved.archived)
    elif action == "yaml":
        form = forms.from_pasted_yaml(form)
    elif action:
        focus = f"{forms.CARDS}[{forms.rearrange(form)}]."

    shown, previews = cards.read_cards(form, scenario), FaultPreviews(scenario)
    for card in shown:
        card.preview = card.injection and previews.of(card.injection, card.index)
    is_live_update = bool(request.htmx) and not action
    if not is_live_update:
        cards.add_inputs(shown, form)
    has_suggestions = is_live_update and form.get("scenario") == form.get("suggested_for")
    return render(
        request,
        "profiles/live.html" if is_live_update else "profiles/builder.html",
        form=form,
        profile=profile,
        scenario=scenario,
        scenarios=[(profile.scenario_id, str(scenario))] if profile else Scenario.choices(scenario),
        cards=shown,
        focus=focus,
        suggestions=[] if has_suggestions else suggestions.for_injections(scenario),
        faults=cards.fault_groups(),
        triggers=cards.TRIGGER_MODES,
        methods=cards.METHODS,
        parts=cards.PARTS,
    )


@page("chaos-studio/profiles", "profiles")
def saved_profiles(request: MemberRequest) -> HttpResponse:
    archived = "archived" in request.GET
    scenario = Scenario.find_typed(request.GET.get("scenario", ""))
    rows = Profile.objects.filter(archived=archived, scenario__archived=False)
    rows = rows.filter(scenario=scenario) if scenario else rows
    runs = Run.objects.filter(profile=OuterRef("pk"))
    latest = runs.exclude(score=None).order_by("-created_at")
    listed = (
        rows.prefetch_related("scenario")
        .annotate(
            run_count=Subquery(runs.values("profile").annotate(count=Count("pk")).values("count")),
            latest_score=Subquery(latest.values("score")[:1]),
            latest_run=Subquery(latest.values("pk")[:1]),
        )
        .order_by("-created_at")
    )
    shown = paginate(request, listed, 20)
    overridden = overridden_in([profile.latest_run for profile in shown if profile.latest_run])
    return render(
        request,
        "profiles/saved.html",
        page=shown,
        profiles=[
            (one, profile_yaml(one.spec), services.why_it_cannot_fire(one.spec, one.scenario))
            for one in shown
        ],
        overridden=[pk for pk, count in overridden.items() if count],
        archived=archived,
        scenarios=Scenario.choices(),
        scenario=scenario,
    )


@page("chaos-studio/profiles/standard-suite", "standard_suite", view=None, change=Role.EDITOR)
def add_standard_suite(request: MemberRequest) -> HttpResponse:
    scenario = require_chosen(Scenario.find_typed(request.POST.get("scenario", "")))
    try:
        suite = services.add_standard_suite(scenario=scenario)
    except Conflict as refusal:
        messages.error(request, str(refusal))
    else:
        messages.success(request, f"'{scenario}' has {counted(len(suite), 'standard profile')}.")
    return redirect("profiles")


@page(
    "chaos-studio/profiles/<uuid:pk>/duplicate", "duplicate_profile", view=None, change=Role.EDITOR
)
def duplicate(request: MemberRequest, profile: Profile) -> HttpResponse:
    twin = services.duplicate_profile(profile=profile)
    messages.success(request, "This is the copy. It is already saved.")
    return redirect("profile", twin.pk)


@page("chaos-studio/profiles/<uuid:pk>/archive", "archive_profile", view=None, change=Role.EDITOR)
def archive(request: MemberRequest, profile: Profile) -> HttpResponse:
    name = profile.name
    services.archive_profile(profile=profile, archived="restore" not in request.POST)
    done = "archived" if profile.archived else "restored"
    renamed = f" as '{profile}', since its name was taken" if profile.name != name else ""
    messages.success(request, f"'{name}' is {done}{renamed}.")
    return redirect("profiles")
