from itertools import groupby

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from apps.base import charts
from apps.base.errors import Conflict
from apps.base.forms import FormState
from apps.base.rendering import paginate, render
from apps.base.templatetags.studio import percent, points
from apps.monitors import alerting, deliveries, forms, rounds, services
from apps.monitors.models import Alert, Monitor, Round
from apps.monitors.schemas import History, Point, show_alert, show_monitor, show_monitors
from apps.monitors.specs import MonitorSpec, cron_of
from apps.profiles.models import Profile
from apps.runs.models import SlimRun
from apps.scenarios.models import Scenario, require_chosen
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.monitoring import agent_in

SHOWN_ALERTS, SHOWN_ROUNDS, SHOWN_VERSIONS = 10, 5, 10
NEW_SECRET = "new_signing_secret"


@page("monitors", "monitors")
def monitor_list(request: MemberRequest) -> HttpResponse:
    archived = "archived" in request.GET
    rows = Monitor.objects.filter(archived=archived).order_by("-created_at")
    shown = paginate(request, rows, 20)
    monitors = list(zip(shown, show_monitors(list(shown)), strict=True))
    return render(request, "monitors/list.html", page=shown, monitors=monitors, archived=archived)


@page("runs/<uuid:pk>/monitor", "monitor_of_run")
def monitor_of_run(request: MemberRequest, run: SlimRun) -> HttpResponse:
    """The monitor that follows this run, or else the form for one."""
    for monitor in Monitor.objects.filter(scenario=run.scenario_id, archived=False):
        if monitor.follows(run.system_name):
            return redirect(monitor)
    if not request.member.can_edit:
        return redirect("monitors")
    agent = agent_in(run.system_name)
    spec = MonitorSpec(name=agent or run.scenario_spec.name, system_name=agent)
    return _editor(request, forms.form_of(spec, run.scenario_id))


@page("monitors/new", "new_monitor", view=Role.EDITOR, change=Role.EDITOR)
def new_monitor(request: MemberRequest) -> HttpResponse:
    if request.method == "POST":
        return _editor(request, FormState.posted(request))
    scenario = request.GET.get("scenario") or next((pk for pk, _ in Scenario.choices()), None)
    form = forms.form_of(MonitorSpec(name="-"), scenario)
    del form.values["name"]
    return _editor(request, form)


@page("monitors/<uuid:pk>/edit", "edit_monitor", view=Role.EDITOR, change=Role.EDITOR)
def edit_monitor(request: MemberRequest, monitor: Monitor) -> HttpResponse:
    if request.method == "POST":
        return _editor(request, FormState.posted(request), monitor)
    return _editor(request, forms.form_of(monitor.spec, monitor.scenario_id), monitor)


def _editor(
    request: MemberRequest, form: FormState, monitor: Monitor | None = None
) -> HttpResponse:
    scenario = monitor.scenario if monitor else Scenario.find_typed(form.get("scenario"))
    if form.get("action") == "save":
        with form.catch_errors():
            scenario, setup = require_chosen(scenario), forms.setup_of(form)
            if monitor:
                return redirect(services.change_monitor(monitor=monitor, setup=setup))
            made = services.create_monitor(scenario=scenario, setup=setup)
            if made.webhook_host or made.spec.agent:
                request.session[NEW_SECRET] = str(made.pk)
            return redirect(made)
    profiles = Profile.objects.filter(scenario=scenario, archived=False).order_by("created_at")
    return render(
        request,
        "monitors/editor.html",
        form=form,
        monitor=monitor,
        scenarios=[(monitor.scenario_id, monitor.scenario.name)] if monitor else Scenario.choices(),
        profiles=[(f"{forms.PROFILE}{one.pk}", one.name) for one in profiles.only("name")],
    )


@page("monitors/<uuid:pk>", "monitor", change=Role.EDITOR)
def one_monitor(request: MemberRequest, row: Monitor) -> HttpResponse:
    if request.method == "POST":
        try:
            _act(request, row, request.POST.get("action", ""))
        except Conflict as refusal:
            messages.error(request, str(refusal))
        return redirect(row)
    if is_new := request.session.get(NEW_SECRET) == str(row.pk):
        del request.session[NEW_SECRET]
    history = History.of(row)
    alerts = Alert.objects.filter(monitor=row).order_by("-created_at")
    played = Round.objects.filter(monitor=row).select_related("experiment").order_by("-created_at")
    bulky = (f"experiment__{name}" for name in ("plan", "lineup", "conclusion"))
    return render(
        request,
        "monitors/monitor.html",
        row=row,
        monitor=show_monitor(row, with_secret=is_new),
        latest=history.results[-1] if history.results else None,
        chart=_chart(history.results),
        versions=history.versions[:SHOWN_VERSIONS],
        alerts=[show_alert(alert) for alert in alerts[:SHOWN_ALERTS]],
        rounds=list(played.defer(*bulky)[:SHOWN_ROUNDS]),
        schedule=row.spec.schedule and cron_of(row.spec.schedule, timezone.now()).explain(),
        is_busy=deliveries.pending().filter(alert__monitor=row).exists()
        or played.filter(is_running=True).exists()
        or alerting.with_new_results(Monitor.objects.filter(pk=row.pk)).exists(),
    )


def _act(request: MemberRequest, monitor: Monitor, action: str) -> None:
    match action:
        case "run":
            rounds.run_now(monitor=monitor)
        case "test":
            deliveries.send_test(monitor=monitor)
        case "accept":
            alerting.accept_regression(monitor=monitor)
        case "secret":
            request.session[NEW_SECRET] = str(services.renew_secret(monitor=monitor).pk)
        case "archive" | "restore":
            services.archive_monitor(monitor=monitor, archived=action == "archive")


def _chart(results: list[Point]) -> dict[str, object]:
    def shares(name: str) -> list[float | None]:
        values = (getattr(point, name) for point in results)
        return [value and value * 100 for value in values]

    def label(point: Point) -> str:
        figures = f"recovered {percent(point.arrr)}, solved {percent(point.task_success)}"
        return f"{point.at:%d %b %H:%M} {point.system_name}: score {points(point.score)}, {figures}"

    count, numbered = len(results), list(enumerate(results))
    stretches = [list(same) for _, same in groupby(numbered, lambda pair: pair[1].system_name)]
    return {
        "lines": [
            charts.line("Score", [point.score for point in results]),
            charts.line("Recovery ratio", shares("arrr")),
            charts.line("Task success", shares("task_success")),
        ],
        "points": [charts.band(n, count, label(point), href=point.url) for n, point in numbered],
        "troubled": [charts.band(n, count, "") for n, point in numbered if point.in_regression],
        "versions": [charts.band(s[0][0], count, s[0][1].system_name, len(s)) for s in stretches],
        "first": results[0].at if results else None,
    }
