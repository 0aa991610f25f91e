from django.http import HttpResponse, HttpResponseBase

from apps.base.rendering import paginate, render
from apps.comparison.run_page import file_or_waiting_page
from apps.experiments.models import Experiment
from apps.experiments.packet import fetch_packet
from apps.experiments.results import show_experiment
from apps.workspaces.pages import MemberRequest, page


@page("experiments", "experiments")
def experiment_list(request: MemberRequest) -> HttpResponse:
    rows = Experiment.objects.defer("plan", "lineup", "conclusion").order_by("-created_at")
    return render(request, "experiments/list.html", page=paginate(request, rows))


@page("experiments/<uuid:pk>", "experiment")
def one_experiment(request: MemberRequest, experiment: Experiment) -> HttpResponse:
    return render(request, "experiments/experiment.html", experiment=show_experiment(experiment))


@page("experiments/<uuid:pk>/export.pdf", "experiment_pdf")
def export(request: MemberRequest, experiment: Experiment) -> HttpResponseBase:
    packet = fetch_packet(experiment=experiment)
    return file_or_waiting_page(request, packet, "pdf", experiment.get_absolute_url())
