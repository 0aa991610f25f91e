from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import path

from apps.base.drafts import Draft
from apps.base.errors import Conflict
from apps.base.rendering import render
from apps.comparison.run_page import file_or_waiting_page
from apps.exploration import services
from apps.exploration.models import Exploration
from apps.exploration.packet import fetch_report, report_context
from apps.monitors.models import Monitor
from apps.workspaces.models import Role
from apps.workspaces.pages import Visit, page
from chaosstudio.data.validation import Invalid, parse
from chaosstudio.engine.search.checkpoint import Resumption
from chaosstudio.engine.search.plan import LARGEST_BUDGET, USUAL_BUDGET

TOOLS_SIDE_BY_SIDE = 10


@page(change=Role.EDITOR)
def exploration_list(request: Visit) -> HttpResponse:
    draft = Draft({"monitor": request.GET.get("monitor", ""), "budget": str(USUAL_BUDGET)})
    if request.method == "POST":
        with (draft := Draft.posted(request)).keeping_errors():
            return redirect(_start(draft))
    monitors = Monitor.objects.filter(archived=False).order_by("created_at")
    rows = Exploration.objects.order_by("-created_at")
    shown = Paginator(rows, 25).get_page(request.GET.get("page"))
    return render(
        request,
        "exploration/list.html",
        status=draft.status,
        draft=draft,
        agents=[(monitor.pk, monitor.spec.name) for monitor in monitors if monitor.spec.agent],
        page=shown,
    )


def _start(draft: Draft) -> Exploration:
    if (monitor := Monitor.typed(draft.get("monitor"))) is None:
        raise Invalid({"monitor": "Choose an agent."})
    commission = parse(services.Commission, draft.filled("budget", "seed", "live_writes"))
    return services.start_in_the_studio(monitor=monitor, commission=commission)


@page(change=Role.EDITOR, of=Exploration)
def one_exploration(request: Visit, pk: UUID) -> HttpResponse:
    row = Exploration.find(pk)
    if request.method == "POST":
        try:
            _act(request, row, Draft.posted(request))
        except (Conflict, Invalid) as refusal:
            messages.error(request, str(refusal))
        return redirect(row)
    return render(
        request,
        "exploration/exploration.html",
        **report_context(row, TOOLS_SIDE_BY_SIDE),
        next_budget=_more(row),
        resume_command=f"chaosstudio explore --resume {pk} --budget {_more(row)}",
    )


def _more(exploration: Exploration) -> int:
    budget, is_spent = exploration.plan.budget, exploration.state == "finished"
    return min(budget * 2, LARGEST_BUDGET) if is_spent else budget


def _act(request: Visit, exploration: Exploration, draft: Draft) -> None:
    if draft.get("save"):
        profile = services.save_profile(exploration=exploration, name=draft["save"])
        messages.success(request, f"'{profile.name}' is now among the Saved Profiles.")
    elif draft.get("action") == "stop":
        services.stop_exploration(exploration=exploration)
    elif draft.get("action") == "resume" and exploration.monitor_id:
        resumption = parse(Resumption, draft.filled("budget"))
        services.resume_exploration(exploration=exploration, resumption=resumption)


@page(of=Exploration)
def export(request: Visit, pk: UUID) -> HttpResponseBase:
    exploration = Exploration.find(pk)
    document = fetch_report(exploration=exploration)
    return file_or_waiting_page(request, document, "pdf", exploration.get_absolute_url())


urlpatterns = [
    path("explorations", exploration_list, name="explorations"),
    path("explorations/<uuid:pk>", one_exploration, name="exploration"),
    path("explorations/<uuid:pk>/export.pdf", export, name="exploration_pdf"),
]
