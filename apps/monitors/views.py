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
from apps.experiments.models import Experiment
from apps.experiments.results import overridden_by_experiment
from apps.monitors import alerting, deliveries, forms, rounds, services
from apps.monitors.history import History, Point
from apps.monitors.models import Alert, Monitor, Round
from apps.monitors.readings import MAX_READINGS, Followed
from apps.monitors.schemas import show_alerts, show_monitor, show_monitors
from apps.monitors.specs import MonitorSpec, cron_of
from apps.profiles.models import Profile
from apps.runs.models import SlimRun
from apps.scenarios.models import Scenario, require_chosen
from apps.workspaces.editing import saving
from apps.workspaces.models import Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.data.wording import counted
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
    return _editor(request, forms.form_of_saved(monitor).versioned(), monitor)


def _editor(
    request: MemberRequest, form: FormState, monitor: Monitor | None = None
) -> HttpResponse:
    scenario = monitor.scenario if monitor else Scenario.find_typed(form.get("scenario"))
    if form.get("action") == "save":
        with form.catch_errors():
            scenario, setup = require_chosen(scenario), forms.setup_of(form)
            if monitor:
                with saving(form, monitor, forms.form_of_saved):
                    forms.require_headers_kept(monitor, setup)
                    return redirect(services.change_monitor(monitor=monitor, setup=setup))
            made = services.create_monitor(scenario=scenario, setup=setup)
            if made.webhook_host or made.spec.agent:
                request.session[NEW_SECRET] = str(made.pk)
            return redirect(made)
    return render(
        request,
        "monitors/editor.html",
        form=form,
        monitor=monitor,
        scenarios=[(monitor.scenario_id, monitor.scenario.name)] if monitor else Scenario.choices(),
        profiles=_profile_choices(scenario, form, monitor),
    )


def _profile_choices(
    scenario: Scenario | None, form: FormState, monitor: Monitor | None
) -> list[tuple[str, str]]:
    """The profiles in use, and any archived one that is chosen, or a save would drop that."""
    rows = Profile.objects.filter(scenario=scenario).order_by("created_at")
    saved = monitor.spec.profiles if monitor else ()
    return [
        (f"{forms.PROFILE}{pk}", f"{name} (archived, so it does not run)" if archived else name)
        for pk, name, archived in rows.values_list("pk", "name", "archived")
        if not archived or pk in saved or form.get(f"{forms.PROFILE}{pk}")
    ]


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
    keys = Followed(row.scenario_id, row.spec.system_name).keys()
    results = paginate(request, keys, MAX_READINGS, "results")
    history = History.of(row, results)
    newest = History.of(row, keys[:1]) if results.has_previous() else history
    latest = newest.results[-1] if newest.results else None
    gate = latest and Experiment.objects.filter(pk=latest.id).only("status", "is_unsafe").first()
    all_alerts = Alert.objects.filter(monitor=row).order_by("-created_at")
    alerts = paginate(request, all_alerts, SHOWN_ALERTS, "alerts")
    played = Round.objects.filter(monitor=row).select_related("experiment").order_by("-created_at")
    bulky = (f"experiment__{name}" for name in ("plan", "lineup", "conclusion"))
    own = paginate(request, played.defer(*bulky), SHOWN_ROUNDS, "rounds")
    overridden = overridden_by_experiment([one.experiment_id for one in own if one.experiment_id])
    is_running = played.filter(is_running=True).exists()
    return render(
        request,
        "monitors/monitor.html",
        row=row,
        monitor=show_monitor(row, with_secret=is_new),
        latest=latest,
        gate=gate,
        results=results,
        chart=_chart(history.results),
        versions=paginate(request, history.versions, SHOWN_VERSIONS, "versions"),
        alert_page=alerts,
        alerts=show_alerts(list(alerts)),
        rounds=own,
        round_rows=[(one, one.experiment_id and overridden[one.experiment_id]) for one in own],
        is_running=is_running,
        schedule=row.spec.schedule and cron_of(row.spec.schedule, timezone.now()).explain(),
        is_busy=deliveries.pending().filter(alert__monitor=row).exists()
        or is_running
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
        rates = f"recovered {percent(point.arrr)}, task success {percent(point.task_success)}"
        found = (
            "base run failed" if point.failed_base_runs else f"score {points(point.score)}, {rates}"
        )
        mark = f", {counted(point.overridden, 'verdict')} overridden" if point.overridden else ""
        return f"{point.at:%d %b %H:%M} {point.system_name}: {found}{mark}"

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
        "last": results[-1].at if results else None,
    }
