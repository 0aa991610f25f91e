"""Publishing, importing and installing a benchmark."""

from collections.abc import Mapping
from contextlib import suppress
from uuid import UUID

from django.db import transaction
from pydantic import Field

from apps.base.errors import Conflict, NotFound
from apps.comparison.models import ShareLink
from apps.judging.judges import judge_keys
from apps.monitors.models import Monitor
from apps.profiles.models import Profile
from apps.profiles.services import create_profile
from apps.registry.models import Benchmark, Installation, Visibility
from apps.runs.models import Run
from apps.scenarios.models import Scenario
from apps.scenarios.services import create_scenario, require_in_use
from apps.verifiers.services import create_verifier, rules_of
from apps.workspaces import audit
from apps.workspaces.fairness import lock_workspace
from apps.workspaces.models import ApiKey, Invitation, Workspace
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, Name, Prose, Spec, parse
from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import did_you_mean
from chaosstudio.domain.scenario import Headers, ScenarioSpec, Url
from chaosstudio.engine.experiments.plan import MAX_PROFILES, MainGate, Trials
from chaosstudio.net.secrets import WrongKey, digest
from chaosstudio.registry.content import LAST_VERSION, BenchmarkFile, Setting
from chaosstudio.registry.privacy import (
    could_be_a_key,
    leaks_in,
    own_host_in,
    token_shaped_words,
    tokens_in,
)

MIN_JUDGE_KEY_LENGTH = 12
"""A local model takes a word such as `ollama` for its key, and notes may well name that."""


class Publication(Spec):
    scenario: UUID
    name: Name | None = None
    """By default, the scenario's. One that is taken gets its next version."""
    notes: Prose = ""
    visibility: Visibility = Visibility.WORKSPACE
    profiles: tuple[UUID, ...] = Field((), max_length=MAX_PROFILES)
    """By default, all of the scenario's."""
    gate: MainGate | None = None
    """By default, that of the scenario's last experiment file."""
    trials: Trials = 1


class Address(Spec):
    url: Url
    headers: Headers | None = Field(None, repr=False)


class Placement(Spec):
    name: Name | None = None
    """Of the new scenario. By default, the benchmark's."""
    targets: dict[str, Address] = Field({}, max_length=50)
    """One that is left out can be given its URL later, or in an experiment file."""


@transaction.atomic
def publish(*, scenario: Scenario, publication: Publication) -> Benchmark:
    require_in_use(scenario)
    workspace, name = lock_workspace(scenario.workspace_id), publication.name or scenario.name
    latest = Benchmark.objects.filter(name=name).order_by("-version").first()
    if latest and latest.version == LAST_VERSION:
        raise Conflict("This benchmark has no version number left. Give it another name.")
    file = BenchmarkFile(
        name=name,
        version=latest.version + 1 if latest else 1,
        notes=publication.notes,
        scenario=Setting.of(scenario.spec, scenario.catalog),
        profiles=tuple(profile.spec for profile in _profiles(scenario, publication.profiles)),
        verifiers=rules_of(scenario),
        gate=publication.gate or scenario.gate,
        trials=publication.trials,
    )
    if latest and (latest.file.content, latest.file.notes) == (file.content, file.notes):
        raise Conflict(f"Nothing has changed since version {latest.version}.")
    urls = [target.address for target in scenario.spec.targets]
    hosts = list(filter(None, map(own_host_in, urls)))
    file.check(config().limits)
    _refuse_leaks(file, _secrets_of(scenario), hosts)
    made = Benchmark(workspace=workspace, visibility=publication.visibility)
    return _store(made, file, "published")


def _profiles(scenario: Scenario, chosen: tuple[UUID, ...]) -> list[Profile]:
    own = Profile.objects.filter(scenario=scenario, archived=False).order_by("created_at")
    found = list(own.filter(pk__in=chosen) if chosen else own)
    if unknown := set(chosen) - {profile.pk for profile in found}:
        raise Invalid({"profiles": f"The scenario has no profile with the id {min(unknown)}."})
    if not 0 < len(found) <= MAX_PROFILES:
        raise Conflict(
            f"A benchmark needs 1 to {MAX_PROFILES} profiles, and this has {len(found)}."
        )
    return found


def _refuse_leaks(file: BenchmarkFile, secrets: list[str], hosts: list[str]) -> None:
    data = file.model_dump(mode="json")
    if leaks := leaks_in(data, [*secrets, *_workspace_secrets(data)], hosts):
        raise Invalid(leaks)


def _store(benchmark: Benchmark, file: BenchmarkFile, action: str) -> Benchmark:
    benchmark.name, benchmark.version, benchmark.file = file.name, file.version, file
    benchmark.save(force_insert=True)
    audit.record(action, benchmark, benchmark.visibility)
    return benchmark


@transaction.atomic
def import_benchmark(*, workspace: Workspace, file: BenchmarkFile) -> Benchmark:
    """Store the file under its own name and version. Importing it twice is harmless."""
    file.check(config().limits)
    _refuse_leaks(file, [], [])
    lock_workspace(workspace.pk)
    if (same := Benchmark.objects.filter(name=file.name, version=file.version).first()) is None:
        made = Benchmark(workspace=workspace, visibility=Visibility.WORKSPACE, is_imported=True)
        return _store(made, file, "imported")
    if same.file != file:
        raise Conflict(
            f"This workspace has another '{same}'. Change the name or the version in the file."
        )
    return same


def set_visibility(*, benchmark: Benchmark, visibility: Visibility) -> None:
    if benchmark.visibility != visibility:
        if visibility == Visibility.INSTALLATION:
            _refuse_leaks(benchmark.file, [], [])
        benchmark.visibility = visibility
        benchmark.save(update_fields=["visibility"])
        audit.record("changed", benchmark, visibility)


@transaction.atomic
def install(*, workspace: Workspace, benchmark: Benchmark, placement: Placement) -> Scenario:
    """Create a scenario from the benchmark, with its profiles, verifiers and gate."""
    if benchmark.visibility == Visibility.WITHDRAWN:
        raise Conflict("This version has been withdrawn.")
    file, name = benchmark.file, placement.name or benchmark.name
    lock_workspace(workspace.pk)
    if Scenario.objects.filter(name=name, archived=False).exists():
        raise Invalid(
            {"name": f"The workspace has a scenario named '{name}'. Choose another name."}
        )
    spec = _scenario_spec(file.scenario, name, placement.targets)
    try:
        scenario = create_scenario(workspace=workspace, spec=spec, gate=file.gate)
    except Invalid as invalid:
        by_name = {f"targets[{n}].url": f"targets.{t.name}.url" for n, t in enumerate(spec.targets)}
        raise Invalid({by_name.get(k, k): text for k, text in invalid.fields.items()}) from None
    for profile in file.profiles:
        create_profile(scenario=scenario, spec=profile)
    for rule in file.verifiers:
        create_verifier(scenario=scenario, rule=rule)
    made = Installation.objects.create(workspace=workspace, benchmark=benchmark, scenario=scenario)
    audit.record("created", made, str(benchmark))
    return scenario


def _scenario_spec(setting: Setting, name: str, addresses: Mapping[str, Address]) -> ScenarioSpec:
    for target in addresses.keys() - setting.kinds.keys():
        hint = did_you_mean(target, setting.kinds)
        raise Invalid({f"targets.{target}": f"The benchmark has no such target. {hint}"})
    given: dict[str, Json] = {target: vars(address) for target, address in addresses.items()}
    return parse(ScenarioSpec, {**setting.with_addresses(given), "name": name})


def other_version(
    benchmark: Benchmark, workspace: Workspace, number: int | None
) -> Benchmark | None:
    """The version with this number, or by default the previous one if there is any."""
    versions = benchmark.versions_for(workspace)
    if number is None:
        return versions.filter(version__lt=benchmark.version).first()
    if (found := versions.filter(version=number).first()) is None:
        raise NotFound(f"No version {number} of this benchmark is open to this workspace.")
    return found


def _secrets_of(scenario: Scenario) -> list[str]:
    targets = scenario.targets_with_secrets()
    found = [one for target in targets for one in (*target.secrets, *tokens_in(target.address))]
    return [*found, scenario.endpoint_token or ""]


def _workspace_secrets(data: Json) -> list[str]:
    """The secrets to look for in `data`. Those stored as a hash are given only if it holds them."""
    scenarios, monitors = Scenario.objects.defer("catalog"), Monitor.objects.only("locked_secrets")
    active = Run.objects.exclude(locked_token=None).only("locked_token")
    stored = [token for run in active if (token := run.readable_token)]
    for scenario in scenarios:
        with suppress(WrongKey):
            stored += _secrets_of(scenario)
    for monitor in monitors:
        with suppress(WrongKey):
            stored += monitor.secrets.texts
    digests = {
        found
        for model in (ApiKey, Invitation, ShareLink)
        for found in model.objects.values_list("digest", flat=True)
    }
    return [
        # Another scenario's header may hold an ordinary word, such as a team's name.
        *filter(could_be_a_key, stored),
        *(key for key in judge_keys() if len(key) >= MIN_JUDGE_KEY_LENGTH or could_be_a_key(key)),
        *(word for word in token_shaped_words(data) if digest(word) in digests),
    ]
