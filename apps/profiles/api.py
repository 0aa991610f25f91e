from django.db import transaction

from apps.base.paging import Page, ScenarioQuery, page_of
from apps.base.rest import ANY_OBJECT, patched
from apps.profiles import schemas, services
from apps.profiles.models import Profile
from apps.profiles.schemas import ProfileInput, show_profile
from apps.scenarios.models import Scenario
from apps.workspaces.access import ApiRequest, route
from chaosstudio.data.base_models import Invalid


@route("GET profiles")
def list_profiles(request: ApiRequest, query: ScenarioQuery) -> Page[schemas.Profile]:
    return page_of(Profile.objects.filter(**query.filters), request, query, show_profile)


@route("POST profiles", 201)
def create_profile(body: ProfileInput) -> schemas.Profile:
    """If the scenario has a profile of this name, the new one's name gets a number."""
    return show_profile(services.create_profile(scenario=Scenario.find(body.scenario), spec=body))


@route("GET profiles/<uuid:pk>")
def read_profile(profile: Profile) -> schemas.Profile:
    return show_profile(profile)


@route("PUT profiles/<uuid:pk>", body=ProfileInput)
def replace_profile(request: ApiRequest, profile: Profile) -> schemas.Profile:
    spec = patched(ProfileInput, show_profile(profile).model_dump(), request)
    if spec.scenario != profile.scenario_id:
        raise Invalid({"scenario": "A profile stays with its scenario. Create a new one."})
    with transaction.atomic():
        services.change_profile(profile=profile, spec=spec)
        services.archive_profile(profile=profile, archived=spec.archived)
    return show_profile(profile)


@route("PATCH profiles/<uuid:pk>", body=ANY_OBJECT)
def change_profile(request: ApiRequest, profile: Profile) -> schemas.Profile:
    """Replace only the top-level fields that are given. `archived: false` restores."""
    return replace_profile(request, profile)


@route("DELETE profiles/<uuid:pk>")
def archive_profile(profile: Profile) -> None:
    """Archive the profile. Its runs stay."""
    services.archive_profile(profile=profile)


@route("POST scenarios/<uuid:pk>/standard-suite")
def add_standard_suite(scenario: Scenario) -> Page[schemas.Profile]:
    """The five standard profiles, which are created only once."""
    return Page(results=list(map(show_profile, services.add_standard_suite(scenario=scenario))))
