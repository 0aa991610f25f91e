from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.paging import ArchiveQuery, Page, page_of
from apps.base.rest import body_as, patched, query_as
from apps.scenarios.models import Scenario
from apps.verifiers import models, services
from apps.workspaces.access import WorkspaceView, operation
from chaosstudio.data.base_models import Record
from chaosstudio.data.validation import Invalid
from chaosstudio.judge.verifiers import AnyRule


class VerifierInput(models.VerifierSpec):
    read_only = frozenset({"id", "sentence", "from_file", "drafted_from", "created_at"})

    scenario: UUID
    archived: bool = False


class VerifierQuery(ArchiveQuery):
    scenario: UUID | None = None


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


class Verifiers(WorkspaceView):
    @operation("list_verifiers", {200: Page[Verifier]}, query=VerifierQuery)
    def get(self, request: Request) -> Response:
        query = query_as(VerifierQuery, request)
        wanted = query.model_dump(include={"scenario", "archived"}, exclude_none=True)
        return Response(page_of(models.Verifier.objects.filter(**wanted), request, query, _shown))

    @operation("create_verifier", {201: Verifier}, VerifierInput)
    def post(self, request: Request) -> Response:
        """It applies to every run of the scenario that starts from now on."""
        given = body_as(VerifierInput, request)
        made = services.create_verifier(scenario=Scenario.find(given.scenario), rule=given.rule)
        return Response(_shown(made), 201)


class OneVerifier(WorkspaceView):
    @operation("read_verifier", {200: Verifier})
    def get(self, request: Request, pk: UUID) -> Response:
        return Response(_shown(models.Verifier.find(pk)))

    @operation("replace_verifier", {200: Verifier}, VerifierInput)
    def put(self, request: Request, pk: UUID) -> Response:
        verifier = models.Verifier.find(pk)
        given = patched(VerifierInput, _shown(verifier).model_dump(), request)
        if given.scenario != verifier.scenario_id:
            raise Invalid({"scenario": "A verifier stays with its scenario. Create a new one."})
        with transaction.atomic():
            services.change_verifier(verifier=verifier, rule=given.rule)
            services.archive_verifier(verifier=verifier, archived=given.archived)
        return Response(_shown(verifier))

    @operation("change_verifier", {200: Verifier}, {"application/json": {"type": "object"}})
    def patch(self, request: Request, pk: UUID) -> Response:
        """Replace only the top-level fields that are given. `archived: false` restores."""
        return self.put(request, pk)

    @operation("archive_verifier", {204: None})
    def delete(self, request: Request, pk: UUID) -> Response:
        """Later runs are no longer held to it."""
        services.archive_verifier(verifier=models.Verifier.find(pk))
        return Response(status=204)


urlpatterns = [
    path("verifiers", Verifiers.as_view()),
    path("verifiers/<uuid:pk>", OneVerifier.as_view()),
]
