from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import path

from apps.base.drafts import Draft
from apps.base.errors import TooMany
from apps.base.rendering import render
from apps.judging import calibrations, judges, services
from apps.judging.schemas import OverrideInput, show_judge
from apps.runs.models import BULKY, Run
from apps.workspaces.models import Role
from apps.workspaces.pages import Visit, page
from chaosstudio.data.validation import Invalid, parse
from chaosstudio.judge.agreement import Sample
from chaosstudio.judge.base import Undecided
from chaosstudio.net.llm.providers import JudgeSpec

PROVIDERS = [("openai", "OpenAI, or a compatible server"), ("anthropic", "Anthropic")]


@page(view=Role.OWNER, change=Role.OWNER)
def judge_settings(request: Visit) -> HttpResponse:
    draft, judge = Draft.posted(request), show_judge()
    if draft.get("action") == "remove":
        judges.remove_judge()
        messages.success(request, "The workspace's judge is removed.")
        return redirect("judge")
    if request.method == "POST":
        with draft.keeping_errors():
            spec = parse(JudgeSpec, draft.filled("provider", "url", "model", "api_key"))
            judges.set_judge(workspace=request.workspace, spec=spec)
            if draft.get("action") == "test":
                _test_judge(request)
            else:
                messages.success(request, "Saved.")
            return redirect("judge")
    elif judge.source == "workspace":
        draft.values = judge.model_dump(include={"provider", "url", "model"}, exclude_none=True)
    return render(request, "judging/settings.html", draft=draft, judge=judge, providers=PROVIDERS)


def _test_judge(request: Visit) -> None:
    try:
        judges.check_judge(request.workspace)
    except (Undecided, TooMany) as problem:
        messages.error(request, f"Saved, but the test failed. {problem}")
    else:
        messages.success(request, "Saved. The model answered a test question.")


@page(view=None, change=Role.EDITOR, of=Run)
def rescore(request: Visit, pk: UUID) -> HttpResponse:
    run = Run.find(pk, "trace")
    services.rescore_run(run=run)
    return redirect(run)


@page(view=None, change=Role.EDITOR, of=Run)
def override(request: Visit, pk: UUID, seq: int) -> HttpResponse:
    run, draft = Run.find(pk, *BULKY), Draft.posted(request)
    if draft.get("action") == "withdraw":
        services.override_verdict(run=run, seq=seq, classification=None)
        return redirect(run)
    try:
        given = parse(OverrideInput, draft.filled("classification", "reason"))
    except Invalid:
        messages.error(request, "An override needs a class, and a reason in words.")
        return redirect(f"{run.get_absolute_url()}&event={seq}")
    services.override_verdict(run=run, seq=seq, **vars(given))
    return redirect(run)


@page(view=Role.OWNER, change=Role.OWNER)
def calibration(request: Visit) -> HttpResponse:
    if request.method == "POST":
        calibrations.start_calibration(workspace=request.workspace, sample=Sample())
        return redirect("calibration")
    result = calibrations.latest_calibration()
    return render(request, "judging/calibration.html", result=result, judge=show_judge())


urlpatterns = [
    path("settings/calibration", calibration, name="calibration"),
    path("runs/<uuid:pk>/events/<int:seq>/verdict", override, name="override"),
    path("settings/judge", judge_settings, name="judge"),
    path("runs/<uuid:pk>/rescore", rescore, name="rescore"),
]
