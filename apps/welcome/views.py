from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import path

from apps.base.rendering import render
from apps.scenarios.models import Scenario
from apps.welcome import services
from apps.welcome.models import Sample
from apps.welcome.results import results_of
from apps.workspaces.models import Role
from apps.workspaces.pages import Visit, page
from chaosstudio.demo.cast import SCENARIO_NAME


@page()
def home(request: Visit) -> HttpResponse:
    has_its_own = Scenario.objects.exclude(name=SCENARIO_NAME).exists()
    return redirect("runs" if has_its_own else "welcome")


@page(change=Role.EDITOR)
def welcome(request: Visit) -> HttpResponse:
    if request.method == "POST":
        services.start_sample(workspace=request.workspace)
        return redirect("welcome")
    sample = Sample.objects.order_by("-created_at").first()
    results = results_of(sample) if sample else None
    return render(request, "welcome/welcome.html", results=results)


urlpatterns = [path("", home, name="home"), path("welcome", welcome, name="welcome")]
