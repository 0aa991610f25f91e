from django.http import HttpResponse
from django.shortcuts import redirect

from apps.base.rendering import render
from apps.diagnosis.postmortems import analysis_of, retry_postmortem
from apps.runs.models import JUDGED, SlimRun
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page


@page("runs/<uuid:pk>/root-cause", "root_cause", change=Role.EDITOR)
def root_cause(request: MemberRequest, run: SlimRun) -> HttpResponse:
    if run.status not in JUDGED:
        return redirect(run)
    if request.method == "POST":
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
