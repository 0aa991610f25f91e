from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import path

from apps.base.rendering import render
from apps.scenarios.models import Scenario
from apps.welcome import services
from apps.welcome.models import Sample
from apps.workspaces.models import Role
from apps.workspaces.pages import Visit, page


@page()
def home(request: Visit) -> HttpResponse:
    has_its_own = Scenario.objects.exclude(pk__in=Sample.objects.values("scenario")).exists()
    return redirect("runs" if has_its_own else "welcome")


@page(change=Role.EDITOR)
def welcome(request: Visit) -> HttpResponse:
    if request.method == "POST":
        services.start_sample(workspace=request.workspace)
        return redirect("welcome")
    sample = Sample.objects.order_by("-created_at").first()
    results = services.results_of(sample) if sample else None
    return render(request, "welcome/welcome.html", results=results, total=services.RUNS)


urlpatterns = [path("", home, name="home"), path("welcome", welcome, name="welcome")]
