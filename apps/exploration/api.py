from uuid import UUID

from django.http import HttpResponseBase

from apps.base.errors import Conflict
from apps.base.paging import Page, PageQuery, page_of
from apps.comparison.api import PDF_OR_PENDING, file_or_pending
from apps.exploration import services
from apps.exploration.models import Exploration
from apps.exploration.packet import fetch_report
from apps.monitors.models import Monitor
from apps.runs.api import IDEMPOTENCY_KEY
from apps.scenarios.models import Scenario
from apps.workspaces.access import ApiRequest, route
from chaosstudio.engine.search import report
from chaosstudio.engine.search.checkpoint import Checkpoint, Progress, Resumption
from chaosstudio.engine.search.plan import ExplorationPlan


class ExplorationQuery(PageQuery):
    scenario: UUID | None = None
    state: report.SearchState | None = None


@route("GET explorations")
def list_explorations(request: ApiRequest, query: ExplorationQuery) -> Page[report.Exploration]:
    rows = Exploration.objects.filter(**query.filters)
    return page_of(rows, request, query, lambda row: row.shown)


@route("POST explorations", 201, headers=[IDEMPOTENCY_KEY])
def start_exploration(request: ApiRequest, body: ExplorationPlan) -> report.Exploration:
    """A search whose runs the client plays, as `chaosstudio explore` does."""
    workspace, key = request.workspace, request.headers.get("Idempotency-Key", "")
    return services.start_for_a_client(workspace=workspace, plan=body, idempotency_key=key).shown


@route("POST monitors/<uuid:pk>/explore", 201)
def explore_monitored_agent(monitor: Monitor, body: services.SearchRequest) -> report.Exploration:
    """A search that the workers play against the monitor's agent."""
    return services.start_on_a_monitor(monitor=monitor, request=body).shown


@route("POST scenarios/<uuid:pk>/explore", 201)
def explore_agent(scenario: Scenario, body: services.AgentSearchRequest) -> report.Exploration:
    """Have the workers run a search of this scenario on an agent with an HTTP address."""
    return services.start_on_an_agent(scenario=scenario, request=body).shown


@route("GET explorations/<uuid:pk>")
def read_exploration(exploration: Exploration) -> report.Exploration:
    return exploration.shown


@route("GET explorations/<uuid:pk>/log")
def read_exploration_log(exploration: Exploration) -> Checkpoint:
    """Its plan, and what each of its runs showed."""
    return services.checkpoint_of(exploration)


@route("POST explorations/<uuid:pk>/log")
def save_exploration_progress(exploration: Exploration, body: Progress) -> report.Exploration:
    if exploration.is_run_by_the_studio:
        raise Conflict("The studio runs this search itself.")
    return services.save_progress(exploration=exploration, progress=body).shown


@route("POST explorations/<uuid:pk>/stop")
def stop_exploration(pk: UUID) -> report.Exploration:
    services.stop_exploration(exploration=Exploration.find(pk))
    return Exploration.find(pk).shown


@route("POST explorations/<uuid:pk>/resume")
def resume_exploration(exploration: Exploration, body: Resumption) -> report.Exploration:
    return services.resume_exploration(exploration=exploration, resumption=body).shown


@route("GET explorations/<uuid:pk>/export.pdf", responses=PDF_OR_PENDING)
def export_exploration_pdf(exploration: Exploration) -> HttpResponseBase:
    return file_or_pending(fetch_report(exploration=exploration))
