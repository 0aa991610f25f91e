import json
from collections.abc import Iterable, Sequence

from django.db import transaction
from django.utils import timezone

from apps.base.errors import Conflict, Refused
from apps.scenarios import endpoints
from apps.scenarios.models import Headers, Scenario
from apps.workspaces import audit
from apps.workspaces.fairness import lock_workspace
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.core.problems import Invalid
from chaosstudio.core.scenario import ScenarioSpec, Target, origin_of
from chaosstudio.core.tools import Catalog, mocked_tools
from chaosstudio.engine.experiments.plan import MainGate
from chaosstudio.net.discovery import discover
from chaosstudio.net.egress import EgressRefused
from chaosstudio.net.secrets import WrongKey


class DiscoveryIncomplete(Refused):
    status = 422
    code = "discovery_failed"


def create_scenario(
    *, workspace: Workspace, spec: ScenarioSpec, gate: MainGate | None = None
) -> Scenario:
    _check_egress(spec)
    scenario = Scenario(workspace=workspace, catalog=Catalog(), gate=gate or MainGate())
    _store(scenario, spec, {target.name: target.headers or {} for target in spec.targets})
    return scenario


@transaction.atomic
def change_scenario(*, scenario: Scenario, spec: ScenarioSpec) -> Scenario:
    """A target given no headers keeps its own, unless they would now go to another origin."""
    scenario = Scenario.objects.select_for_update().get(pk=scenario.pk)
    _check_egress(spec, scenario.spec.targets)
    before = {target.name: _source_of(target) for target in scenario.spec.targets}
    headers = {t.name: t.headers or {} for t in spec.targets} | _kept_headers(scenario, spec)
    unmoved = [
        target.name for target in spec.targets if before.get(target.name) == _source_of(target)
    ]
    scenario.catalog = scenario.catalog.only(unmoved)
    if not scenario.catalog.targets:
        scenario.discovered_at = None
    _store(scenario, spec, headers)
    return scenario


def _source_of(target: Target) -> object:
    """Where its tools come from."""
    return target.kind, target.address or mocked_tools(target)


def _kept_headers(scenario: Scenario, spec: ScenarioSpec) -> Headers:
    former = {t.name: old for t in spec.targets if (old := _predecessor(t, scenario.spec, spec))}
    stored = scenario.headers() if former else {}
    return {name: stored.get(old, {}) for name, old in former.items()}


def _predecessor(target: Target, old: ScenarioSpec, new: ScenarioSpec) -> str | None:
    """The name of the stored target whose headers this one keeps: its own, or its former one."""
    if target.headers is not None or target.url is None:
        return None
    before, names = {t.name: t.url for t in old.targets}, {t.name for t in new.targets}
    if target.name in before:
        return (
            target.name if origin_of(before[target.name] or "") == origin_of(target.url) else None
        )
    return next((n for n, url in before.items() if url == target.url and n not in names), None)


@transaction.atomic
def adopt_scenario(
    *, workspace: Workspace, spec: ScenarioSpec, catalog: Catalog, gate: MainGate
) -> Scenario:
    """Store a runner's scenario under its name. Its targets may be out of the studio's reach."""
    lock_workspace(workspace.pk)
    named = Scenario.objects.filter(name=spec.name, archived=False).order_by("created_at").first()
    scenario = named or Scenario(workspace=workspace)
    kept = _kept_headers(named, spec) if named else {}
    scenario.catalog, scenario.discovered_at = catalog, timezone.now() if catalog.targets else None
    scenario.gate = gate.model_copy(update={"max_drop": None})  # That needs the file's baseline.
    _store(scenario, spec, {target.name: kept.get(target.name, {}) for target in spec.targets})
    return scenario


def _check_egress(spec: ScenarioSpec, unchanged: Iterable[Target] = ()) -> None:
    known = {None, *(target.url for target in unchanged)}
    for index, target in enumerate(spec.targets):
        try:
            if target.url not in known:
                config().egress.check_literal(*origin_of(target.address)[1:])
        except EgressRefused as refusal:
            raise Invalid({f"targets[{index}].url": str(refusal)}) from None


def _store(scenario: Scenario, spec: ScenarioSpec, headers: Headers) -> None:
    targets = tuple(
        target.model_copy(update={"headers": dict.fromkeys(headers[target.name], "")})
        for target in spec.targets
    )
    if scenario._state.adding:
        action, changes = "created", ""
    else:
        stored = spec.model_copy(update={"targets": targets})
        changed = audit.changed_fields(scenario.spec, stored)
        has_headers = any(target.headers for target in spec.targets)
        action, changes = "changed", ", ".join(filter(None, [changed, "headers" * has_headers]))
    published = _published_targets(scenario)
    fields = {name: getattr(spec, name) for name in ScenarioSpec.model_fields}
    scenario.name = spec.name
    scenario.spec = ScenarioSpec(**{**fields, "targets": targets})
    has_secrets = any(headers.values())
    scenario.locked_headers = (
        config().vault.lock(json.dumps(headers).encode()) if has_secrets else None
    )
    scenario.save()
    audit.record(action, scenario, changes)
    if published and published != scenario.targets_with_secrets():
        endpoints.republish(scenario)


def _published_targets(scenario: Scenario) -> Sequence[Target]:
    """Those of its stable endpoint, which goes if its key is lost, so that it can be mended."""
    try:
        return scenario.targets_with_secrets() if scenario.endpoint_token else ()
    except WrongKey:
        endpoints.revoke_endpoint(scenario=scenario)
        scenario.endpoint_id = scenario.locked_endpoint_token = None
        return ()


def archive_scenario(*, scenario: Scenario, archived: bool = True) -> None:
    if scenario.archived != archived:
        audit.record("archived" if archived else "restored", scenario)
    scenario.archived = archived
    scenario.save(update_fields=["archived"])
    if archived:
        endpoints.revoke_endpoint(scenario=scenario)


def require_in_use(scenario: Scenario) -> None:
    if scenario.archived:
        raise Conflict(f"The scenario '{scenario.name}' is archived. Restore it first.")


def discover_tools(*, scenario: Scenario) -> Scenario:
    """Read the MCP targets' tools. What could be read is kept, even if another target fails."""
    targets = [target for target in scenario.targets_with_secrets() if target.kind == "mcp"]
    if not targets:
        raise DiscoveryIncomplete("Only an MCP target lists its tools. Name these ones yourself.")
    results = discover(targets, config().egress, config().limits.max_reply_bytes)
    with transaction.atomic():
        scenario = Scenario.objects.select_for_update().get(pk=scenario.pk)
        sources = {target.name: _source_of(target) for target in scenario.spec.targets}
        found = {
            target.name: tools
            for target, tools in zip(targets, results, strict=True)
            if isinstance(tools, list) and sources.get(target.name) == _source_of(target)
        }
        if found:
            others = scenario.catalog.only(name for name in sources if name not in found)
            scenario.catalog = Catalog(
                targets=(*others.targets, *found),
                tools=(*others.tools, *(tool for tools in found.values() for tool in tools)),
            )
            scenario.discovered_at = timezone.now()
            scenario.save(update_fields=["catalog", "discovered_at"])
            audit.record("discovered", scenario)
    failures = [
        f"{target.name}: {result}"
        for target, result in zip(targets, results, strict=True)
        if not isinstance(result, list)
    ]
    if failures:
        raise DiscoveryIncomplete(" ".join(failures))
    return scenario
