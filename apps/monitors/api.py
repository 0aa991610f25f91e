from uuid import UUID

from django.db import transaction

from apps.base.paging import Page, PageQuery, ScenarioQuery, batched_page_of, next_url
from apps.base.rest import ANY_OBJECT, patched
from apps.experiments.results import show_experiment
from apps.monitors import alerting, deliveries, rounds, schemas, services
from apps.monitors.history import History, earlier_than
from apps.monitors.models import Alert, Monitor
from apps.monitors.readings import MAX_READINGS, Followed
from apps.monitors.schemas import show_alerts, show_monitor, show_monitors
from apps.monitors.specs import MonitorSetup
from apps.scenarios.models import Scenario
from apps.workspaces.access import ApiRequest, route
from chaosstudio.data.base_models import Invalid, Spec
from chaosstudio.engine.experiments import result


class MonitorInput(MonitorSetup):
    read_only = frozenset(schemas.Monitor.model_fields)

    scenario: UUID
    archived: bool = False


class HistoryQuery(Spec):
    after: UUID | None = None
    """The id of the oldest result of the page before."""


@route("GET monitors")
def list_monitors(request: ApiRequest, query: ScenarioQuery) -> Page[schemas.Monitor]:
    return batched_page_of(Monitor.objects.filter(**query.filters), request, query, show_monitors)


@route("POST monitors", 201)
def create_monitor(body: MonitorInput) -> schemas.Monitor:
    made = services.create_monitor(scenario=Scenario.find(body.scenario), setup=body)
    return show_monitor(made, with_secret=True)


@route("GET monitors/<uuid:pk>")
def read_monitor(monitor: Monitor) -> schemas.Monitor:
    return show_monitor(monitor)


@route("PUT monitors/<uuid:pk>", body=MonitorInput)
def replace_monitor(request: ApiRequest, monitor: Monitor) -> schemas.Monitor:
    setup = patched(MonitorInput, show_monitor(monitor).model_dump(), request)
    if setup.scenario != monitor.scenario_id:
        raise Invalid({"scenario": "A monitor stays with its scenario. Create a new one."})
    with transaction.atomic():
        monitor = services.change_monitor(monitor=monitor, setup=setup)
        services.archive_monitor(monitor=monitor, archived=setup.archived)
    return show_monitor(monitor)


@route("PATCH monitors/<uuid:pk>", body=ANY_OBJECT)
def change_monitor(request: ApiRequest, monitor: Monitor) -> schemas.Monitor:
    """Replace only the top-level fields that are given. `archived: false` restores."""
    return replace_monitor(request, monitor)


@route("DELETE monitors/<uuid:pk>")
def archive_monitor(monitor: Monitor) -> None:
    services.archive_monitor(monitor=monitor)


@route("GET monitors/<uuid:pk>/history")
def read_monitor_history(request: ApiRequest, monitor: Monitor, query: HistoryQuery) -> History:
    followed = Followed(monitor.scenario_id, monitor.spec.system_name)
    earlier = [earlier_than(followed, query.after)] if query.after else []
    keys = list(followed.keys(*earlier)[: MAX_READINGS + 1])
    more = next_url(request, keys[-2][1]) if keys[MAX_READINGS:] else None
    return History.of(monitor, keys[:MAX_READINGS]).model_copy(update={"next": more})


@route("GET monitors/<uuid:pk>/alerts")
def list_alerts(request: ApiRequest, monitor: Monitor, query: PageQuery) -> Page[schemas.Alert]:
    return batched_page_of(Alert.objects.filter(monitor=monitor), request, query, show_alerts)


@route("POST monitors/<uuid:pk>/run", 202)
def run_monitor(monitor: Monitor) -> result.Experiment:
    """Play an experiment against its agent. Read that until it is no longer `running`."""
    return show_experiment(rounds.run_now(monitor=monitor))


@route("POST monitors/<uuid:pk>/test", 202)
def test_monitor(monitor: Monitor) -> schemas.Alert:
    """Send a test to its e-mail addresses and its webhook."""
    return show_alerts([deliveries.send_test(monitor=monitor)])[0]


@route("POST monitors/<uuid:pk>/accept")
def accept_regression(pk: UUID) -> schemas.Monitor:
    """Take the results since its regression began as usual."""
    alerting.accept_regression(monitor=Monitor.find(pk))
    return show_monitor(Monitor.find(pk))


@route("POST monitors/<uuid:pk>/secret")
def renew_signing_secret(monitor: Monitor) -> schemas.Monitor:
    return show_monitor(services.renew_secret(monitor=monitor), with_secret=True)
