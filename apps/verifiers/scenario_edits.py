"""Changing a scenario together with the profiles and verifiers that name its targets.

It is here because this is the first app that may import all three.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db import transaction

from apps.profiles import services as profiles
from apps.profiles.models import Profile
from apps.scenarios import services as scenarios
from apps.scenarios.models import Scenario
from apps.verifiers import services as verifiers
from apps.workspaces.fairness import lock_workspace
from chaosstudio.data.wording import listed
from chaosstudio.domain.renaming import Renames, find_renames, names_now, target_in
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import named_tools


@dataclass(frozen=True)
class Edit:
    scenario: Scenario
    warnings: list[str]
    """What else the change did, and what it left without a target."""


@transaction.atomic
def change_scenario(
    *, scenario: Scenario, spec: ScenarioSpec, renames: Renames | None = None
) -> Edit:
    """Replace the spec. Besides `renames`, a new name at a former target's address is one."""
    before = _locked(scenario)
    renames = dict(renames or {})
    for old, new in find_renames(before.spec, spec).items():
        if new not in renames.values():
            renames.setdefault(old, new)
    after = scenarios.change_scenario(scenario=scenario, spec=spec, renames=renames)
    return _follow(before, after, renames)


@transaction.atomic
def restore_revision(*, scenario: Scenario, number: int) -> Edit:
    before = _locked(scenario)
    after = scenarios.restore_revision(scenario=scenario, number=number)
    return _follow(before, after, find_renames(before.spec, after.spec))


def _locked(scenario: Scenario) -> Scenario:
    lock_workspace(scenario.workspace_id)
    return Scenario.objects.select_for_update().get(pk=scenario.pk)


def _follow(before: Scenario, after: Scenario, renames: Renames) -> Edit:
    if renames:
        profiles.follow_renames(scenario=after, renames=renames)
        verifiers.follow_renames(scenario=after, renames=renames)
    return Edit(after, list(_warnings(before, after, renames)))


def _warnings(before: Scenario, after: Scenario, renames: Renames) -> Iterator[str]:
    for old, new in renames.items():
        moved = " Its stable URL has changed." if after.endpoint_id else ""
        yield (
            f"The target '{old}' is now '{new}', also in the profiles and verifiers. Earlier runs "
            f"know it as '{old}', so make a new base run.{moved}"
        )
    now = names_now(before.spec.kinds, renames)
    targets = {target.name: target for target in after.spec.targets}
    for former in before.spec.targets:
        if (target := targets.get(now.get(former.name, ""))) is None:
            if users := _users_of(former.name, after):
                yield f"The target '{former.name}' is gone, but is still named by {listed(users)}."
        elif (
            former.headers and not target.headers and not scenarios.has_same_origin(former, target)
        ):
            yield (
                f"The target '{target.name}' has another scheme, host or port, so it no longer "
                f"has its secret headers: {listed(list(former.headers))}."
            )


def _users_of(target: str, scenario: Scenario) -> list[str]:
    """Return the fields, profiles and verifiers that name a target."""
    catalog = scenario.catalog
    fields = [
        f"'{pattern}' in {field}"
        for field, pattern in named_tools(scenario.spec)
        if target_in(pattern, catalog) == target
    ]
    aimed = [
        f"the profile '{profile}'"
        for profile in Profile.objects.filter(scenario=scenario, archived=False).order_by("name")
        if any(injection.target == target for injection in profile.spec.injections)
    ]
    rules = [
        f"the verifier '{rule.sentence()}'"
        for rule in verifiers.rules_of(scenario)
        if any(target_in(getattr(rule, name) or "", catalog) == target for name in rule.tool_fields)
    ]
    return [*fields, *aimed, *rules]
