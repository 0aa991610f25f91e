from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect

from apps.base.errors import Refused
from apps.base.forms import FormState, headers_in
from apps.base.rendering import paginate, render
from apps.comparison.run_page import file_or_waiting_page
from apps.exploration import services
from apps.exploration.models import Exploration
from apps.exploration.packet import fetch_report, report_context
from apps.monitors.models import Monitor
from apps.scenarios.models import Scenario, require_chosen
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.data.base_models import Invalid, pack, parse
from chaosstudio.engine.search.checkpoint import Resumption
from chaosstudio.engine.search.plan import DEFAULT_BUDGET, MAX_BUDGET
from chaosstudio.engine.search.report import SearchState

TOOLS_SIDE_BY_SIDE = 10


@page("explorations", "explorations", change=Role.EDITOR)
def exploration_list(request: MemberRequest) -> HttpResponse:
    chosen = {name: request.GET.get(name, "") for name in ("monitor", "scenario")}
    form = FormState({**chosen, "budget": str(DEFAULT_BUDGET)})
    if request.method == "POST":
        with (form := FormState.posted(request)).catch_errors():
            return redirect(_start(form))
    monitors = Monitor.objects.filter(archived=False).order_by("created_at")
    agents = [(monitor.pk, monitor.spec.name) for monitor in monitors if monitor.spec.agent]

    return render(
        request,
        "exploration/list.html",
        form=form,
        monitors=[("", "None"), *agents] if agents else [],
        scenarios=Scenario.choices(Scenario.find_typed(form.get("scenario"))),
        page=paginate(request, Exploration.objects.order_by("-created_at")),
    )


def _start(form: FormState) -> Exploration:
    options, url = (
        form.filled("budget", "max_model_calls", "seed", "case", "live_writes"),
        form.get("agent.url"),
    )
    if monitor := Monitor.find_typed(form.get("monitor")):
        if url:
            raise Invalid({"monitor": "Give the agent's URL, or choose a monitor, but not both."})
        request = parse(services.SearchRequest, options)
        return services.start_on_a_monitor(monitor=monitor, request=request)
    scenario = require_chosen(Scenario.find_typed(form.get("scenario")))
    agent = {"url": url, "headers": headers_in(form.get("agent.headers"), "agent.headers")}
    request = parse(services.AgentSearchRequest, {**options, "agent": agent})
    return services.start_on_an_agent(scenario=scenario, request=request)


@page("explorations/<uuid:pk>", "exploration", change=Role.EDITOR)
def one_exploration(request: MemberRequest, row: Exploration) -> HttpResponse:
    if request.method == "POST":
        try:
            _act(request, row, FormState.posted(request))
        except (Refused, Invalid) as refusal:
            messages.error(request, str(refusal))
        return redirect(row)
    return render(
        request,
        "exploration/exploration.html",
        **report_context(row, TOOLS_SIDE_BY_SIDE),
        next_budget=_next_budget(row),
        obstacle=services.why_it_cannot_resume(row),
        resume_command=f"chaosstudio explore --resume {row.pk} --budget {_next_budget(row)}",
    )


def _next_budget(exploration: Exploration) -> int | None:
    """Return the budget to resume with, or None if the search runs or can do no more."""
    budget = exploration.plan.budget
    if exploration.state != SearchState.FINISHED:
        return budget if exploration.state == SearchState.STOPPED else None
    can_do_more = budget < MAX_BUDGET and not exploration.findings.is_exhausted
    return min(budget * 2, MAX_BUDGET) if can_do_more else None


def _act(request: MemberRequest, exploration: Exploration, form: FormState) -> None:
    if form.get("save"):
        profile = services.save_profile(exploration=exploration, name=form["save"])
        messages.success(request, f"'{profile.name}' is now among the Saved Profiles.")
    elif form.get("action") == "stop":
        services.stop_exploration(exploration=exploration)
    elif form.get("action") == "resume" and exploration.is_run_by_the_studio:
        resumption = parse(Resumption, form.filled("budget"))
        services.resume_exploration(exploration=exploration, resumption=resumption)


@page("explorations/<uuid:pk>/log.json", "exploration_log")
def log(request: MemberRequest, exploration: Exploration) -> HttpResponse:
    text = pack(services.checkpoint_of(exploration))
    headers = {"Content-Disposition": f'attachment; filename="search-{exploration.pk}.json"'}
    return HttpResponse(text, content_type="application/json", headers=headers)


@page("explorations/<uuid:pk>/export.pdf", "exploration_pdf")
def export(request: MemberRequest, exploration: Exploration) -> HttpResponseBase:
    document = fetch_report(exploration=exploration)
    return file_or_waiting_page(request, document, "pdf", exploration.get_absolute_url())
