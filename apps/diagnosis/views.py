from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect

from apps.base.rendering import render
from apps.diagnosis.postmortems import analysis_of, retry_postmortem
from apps.runs.models import BULKY, JUDGED, Run
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page


@page("runs/<uuid:pk>/root-cause", "root_cause", change=Role.EDITOR, of=Run)
def root_cause(request: MemberRequest, pk: UUID) -> HttpResponse:
    run = Run.find(pk, *BULKY)
    if run.status not in JUDGED:
        return redirect(run)
    if request.method == "POST":
        retry_postmortem(run=run)
        return redirect("root_cause", pk)
    cause = analysis_of(run)
    return render(
        request,
        "diagnosis/root_cause.html",
        run=run,
        cause=cause,
        postmortem=cause.postmortem,
        here=f"{run.get_absolute_url()}&",
    )
