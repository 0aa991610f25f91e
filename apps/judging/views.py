from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django_htmx.http import HttpResponseClientRedirect

from apps.base.errors import Conflict, TooMany
from apps.base.forms import FormState
from apps.base.rendering import render
from apps.judging import calibrations, declarations, judge_settings, judges, services
from apps.judging.forms import judge_form, override_form
from apps.judging.schemas import OverrideInput, show_judge
from apps.registry.listed_runs import is_listed
from apps.runs.models import RecordedBy, Run, SlimRun, Status
from apps.workspaces.editing import saving
from apps.workspaces.fairness import lock_workspace
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.data.base_models import parse
from chaosstudio.judge.agreement import Sample
from chaosstudio.judge.base import Undecided
from chaosstudio.net.llm_judge import JudgeSpec
from chaosstudio.protocols import MODELS

PROVIDERS = [(kind, model.judge_label) for kind, model in MODELS.items()]
LISTED = (
    "This run's result is listed on a benchmark, so it is judged by the benchmark's declarations "
    "and takes no others."
)


@page("settings/judge", "judge", view=Role.OWNER, change=Role.OWNER)
def judge_page(request: MemberRequest) -> HttpResponse:
    form = FormState.posted(request) if request.method == "POST" else judge_form().versioned()
    if request.method == "POST":
        with form.catch_errors():
            _save_judge(request, form)
            if form.get("action") == "test":
                _test_judge(request)
            elif form.get("action") == "remove":
                messages.success(request, "The workspace's judge is removed.")
            else:
                messages.success(request, "Saved.")
            return redirect("judge")
    judge = show_judge()
    return render(request, "judging/settings.html", form=form, judge=judge, providers=PROVIDERS)


@transaction.atomic
def _save_judge(request: MemberRequest, form: FormState) -> None:
    lock_workspace(request.workspace.pk)
    form.require_unchanged(judge_form())
    if form.get("action") == "remove":
        judge_settings.remove_judge(workspace=request.workspace)
    else:
        spec = parse(JudgeSpec, form.filled("provider", "url", "model", "api_key"))
        judge_settings.set_judge(workspace=request.workspace, spec=spec)


def _test_judge(request: MemberRequest) -> None:
    try:
        judges.check_judge(request.workspace)
    except (Undecided, TooMany) as problem:
        messages.error(request, f"Saved, but the test failed. {problem}")
    else:
        messages.success(request, "Saved. The model answered a test question.")


@page("runs/<uuid:pk>/rescore", "rescore", view=None, change=Role.EDITOR)
def rescore(request: MemberRequest, run: SlimRun) -> HttpResponse:
    keeps_facts = is_listed(run)
    services.rescore_run(run=run, keeps_facts=keeps_facts)
    if keeps_facts and declarations.with_todays_facts(run):
        messages.info(request, LISTED)
    return redirect(run)


@page("runs/<uuid:pk>/stop-judging", "stop_judging", view=None, change=Role.EDITOR)
def stop_judging(request: MemberRequest, run: SlimRun) -> HttpResponse:
    services.stop_judging(run=run)
    return redirect(run)


@page("runs/<uuid:pk>/judging", "judging")
def judging(request: MemberRequest, run: SlimRun) -> HttpResponse:
    """Say what a run's judging waits for, or redirect once that page is out of date."""
    if run.status != Status.SCORING or run.waits_for_model != ("waiting" in request.GET):
        return HttpResponseClientRedirect(run.get_absolute_url()) if request.htmx else redirect(run)
    return render(request, "judging/progress.html", run=run)


@page("runs/<uuid:pk>/events/<int:seq>/declare", "declare", view=None, change=Role.EDITOR)
def declare(request: MemberRequest, run: SlimRun, seq: int) -> HttpResponse:
    if is_listed(run):
        raise Conflict(LISTED)
    with transaction.atomic():
        made = declarations.declare(run=run, seq=seq, line=FormState.posted(request).get("line"))
        services.rescore_run(run=run)
    to_file = f" Add this under scenario.tools in the experiment file too: {made.line}"
    is_from_a_file = run.recorded_by == RecordedBy.CLIENT or run.scenario.follows_file
    messages.success(request, f"Declared: {made.meaning}.{to_file if is_from_a_file else ''}")
    return redirect(run)


@page("runs/<uuid:pk>/events/<int:seq>/verdict", "override", view=None, change=Role.EDITOR)
def override(request: MemberRequest, run: SlimRun, seq: int) -> HttpResponse:
    def form_of(run: Run) -> FormState:
        return override_form(services.corrections_of(run).get(services.episode_of(run, seq)))

    form = FormState.posted(request)
    with form.catch_errors():
        with saving(form, run, form_of):
            if form.get("action") == "withdraw":
                services.override_verdict(run=run, seq=seq, classification=None)
            else:
                given = parse(OverrideInput, form.filled("classification", "reason"))
                services.override_verdict(run=run, seq=seq, **vars(given))
        return redirect(run)
    return render(
        request,
        "judging/override_refused.html",
        run=run,
        seq=seq,
        form=form,
        can_withdraw=form.get("action") == "withdraw",
        saved_url=f"{run.get_absolute_url()}&event={seq}#event-{seq}",
    )


@page("settings/calibration", "calibration", view=Role.OWNER, change=Role.OWNER)
def calibration(request: MemberRequest) -> HttpResponse:
    if request.method == "POST":
        if FormState.posted(request).get("action") == "stop":
            calibrations.stop_calibration()
        else:
            calibrations.start_calibration(workspace=request.workspace, sample=Sample())
        return redirect("calibration")
    result = calibrations.latest_calibration()
    return render(request, "judging/calibration.html", result=result, judge=show_judge())
