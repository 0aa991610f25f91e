from uuid import UUID

from django.db import transaction
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.paging import ArchiveQuery, Page, PageQuery, batched_page_of, page_of
from apps.base.rest import body_as, patched, query_as
from apps.experiments.results import show_experiment
from apps.monitors import alerting, deliveries, rounds, schemas, services
from apps.monitors.models import Alert, Monitor
from apps.monitors.schemas import show_alert, show_monitor, show_monitors
from apps.monitors.specs import MonitorSetup
from apps.scenarios.models import Scenario
from apps.workspaces.access import WorkspaceView, operation
from chaosstudio.data.validation import Invalid
from chaosstudio.engine.experiments import result


class MonitorInput(MonitorSetup):
    read_only = frozenset(schemas.Monitor.model_fields)

    scenario: UUID
    archived: bool = False


class MonitorQuery(ArchiveQuery):
    scenario: UUID | None = None


class Monitors(WorkspaceView):
    @operation("list_monitors", {200: Page[schemas.Monitor]}, query=MonitorQuery)
    def get(self, request: Request) -> Response:
        query = query_as(MonitorQuery, request)
        wanted = query.model_dump(include={"scenario", "archived"}, exclude_none=True)
        rows = Monitor.objects.filter(**wanted)
        return Response(batched_page_of(rows, request, query, show_monitors))

    @operation("create_monitor", {201: schemas.Monitor}, MonitorInput)
    def post(self, request: Request) -> Response:
        setup = body_as(MonitorInput, request)
        made = services.create_monitor(scenario=Scenario.find(setup.scenario), setup=setup)
        return Response(show_monitor(made, with_secret=True), 201)


class OneMonitor(WorkspaceView):
    @operation("read_monitor", {200: schemas.Monitor})
    def get(self, request: Request, pk: UUID) -> Response:
        return Response(show_monitor(Monitor.find(pk)))

    @operation("replace_monitor", {200: schemas.Monitor}, MonitorInput)
    def put(self, request: Request, pk: UUID) -> Response:
        monitor = Monitor.find(pk)
        setup = patched(MonitorInput, show_monitor(monitor).model_dump(), request)
        if setup.scenario != monitor.scenario_id:
            raise Invalid({"scenario": "A monitor stays with its scenario. Create a new one."})
        with transaction.atomic():
            monitor = services.change_monitor(monitor=monitor, setup=setup)
            services.archive_monitor(monitor=monitor, archived=setup.archived)
        return Response(show_monitor(monitor))

    @operation("change_monitor", {200: schemas.Monitor}, {"application/json": {"type": "object"}})
    def patch(self, request: Request, pk: UUID) -> Response:
        """Replace only the top-level fields that are given. `archived: false` restores."""
        return self.put(request, pk)

    @operation("archive_monitor", {204: None})
    def delete(self, request: Request, pk: UUID) -> Response:
        services.archive_monitor(monitor=Monitor.find(pk))
        return Response(status=204)


class Results(WorkspaceView):
    @operation("read_monitor_history", {200: schemas.History})
    def get(self, request: Request, pk: UUID) -> Response:
        return Response(schemas.History.of(Monitor.find(pk)))


class Alerts(WorkspaceView):
    @operation("list_alerts", {200: Page[schemas.Alert]}, query=PageQuery)
    def get(self, request: Request, pk: UUID) -> Response:
        rows = Alert.objects.filter(monitor=Monitor.find(pk))
        return Response(page_of(rows, request, query_as(PageQuery, request), show_alert))


class RunNow(WorkspaceView):
    @operation("run_monitor", {202: result.Experiment})
    def post(self, request: Request, pk: UUID) -> Response:
        """Play an experiment against its agent. Read that until it is no longer `running`."""
        experiment = rounds.run_now(monitor=Monitor.find(pk)).experiment
        return Response(experiment and show_experiment(experiment), 202)


class Trying(WorkspaceView):
    @operation("test_monitor", {202: schemas.Alert})
    def post(self, request: Request, pk: UUID) -> Response:
        """Send a test to its e-mail addresses and its webhook."""
        return Response(show_alert(deliveries.send_test(monitor=Monitor.find(pk))), 202)


class Acceptance(WorkspaceView):
    @operation("accept_regression", {200: schemas.Monitor})
    def post(self, request: Request, pk: UUID) -> Response:
        """Take the results since its regression began as usual."""
        alerting.accept_regression(monitor=Monitor.find(pk))
        return Response(show_monitor(Monitor.find(pk)))


class SigningSecret(WorkspaceView):
    @operation("renew_signing_secret", {200: schemas.Monitor})
    def post(self, request: Request, pk: UUID) -> Response:
        return Response(
            show_monitor(services.renew_secret(monitor=Monitor.find(pk)), with_secret=True)
        )


urlpatterns = [
    path("monitors", Monitors.as_view()),
    path("monitors/<uuid:pk>", OneMonitor.as_view()),
    path("monitors/<uuid:pk>/history", Results.as_view()),
    path("monitors/<uuid:pk>/alerts", Alerts.as_view()),
    path("monitors/<uuid:pk>/run", RunNow.as_view()),
    path("monitors/<uuid:pk>/test", Trying.as_view()),
    path("monitors/<uuid:pk>/accept", Acceptance.as_view()),
    path("monitors/<uuid:pk>/secret", SigningSecret.as_view()),
]
