from django.http import HttpResponse
from django.shortcuts import redirect

from apps.base.rendering import paginate, render
from apps.welcome import services
from apps.welcome.agents import RECENT, has_only_the_sample
from apps.welcome.models import Sample
from apps.welcome.overview import overview
from apps.welcome.services import results_of
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page

SHOWN_ATTENTION, SHOWN_AGENTS = 10, 10


@page("", "home")
def home(request: MemberRequest) -> HttpResponse:
    if has_only_the_sample():
        return redirect("welcome")
    found = overview()
    return render(
        request,
        "welcome/home.html",
        overview=found,
        attention=paginate(request, found.attention, SHOWN_ATTENTION, "attention"),
        others=paginate(request, found.others, SHOWN_AGENTS, "agents"),
        days=RECENT.days,
        has_sample=Sample.objects.exists(),
    )


@page("welcome", "welcome", change=Role.EDITOR)
def welcome(request: MemberRequest) -> HttpResponse:
    if request.method == "POST":
        services.start_sample(workspace=request.workspace)
        return redirect("welcome")
    sample = Sample.objects.order_by("-created_at").first()
    results = results_of(sample) if sample else None
    return render(request, "welcome/welcome.html", results=results)
