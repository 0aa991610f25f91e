from functools import partial

from django.db import transaction

from apps.base.paging import ArchiveQuery, Page, PageQuery, page_of
from apps.base.rest import ANY_OBJECT, patched
from apps.scenarios import endpoints, schemas, services
from apps.scenarios.models import Scenario
from apps.scenarios.revisions import revisions_of
from apps.scenarios.schemas import ScenarioInput, show_scenario
from apps.verifiers import scenario_edits
from apps.workspaces.access import ApiRequest, route


@route("GET scenarios")
def list_scenarios(request: ApiRequest, query: ArchiveQuery) -> Page[schemas.Scenario]:
    return page_of(Scenario.objects.filter(**query.filters), request, query, show_scenario)


@route("POST scenarios", 201)
def create_scenario(request: ApiRequest, body: ScenarioInput) -> schemas.Scenario:
    return show_scenario(services.create_scenario(workspace=request.workspace, spec=body))


@route("GET scenarios/<uuid:pk>")
def read_scenario(scenario: Scenario) -> schemas.Scenario:
    return show_scenario(scenario)


@route("PUT scenarios/<uuid:pk>", body=ScenarioInput)
def replace_scenario(request: ApiRequest, scenario: Scenario) -> schemas.Scenario:
    spec = patched(ScenarioInput, show_scenario(scenario).model_dump(), request)
    with transaction.atomic():
        edit = scenario_edits.change_scenario(scenario=scenario, spec=spec)
        services.archive_scenario(scenario=edit.scenario, archived=spec.archived)
    return show_scenario(edit.scenario, edit.warnings)


@route("PATCH scenarios/<uuid:pk>", body=ANY_OBJECT)
def change_scenario(request: ApiRequest, scenario: Scenario) -> schemas.Scenario:
    """Replace only the top-level fields that are given. `archived: false` restores."""
    return replace_scenario(request, scenario)


@route("DELETE scenarios/<uuid:pk>")
def archive_scenario(scenario: Scenario) -> None:
    """Archive the scenario. Its runs stay."""
    services.archive_scenario(scenario=scenario)


@route("POST scenarios/<uuid:pk>/discover")
def discover_tools(scenario: Scenario) -> schemas.Scenario:
    """Read the targets' tool lists into `discovered_tools`."""
    return show_scenario(services.discover_tools(scenario=scenario))


@route("GET scenarios/<uuid:pk>/revisions")
def list_revisions(request: ApiRequest, row: Scenario, query: PageQuery) -> Page[schemas.Revision]:
    return page_of(revisions_of(row), request, query, partial(schemas.Revision.of, current=row))


@route("POST scenarios/<uuid:pk>/revisions")
def restore_revision(scenario: Scenario, body: schemas.Restoring) -> schemas.Scenario:
    """Make an earlier revision, or an experiment file's, the current one."""
    edit = scenario_edits.restore_revision(scenario=scenario, number=body.number)
    return show_scenario(edit.scenario, edit.warnings)


@route("POST scenarios/<uuid:pk>/endpoint")
def open_stable_endpoint(scenario: Scenario) -> schemas.StableEndpoint:
    """URLs that outlive runs. They are made once, and asking again gives the same."""
    services.require_in_use(scenario)
    opened = endpoints.open_endpoint(scenario=scenario)
    return schemas.StableEndpoint(endpoints=opened.stable_endpoints)


@route("DELETE scenarios/<uuid:pk>/endpoint")
def revoke_stable_endpoint(scenario: Scenario) -> None:
    endpoints.revoke_endpoint(scenario=scenario)
