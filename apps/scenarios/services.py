import json

from django.db import transaction
from django.utils import timezone

from apps.base.errors import Conflict, Refused
from apps.scenarios.models import Headers, Scenario
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.core.problems import Invalid
from chaosstudio.core.scenario import ScenarioSpec, origin_of
from chaosstudio.core.tools import Catalog
from chaosstudio.net.egress import EgressRefused


class DiscoveryIncomplete(Refused):
    status = 422
    code = "discovery_failed"


def create_scenario(*, workspace: Workspace, spec: ScenarioSpec) -> Scenario:
    scenario = Scenario(workspace=workspace, catalog=Catalog())
    _store(scenario, spec, {target.name: target.headers or {} for target in spec.targets})
    return scenario


@transaction.atomic
def change_scenario(*, scenario: Scenario, spec: ScenarioSpec) -> Scenario:
    """A target given no headers keeps its own, unless they would now go to another origin."""
    scenario = Scenario.objects.select_for_update().get(pk=scenario.pk)
    before = {target.name: target.url for target in scenario.spec.targets}
    keeping = [
        target.name
        for target in spec.targets
        if target.headers is None
        and target.name in before
        and origin_of(before[target.name]) == origin_of(target.url)
    ]
    stored = scenario.headers() if keeping else {}
    headers = {target.name: target.headers or {} for target in spec.targets}
    headers |= {name: stored.get(name, {}) for name in keeping}
    unmoved = [target.name for target in spec.targets if before.get(target.name) == target.url]
    scenario.catalog = scenario.catalog.only(unmoved)
    if not scenario.catalog.targets:
        scenario.discovered_at = None
    _store(scenario, spec, headers)
    return scenario


def _store(scenario: Scenario, spec: ScenarioSpec, headers: Headers) -> None:
    for index, target in enumerate(spec.targets):
        try:
            config().egress.check_literal(*origin_of(target.url)[1:])
        except EgressRefused as refusal:
            raise Invalid({f"targets[{index}].url": str(refusal)}) from None
    targets = tuple(
        target.model_copy(update={"headers": dict.fromkeys(headers[target.name], "")})
        for target in spec.targets
    )
    fields = {name: getattr(spec, name) for name in ScenarioSpec.model_fields}
    scenario.name = spec.name
    scenario.spec = ScenarioSpec(**{**fields, "targets": targets})
    has_secrets = any(headers.values())
    scenario.locked_headers = (
        config().vault.lock(json.dumps(headers).encode()) if has_secrets else None
    )
    scenario.save()


def archive_scenario(*, scenario: Scenario, archived: bool = True) -> None:
    scenario.archived = archived
    scenario.save(update_fields=["archived"])


def require_in_use(scenario: Scenario) -> None:
    if scenario.archived:
        raise Conflict(f"The scenario '{scenario.name}' is archived. Restore it first.")


def discover_tools(*, scenario: Scenario) -> Scenario:
    """Read every target's tools. What could be read is kept, even if another target fails."""
    # The MCP SDK takes a second to import, and most processes never need it.
    from chaosstudio.net.discovery import discover

    targets = scenario.targets_with_secrets()
    results = discover(targets, config().egress, config().limits.max_reply_bytes)
    with transaction.atomic():
        scenario = Scenario.objects.select_for_update().get(pk=scenario.pk)
        urls = {target.name: target.url for target in scenario.spec.targets}
        found = {
            target.name: tools
            for target, tools in zip(targets, results, strict=True)
            if isinstance(tools, list) and urls.get(target.name) == target.url
        }
        if found:
            others = scenario.catalog.only(name for name in urls if name not in found)
            scenario.catalog = Catalog(
                targets=(*others.targets, *found),
                tools=(*others.tools, *(tool for tools in found.values() for tool in tools)),
            )
            scenario.discovered_at = timezone.now()
            scenario.save(update_fields=["catalog", "discovered_at"])
    failures = [
        f"{target.name}: {result}"
        for target, result in zip(targets, results, strict=True)
        if not isinstance(result, list)
    ]
    if failures:
        raise DiscoveryIncomplete(" ".join(failures))
    return scenario
