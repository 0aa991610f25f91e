from datetime import timedelta

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.utils import timezone

from apps.base.rendering import paginate, render
from apps.comparison.run_page import file_or_waiting_page
from apps.experiments.models import Experiment
from apps.experiments.packet import fetch_packet
from apps.experiments.results import overridden_by_experiment, show_experiment
from apps.experiments.services import end_experiment
from apps.experiments.tables import case_tables, profile_rows, variant_table
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.engine.experiments.plan import MAX_PROFILES
from chaosstudio.engine.experiments.result import ExperimentStatus
from chaosstudio.engine.store import HEARTBEAT_S

CASES_PER_PAGE = 50
QUIET_AFTER = timedelta(seconds=4 * HEARTBEAT_S)


@page("experiments", "experiments")
def experiment_list(request: MemberRequest) -> HttpResponse:
    rows = Experiment.objects.defer("plan", "lineup", "conclusion").order_by("-created_at")
    shown = paginate(request, rows)
    overridden = overridden_by_experiment([row.pk for row in shown])
    listed = [(row, overridden[row.pk]) for row in shown]
    return render(request, "experiments/list.html", page=shown, rows=listed)


@page("experiments/<uuid:pk>", "experiment")
def one_experiment(request: MemberRequest, experiment: Experiment) -> HttpResponse:
    heard_at = experiment.heard_at or experiment.created_at
    shown = show_experiment(experiment)
    is_running = shown.status is ExperimentStatus.RUNNING
    cases = paginate(
        request, shown.cases if is_running else shown.cases_worst_first, CASES_PER_PAGE
    )
    return render(
        request,
        "experiments/experiment.html",
        experiment=shown,
        page=cases,
        case_tables=case_tables(shown, list(cases), MAX_PROFILES),
        profile_rows=profile_rows(shown),
        variants=variant_table(shown),
        invocation=experiment.plan.invocation,
        heard_at=heard_at,
        is_quiet=timezone.now() - heard_at > QUIET_AFTER,
    )


@page("experiments/<uuid:pk>/stop", "stop_experiment", view=None, change=Role.EDITOR)
def stop(request: MemberRequest, experiment: Experiment) -> HttpResponse:
    end_experiment(experiment=experiment, cancelled=True)
    return redirect(experiment)


@page("experiments/<uuid:pk>/export.pdf", "experiment_pdf")
def export(request: MemberRequest, experiment: Experiment) -> HttpResponseBase:
    packet = fetch_packet(experiment=experiment)
    return file_or_waiting_page(request, packet, "pdf", experiment.get_absolute_url())
