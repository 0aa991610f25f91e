from datetime import datetime
from uuid import UUID

from django.db import transaction

from apps.base.paging import Page, ScenarioQuery, page_of
from apps.base.rest import ANY_OBJECT, patched
from apps.scenarios.models import Scenario
from apps.verifiers import models, services
from apps.workspaces.access import ApiRequest, route
from chaosstudio.data.base_models import Invalid, Record
from chaosstudio.judge.verifiers import AnyRule


class VerifierInput(models.VerifierSpec):
    read_only = frozenset({"id", "sentence", "from_file", "drafted_from", "created_at"})

    scenario: UUID
    archived: bool = False


class Verifier(Record):
    id: UUID
    scenario: UUID
    rule: AnyRule
    sentence: str
    from_file: bool
    """It lasts for as long as the scenario's experiment file lists it."""
    drafted_from: UUID | None
    archived: bool
    created_at: datetime


def _shown(row: models.Verifier) -> Verifier:
    own = {"scenario": row.scenario_id, "rule": row.rule, "sentence": str(row)}
    return Verifier.model_validate({**vars(row), **own})


@route("GET verifiers")
def list_verifiers(request: ApiRequest, query: ScenarioQuery) -> Page[Verifier]:
    return page_of(models.Verifier.objects.filter(**query.filters), request, query, _shown)


@route("POST verifiers", 201)
def create_verifier(body: VerifierInput) -> Verifier:
    """It applies to every run of the scenario that starts from now on."""
    return _shown(services.create_verifier(scenario=Scenario.find(body.scenario), rule=body.rule))


@route("GET verifiers/<uuid:pk>")
def read_verifier(verifier: models.Verifier) -> Verifier:
    return _shown(verifier)


@route("PUT verifiers/<uuid:pk>", body=VerifierInput)
def replace_verifier(request: ApiRequest, verifier: models.Verifier) -> Verifier:
    given = patched(VerifierInput, _shown(verifier).model_dump(), request)
    if given.scenario != verifier.scenario_id:
        raise Invalid({"scenario": "A verifier stays with its scenario. Create a new one."})
    with transaction.atomic():
        services.change_verifier(verifier=verifier, rule=given.rule)
        services.archive_verifier(verifier=verifier, archived=given.archived)
    return _shown(verifier)


@route("PATCH verifiers/<uuid:pk>", body=ANY_OBJECT)
def change_verifier(request: ApiRequest, verifier: models.Verifier) -> Verifier:
    """Replace only the top-level fields that are given. `archived: false` restores."""
    return replace_verifier(request, verifier)


@route("DELETE verifiers/<uuid:pk>")
def archive_verifier(verifier: models.Verifier) -> None:
    """Later runs are no longer held to it."""
    services.archive_verifier(verifier=verifier)
