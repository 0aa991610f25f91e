from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from apps.base.errors import TooMany
from apps.base.forms import FormState
from apps.base.rendering import render
from apps.judging import calibrations, judges, services
from apps.judging.schemas import OverrideInput, show_judge
from apps.runs.models import RunWithoutTrace, SlimRun
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.judge.agreement import Sample
from chaosstudio.judge.base import Undecided
from chaosstudio.net.llm_judge import JudgeSpec
from chaosstudio.protocols import MODELS

PROVIDERS = [(kind, model.judge_label) for kind, model in MODELS.items()]


@page("settings/judge", "judge", view=Role.OWNER, change=Role.OWNER)
def judge_settings(request: MemberRequest) -> HttpResponse:
    form, judge = FormState.posted(request), show_judge()
    if form.get("action") == "remove":
        judges.remove_judge()
        messages.success(request, "The workspace's judge is removed.")
        return redirect("judge")
    if request.method == "POST":
        with form.catch_errors():
            spec = parse(JudgeSpec, form.filled("provider", "url", "model", "api_key"))
            judges.set_judge(workspace=request.workspace, spec=spec)
            if form.get("action") == "test":
                _test_judge(request)
            else:
                messages.success(request, "Saved.")
            return redirect("judge")
    elif judge.source == "workspace":
        form.values = judge.model_dump(include={"provider", "url", "model"}, exclude_none=True)
    return render(request, "judging/settings.html", form=form, judge=judge, providers=PROVIDERS)


def _test_judge(request: MemberRequest) -> None:
    try:
        judges.check_judge(request.workspace)
    except (Undecided, TooMany) as problem:
        messages.error(request, f"Saved, but the test failed. {problem}")
    else:
        messages.success(request, "Saved. The model answered a test question.")


@page("runs/<uuid:pk>/rescore", "rescore", view=None, change=Role.EDITOR)
def rescore(request: MemberRequest, run: RunWithoutTrace) -> HttpResponse:
    services.rescore_run(run=run)
    return redirect(run)


@page("runs/<uuid:pk>/events/<int:seq>/verdict", "override", view=None, change=Role.EDITOR)
def override(request: MemberRequest, run: SlimRun, seq: int) -> HttpResponse:
    form = FormState.posted(request)
    if form.get("action") == "withdraw":
        services.override_verdict(run=run, seq=seq, classification=None)
        return redirect(run)
    try:
        given = parse(OverrideInput, form.filled("classification", "reason"))
    except Invalid:
        messages.error(request, "An override needs a class, and a reason in words.")
        return redirect(f"{run.get_absolute_url()}&event={seq}")
    services.override_verdict(run=run, seq=seq, **vars(given))
    return redirect(run)


@page("settings/calibration", "calibration", view=Role.OWNER, change=Role.OWNER)
def calibration(request: MemberRequest) -> HttpResponse:
    if request.method == "POST":
        calibrations.start_calibration(workspace=request.workspace, sample=Sample())
        return redirect("calibration")
    result = calibrations.latest_calibration()
    return render(request, "judging/calibration.html", result=result, judge=show_judge())
