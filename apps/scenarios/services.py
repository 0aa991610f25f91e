import json
from collections.abc import Iterable, Mapping, Sequence

from django.db import transaction
from django.utils import timezone

from apps.base.errors import Conflict, Refused
from apps.scenarios import endpoints
from apps.scenarios.models import Headers, Revision, Scenario, without_headers
from apps.scenarios.revisions import (
    keep_revision,
    revision_of,
    set_secrets_aside,
    spec_to_restore,
)
from apps.workspaces import audit
from apps.workspaces.fairness import lock_workspace, waiting_on_a_server
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.credentials.urls import KEY_NOT_KEPT, is_masked, masked_url
from chaosstudio.data.base_models import Invalid
from chaosstudio.domain.kinds import FUNCTION_KIND
from chaosstudio.domain.renaming import (
    Renames,
    find_renames,
    names_now,
    renamed_catalog,
    with_references_renamed,
)
from chaosstudio.domain.scenario import ScenarioSpec, Target, ToolFacts, origin_of
from chaosstudio.domain.tools import Catalog, mocked_tools
from chaosstudio.engine.experiments.plan import ExperimentSettings, MainGate
from chaosstudio.net.discovery import discover
from chaosstudio.net.secrets import WrongKey
from chaosstudio.protocols import PROTOCOLS

_Former = dict[str, Target]
"""The stored targets, each by the name that it has after a change."""


class DiscoveryIncomplete(Refused):
    status = 422
    code = "discovery_failed"


class _KeyNotKept(Invalid):
    """A URL came with its key masked, and the studio does not hold that key."""


@transaction.atomic
def create_scenario(
    *, workspace: Workspace, spec: ScenarioSpec, gate: MainGate | None = None
) -> Scenario:
    _check_egress(spec := _with_kept_keys(spec, None, {}))
    scenario = Scenario(workspace=workspace, catalog=Catalog(), gate=gate or MainGate())
    scenario.settings = ExperimentSettings()
    _store(scenario, spec, {target.name: target.headers or {} for target in spec.targets})
    return scenario


@transaction.atomic
def change_scenario(
    *,
    scenario: Scenario,
    spec: ScenarioSpec,
    revision: Revision | None = None,
    renames: Renames | None = None,
) -> Scenario:
    """Replace the scenario's spec. With a `revision`, also take that one's gate and settings.

    A target given no headers keeps its own, unless they would now go to another origin. A renamed
    one keeps its tools and their facts. To have its profiles and verifiers follow it too, call
    `apps.verifiers.scenario_edits`.
    """
    scenario = Scenario.objects.select_for_update().get(pk=scenario.pk)
    before = scenario.spec
    renames = find_renames(before, spec) if renames is None else renames
    spec = with_references_renamed(spec, renames, scenario.catalog)
    now = names_now(before.kinds, renames)
    former = {now[target.name]: target for target in before.targets if target.name in now}
    whole = _with_kept_keys(spec, scenario, former)
    has_new_key = spec != spec.with_masked_urls()
    spec = spec.with_masked_urls()
    _check_egress(spec, before.targets)
    headers = {t.name: t.headers or {} for t in spec.targets} | _kept_headers(
        scenario, spec, former
    )
    sources = {name: _source_of(target) for name, target in former.items()}
    unmoved = [t.name for t in spec.targets if sources.get(t.name) == _source_of(t)]
    scenario.catalog = renamed_catalog(scenario.catalog, renames).only(unmoved)
    if not scenario.catalog.targets:
        scenario.discovered_at = None
    has_new_secrets = has_new_key or any(target.headers for target in spec.targets)
    if revision or has_new_secrets or without_headers(spec) != without_headers(before):
        scenario.follows_file = False
    if revision:
        scenario.gate, scenario.settings = revision.gate, revision.settings
    _store(scenario, whole, headers)
    return scenario


@transaction.atomic
def restore_revision(*, scenario: Scenario, number: int) -> Scenario:
    """Make a revision current. Secrets that it has no place for come back if this is undone."""
    scenario = Scenario.objects.select_for_update().get(pk=scenario.pk)
    revision = revision_of(scenario, number)
    spec = spec_to_restore(revision, scenario)
    try:
        restored = change_scenario(scenario=scenario, spec=spec, revision=revision)
    except _KeyNotKept:
        raise Conflict(
            f"A URL in revision {number} has a key that the studio does not hold. Give the "
            "scenario that URL with its key, then restore the revision."
        ) from None
    set_secrets_aside(before=scenario, now=restored)
    return restored


def stop_following_file(*, scenario: Scenario) -> None:
    """Keep experiment files from replacing a scenario that the studio now relies on."""
    Scenario.objects.filter(pk=scenario.pk).update(follows_file=False)


def _with_kept_keys(spec: ScenarioSpec, stored: Scenario | None, former: _Former) -> ScenarioSpec:
    """Put the stored key back in each URL that comes back masked and otherwise unchanged."""
    targets = list(spec.targets)
    for index, target in enumerate(targets):
        if not is_masked(target.url or ""):
            continue
        kept = stored.urls() if stored else {}
        same = {name: url for name, url in kept.items() if masked_url(url) == target.url}
        name = former.get(target.name, target).name
        if name not in same and len(set(same.values())) != 1:
            raise _KeyNotKept({f"targets[{index}].url": KEY_NOT_KEPT})
        url = same.get(name) or same.popitem()[1]
        targets[index] = target.model_copy(update={"url": url})
    return spec.model_copy(update={"targets": tuple(targets)})


def _source_of(target: Target) -> object:
    """Where its tools come from."""
    return target.kind, target.address or mocked_tools(target.model_copy(update={"name": ""}))


def _kept_headers(scenario: Scenario, spec: ScenarioSpec, former: _Former) -> Headers:
    keeping = {
        target.name: old.name
        for target in spec.targets
        if target.headers is None and target.kind != FUNCTION_KIND
        if (old := former.get(target.name)) and old.headers and has_same_origin(old, target)
    }
    stored = scenario.headers() if keeping else {}
    return {name: stored.get(old, {}) for name, old in keeping.items()}


def has_same_origin(before: Target, after: Target) -> bool:
    """Whether stored headers may stay. Otherwise an editor could have them sent to any server."""
    return origin_of(before.url or "") == origin_of(after.url or "")


@transaction.atomic
def adopt_scenario(
    *,
    workspace: Workspace,
    spec: ScenarioSpec,
    catalog: Catalog,
    gate: MainGate,
    settings: ExperimentSettings,
) -> Scenario:
    """Store an experiment file's scenario, and return the row that its runs belong to.

    The file replaces only a scenario that follows it. For any other it is kept as a revision.
    """
    lock_workspace(workspace.pk)
    gate, settings = gate.without_max_drop(), settings.without_max_drop()
    named = Scenario.objects.select_for_update().filter(name=spec.name, archived=False)
    new = Scenario(workspace=workspace, follows_file=True)
    scenario = named.order_by("created_at").first() or new
    if not scenario.follows_file:
        keep_revision(scenario=scenario, spec=spec, gate=gate, settings=settings, from_file=True)
        return scenario
    scenario.catalog, scenario.discovered_at = catalog, timezone.now() if catalog.targets else None
    scenario.gate, scenario.settings = gate, settings
    _store(scenario, spec, {target.name: {} for target in spec.targets})
    return scenario


@transaction.atomic
def adopt_tool_facts(*, scenario: Scenario, tools: Mapping[str, ToolFacts]) -> None:
    """Take what an experiment file now declares about tools, if the scenario follows that file."""
    scenario = Scenario.objects.select_for_update().get(pk=scenario.pk)
    if scenario.spec.tools == tools:
        return
    if not scenario.follows_file:
        raise Conflict(
            f"The studio keeps its own scenario '{scenario.name}', so the file's tools do not "
            "apply to it. Declare them in Scenario Studio, or run the experiment again."
        )
    spec = scenario.spec.model_copy(update={"tools": dict(tools)})
    _store(scenario, spec, {target.name: {} for target in spec.targets})


def _check_egress(spec: ScenarioSpec, unchanged: Iterable[Target] = ()) -> None:
    known = {None, *(target.url for target in unchanged)}
    for index, target in enumerate(spec.targets):
        if target.url not in known:
            config().egress.check_url(f"targets[{index}].url", target.address)


def _store(scenario: Scenario, spec: ScenarioSpec, headers: Headers) -> None:
    targets = tuple(
        target.model_copy(update={"headers": dict.fromkeys(headers[target.name], "")})
        for target in spec.with_masked_urls().targets
    )
    urls = {t.name: t.url for t in spec.targets if t.url and masked_url(t.url) != t.url}
    fields = {name: getattr(spec, name) for name in ScenarioSpec.model_fields}
    stored = ScenarioSpec(**fields | {"targets": targets})
    action, changes = "created", ""
    if not scenario._state.adding:
        action, changes = "changed", audit.changed_fields(scenario.spec, stored)
        if any(target.headers for target in spec.targets):
            changes = f"{changes}, headers" if changes else "headers"
    published = _published_targets(scenario)
    scenario.name, scenario.spec = spec.name, stored
    scenario.locked_headers, scenario.locked_urls = (
        config().vault.lock(json.dumps(secrets).encode()) if any(secrets.values()) else None
        for secrets in (headers, urls)
    )
    scenario.save()
    keep_revision(
        scenario=scenario,
        spec=spec,
        gate=scenario.gate,
        settings=scenario.settings,
        from_file=scenario.follows_file,
    )
    audit.record(action, scenario, changes)
    if published and published != scenario.targets_with_secrets():
        endpoints.republish(scenario)


def _published_targets(scenario: Scenario) -> Sequence[Target]:
    """Return the targets of its stable endpoint. If their key is lost, revoke the endpoint."""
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
    targets = [t for t in scenario.targets_with_secrets() if PROTOCOLS[t.kind].has_tool_list]
    if not targets:
        raise DiscoveryIncomplete("Only an MCP target lists its tools. Name these ones yourself.")
    with waiting_on_a_server(scenario.workspace_id):
        results = discover(targets, config().egress, config().limits.max_reply_bytes)
    targets = [target.with_masked_url() for target in targets]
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
