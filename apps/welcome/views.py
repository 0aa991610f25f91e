from django.http import HttpResponse
from django.shortcuts import redirect

from apps.base.rendering import render
from apps.monitors.models import Monitor
from apps.monitors.status import failures_by_monitor
from apps.scenarios.models import Scenario
from apps.welcome import services
from apps.welcome.dashboard import agent_summaries
from apps.welcome.models import Sample
from apps.welcome.services import results_of
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.demo import SCENARIO_NAME

SHOWN_MONITORS = 50


@page("", "home")
def home(request: MemberRequest) -> HttpResponse:
    if not Scenario.objects.exclude(name=SCENARIO_NAME).exists():
        return redirect("welcome")
    agents = agent_summaries()
    monitors = list(Monitor.objects.filter(archived=False)[:SHOWN_MONITORS])
    failures = failures_by_monitor(monitors)
    return render(
        request,
        "welcome/home.html",
        agents=agents,
        worse=[agent for agent in agents if agent.tone == "bad"],
        failing=[(one, failures[one.pk]) for one in monitors if failures[one.pk]],
    )


@page("welcome", "welcome", change=Role.EDITOR)
def welcome(request: MemberRequest) -> HttpResponse:
    if request.method == "POST":
        services.start_sample(workspace=request.workspace)
        return redirect("welcome")
    sample = Sample.objects.order_by("-created_at").first()
    results = results_of(sample) if sample else None
    return render(request, "welcome/welcome.html", results=results)
