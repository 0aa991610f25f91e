"""Finding the id of a scenario or profile, and storing one that is given inline."""

from uuid import UUID

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json
from chaosstudio.data.validation import Invalid, parse
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.integrations.rest import Query, RestClient

IdOrSpec = str | dict[str, Json]


class _Stored(Record):
    id: UUID
    name: str


class _Page(Record):
    results: list[_Stored]
    next: str | None


def parse_id(field: str, given: object) -> UUID:
    try:
        return UUID(str(given))
    except ValueError:
        raise Invalid({field: f"'{given}' is not an id. Give a UUID."}) from None


def scenario_id(api: RestClient, given: IdOrSpec) -> UUID:
    if not isinstance(given, dict):
        return parse_id("scenario", given)
    spec = parse(ScenarioSpec, given)
    stored = _store(api, "/scenarios", spec.model_dump(mode="json"), {})
    if any(target.kind == "mcp" for target in spec.targets):
        api.send("POST", f"/scenarios/{stored}/discover")
    return stored


def profile_id(api: RestClient, given: IdOrSpec, scenario: UUID) -> UUID:
    if not isinstance(given, dict):
        return parse_id("profile", given)
    owner = {"scenario": str(scenario)}
    return _store(
        api, "/profiles", parse(ProfileSpec, given).model_dump(mode="json") | owner, owner
    )


def _store(api: RestClient, path: str, body: dict[str, Json], among: Query) -> UUID:
    """Create it, or replace the one of the same name, as an experiment file does."""
    if earlier := _find_by_name(api, path, body["name"], among):
        api.send("PUT", f"{path}/{earlier}", body)
        return earlier
    return api.parsed(_Stored, api.send("POST", path, body, repeat=False)).id


def _find_by_name(api: RestClient, path: str, name: str, among: Query) -> UUID | None:
    after = None
    while True:
        page = api.parsed(_Page, api.send("GET", path, query={**among, "after": after}))
        found = next((row.id for row in page.results if row.name == name), None)
        if found or not page.next:
            return found
        after = page.results[-1].id
