"""Renaming a scenario's targets, and every `target/name` that refers to them."""

from collections.abc import Iterable, Mapping

from chaosstudio.data.base_models import parse
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.cases import Expectations
from chaosstudio.domain.scenario import ScenarioSpec, Target
from chaosstudio.domain.tools import Catalog

Renames = Mapping[str, str]
"""The new name of each renamed target, by its former name."""


def find_renames(before: ScenarioSpec, after: ScenarioSpec) -> dict[str, str]:
    """Pair each target that has gone with the new one of the same kind and address.

    Several at one address are paired in order, if as many came as went.
    """
    gone = [target for target in before.targets if target.name not in after.kinds]
    new = [target for target in after.targets if target.name not in before.kinds]
    renames: dict[str, str] = {}
    for target in gone:
        went, came = (
            [one.name for one in side if _identity(one) == _identity(target)]
            for side in (gone, new)
        )
        if len(went) == len(came):
            renames |= zip(went, came, strict=True)
    return renames


def names_in(other: ScenarioSpec, spec: ScenarioSpec) -> dict[str, str]:
    """Return what `other`, an earlier or later state of `spec`, calls each of its targets.

    A target is known by its address, or else by its name, unless another target has that there.
    """
    renames = find_renames(spec, other)
    for target in spec.targets:
        here, there = (
            [one.name for one in side.targets if _identity(one) == _identity(target)]
            for side in (spec, other)
        )
        if len(here) == len(there) == 1:
            renames[target.name] = there[0]
    return names_now(spec.kinds, renames)


def _identity(target: Target) -> object:
    return target.kind, target.with_masked_url().address or target.replies


def names_now(before: Iterable[str], renames: Renames) -> dict[str, str]:
    """Return what each target is now called, without any whose name a renamed one has taken."""
    taken = set(renames.values())
    return {old: renames.get(old, old) for old in before if old in renames or old not in taken}


def target_in(pattern: str, catalog: Catalog) -> str | None:
    """Return the target in `target/name`. A listed tool whose own name has a slash has none."""
    target, slash, _ = pattern.partition("/")
    return target if slash and all(tool.name != pattern for tool in catalog.tools) else None


def renamed_pattern(pattern: str, renames: Renames, catalog: Catalog) -> str:
    old = target_in(pattern, catalog)
    return renames[old] + pattern.removeprefix(old) if old and old in renames else pattern


def with_references_renamed(spec: ScenarioSpec, renames: Renames, catalog: Catalog) -> ScenarioSpec:
    """Return the spec with its tool facts and expectations following the renamed targets."""
    if not renames:
        return spec

    def renamed(patterns: Iterable[str] | None) -> Json:
        return patterns and [renamed_pattern(one, renames, catalog) for one in patterns]

    tools: dict[str, dict[str, Json]] = {}
    for key, facts in spec.tools.items():
        lists = {name: renamed(getattr(facts, name)) for name in ("fallbacks", "confirmed_by")}
        given = {name: value for name, value in (vars(facts) | lists).items() if value is not None}
        new_key = renamed_pattern(key, renames, catalog)
        other = tools.get(new_key, {})
        # If both names have facts, those that were given under the new name win.
        tools[new_key] = other | given if new_key == key else given | other

    def expecting(expect: Expectations) -> Json:
        return vars(expect) | {"tools_called": renamed(expect.tools_called)}

    cases = [vars(case) | {"expect": expecting(case.expect)} for case in spec.cases]
    fields = {name: getattr(spec, name) for name in ScenarioSpec.model_fields}
    return parse(
        ScenarioSpec, fields | {"tools": tools, "expect": expecting(spec.expect), "cases": cases}
    )


def renamed_catalog(catalog: Catalog, renames: Renames) -> Catalog:
    now = names_now(catalog.targets, renames)
    kept = catalog.only(now)
    return Catalog(
        targets=tuple(now.values()),
        tools=tuple(tool.model_copy(update={"target": now[tool.target]}) for tool in kept.tools),
    )
