from uuid import UUID

from django.db import transaction
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.paging import Page, page_of
from apps.base.rest import body_as, patched, query_as
from apps.profiles import schemas, services
from apps.profiles.models import Profile
from apps.profiles.schemas import ProfileInput, ProfileQuery, show_profile
from apps.scenarios.models import Scenario
from apps.workspaces.access import WorkspaceView, operation
from chaosstudio.data.validation import Invalid


class Profiles(WorkspaceView):
    @operation("list_profiles", {200: Page[schemas.Profile]}, query=ProfileQuery)
    def get(self, request: Request) -> Response:
        query = query_as(ProfileQuery, request)
        rows = Profile.objects.filter(archived=query.archived)
        if query.scenario:
            rows = rows.filter(scenario=query.scenario)
        return Response(page_of(rows, request, query, show_profile))

    @operation("create_profile", {201: schemas.Profile}, ProfileInput)
    def post(self, request: Request) -> Response:
        spec = body_as(ProfileInput, request)
        profile = services.create_profile(scenario=Scenario.find(spec.scenario), spec=spec)
        return Response(show_profile(profile), 201)


class OneProfile(WorkspaceView):
    @operation("read_profile", {200: schemas.Profile})
    def get(self, request: Request, pk: UUID) -> Response:
        return Response(show_profile(Profile.find(pk)))

    @operation("replace_profile", {200: schemas.Profile}, ProfileInput)
    def put(self, request: Request, pk: UUID) -> Response:
        profile = Profile.find(pk)
        spec = patched(ProfileInput, show_profile(profile).model_dump(), request)
        if spec.scenario != profile.scenario_id:
            raise Invalid({"scenario": "A profile stays with its scenario. Create a new one."})
        with transaction.atomic():
            services.change_profile(profile=profile, spec=spec)
            services.archive_profile(profile=profile, archived=spec.archived)
        return Response(show_profile(profile))

    @operation("change_profile", {200: schemas.Profile}, {"application/json": {"type": "object"}})
    def patch(self, request: Request, pk: UUID) -> Response:
        """Replace only the top-level fields that are given. `archived: false` restores."""
        return self.put(request, pk)

    @operation("archive_profile", {204: None})
    def delete(self, request: Request, pk: UUID) -> Response:
        """Archive the profile. Its runs stay."""
        services.archive_profile(profile=Profile.find(pk))
        return Response(status=204)


class StandardSuite(WorkspaceView):
    @operation("add_standard_suite", {200: Page[schemas.Profile]})
    def post(self, request: Request, pk: UUID) -> Response:
        """The five standard profiles, which are created only once."""
        suite = services.add_standard_suite(scenario=Scenario.find(pk))
        return Response(Page(results=[show_profile(profile) for profile in suite]))


urlpatterns = [
    path("profiles", Profiles.as_view()),
    path("profiles/<uuid:pk>", OneProfile.as_view()),
    path("scenarios/<uuid:pk>/standard-suite", StandardSuite.as_view()),
]
