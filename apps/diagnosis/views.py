from django.http import HttpResponse
from django.shortcuts import redirect

from apps.base.rendering import render
from apps.diagnosis.models import Preview
from apps.diagnosis.postmortems import analysis_of, retry_postmortem, stop_postmortem
from apps.diagnosis.previews import stop_preview
from apps.runs.models import JUDGED, SlimRun
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page


@page("runs/<uuid:pk>/root-cause", "root_cause", change=Role.EDITOR)
def root_cause(request: MemberRequest, run: SlimRun) -> HttpResponse:
    if run.status not in JUDGED:
        return redirect(run)
    if request.method == "POST":
        if request.POST.get("action") == "stop":
            stop_postmortem(run=run)
        else:
            retry_postmortem(run=run)
        return redirect("root_cause", run.pk)
    cause = analysis_of(run)
    return render(
        request,
        "diagnosis/root_cause.html",
        run=run,
        cause=cause,
        postmortem=cause.postmortem,
        here=f"{run.get_absolute_url()}&",
    )


@page("previews/<uuid:pk>/stop", "stop_preview", view=None, change=Role.EDITOR)
def stop_checking(request: MemberRequest, preview: Preview) -> HttpResponse:
    """Stop trying a rule. The page that shows the preview is polling, and finds it ended."""
    stop_preview(preview=preview)
    return HttpResponse(status=204)
