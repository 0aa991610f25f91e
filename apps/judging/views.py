from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import path

from apps.base.drafts import Draft
from apps.base.rendering import render
from apps.judging import judges, services
from apps.judging.schemas import show_judge
from apps.runs.models import Run
from apps.workspaces.models import Role
from apps.workspaces.pages import Visit, page
from chaosstudio.core.judge.base import Undecided
from chaosstudio.core.problems import parse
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
            _report(request, tested=draft.get("action") == "test")
            return redirect("judge")
    elif judge.source == "workspace":
        draft.values = judge.model_dump(include={"provider", "url", "model"}, exclude_none=True)
    return render(
        request,
        "judging/settings.html",
        status=draft.status,
        draft=draft,
        judge=judge,
        providers=PROVIDERS,
    )


def _report(request: Visit, *, tested: bool) -> None:
    try:
        if tested:
            judges.try_out_judge()
    except Undecided as problem:
        messages.error(request, f"Saved, but the test failed. {problem}")
    else:
        messages.success(
            request, "Saved. The model answered a test question." if tested else "Saved."
        )


@page(view=None, change=Role.EDITOR, of=Run)
def rescore(request: Visit, pk: UUID) -> HttpResponse:
    run = Run.find(pk, "trace")
    services.rescore_run(run=run)
    return redirect(run)


urlpatterns = [
    path("settings/judge", judge_settings, name="judge"),
    path("runs/<uuid:pk>/rescore", rescore, name="rescore"),
]
