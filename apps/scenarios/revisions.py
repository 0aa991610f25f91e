"""Keeping each state of a scenario, so that no change loses the one before it."""

from django.db.models import QuerySet

from apps.scenarios.models import Revision, Scenario, without_headers
from apps.workspaces import audit
from chaosstudio.config import config
from chaosstudio.core.scenario import ScenarioSpec, Target
from chaosstudio.core.values import Record, unpack, versioned
from chaosstudio.engine.experiments.plan import MainGate

RECENT = 10
"""Two branches whose files take turns add no revision with each run."""


class _Targets(Record):
    targets: tuple[Target, ...]


def revisions_of(scenario: Scenario) -> QuerySet[Revision]:
    return Revision.objects.filter(scenario=scenario).order_by("-number")


def unused_revision_of(scenario: Scenario) -> Revision | None:
    """The latest revision, if it is a file's that did not replace the scenario."""
    latest = revisions_of(scenario).first()
    is_unused = latest and not scenario.follows_file and latest.differences_from(scenario)
    return latest if is_unused else None


def keep_revision(
    *, scenario: Scenario, spec: ScenarioSpec, gate: MainGate, from_file: bool
) -> None:
    """Add one, unless it repeats the last. The scenario must be locked, or new."""
    spec, recent = without_headers(spec.with_masked_urls()), list(revisions_of(scenario)[:RECENT])
    if not any(
        (one.spec, one.gate) == (spec, gate) for one in recent[: RECENT if from_file else 1]
    ):
        Revision.objects.create(
            workspace_id=scenario.workspace_id,
            scenario=scenario,
            number=recent[0].number + 1 if recent else 1,
            spec=spec,
            gate=gate,
            author=audit.actor()[:300],
            from_file=from_file,
        )


def set_secrets_aside(*, before: Scenario, now: Scenario) -> None:
    """Keep the secrets that a restore has dropped, with the revisions of the state that it left."""
    kept = {secret for target in now.targets_with_secrets() for secret in target.secrets}
    dropped = [target for target in before.targets_with_secrets() if not kept >= {*target.secrets}]
    if dropped:
        locked = config().vault.lock(versioned(_Targets(targets=tuple(dropped))))
        left = [one.pk for one in revisions_of(before) if not one.differences_from(before)]
        Revision.objects.filter(pk__in=left).update(locked_targets=locked)


def with_secrets_set_aside(revision: Revision, scenario: Scenario) -> ScenarioSpec:
    """The revision's spec. A target that the scenario still has keeps its present secrets."""
    if revision.locked_targets is None:
        return revision.spec
    present = {(target.name, target.address) for target in scenario.spec.targets}
    aside = unpack(_Targets, config().vault.unlock(revision.locked_targets)).targets
    whole = {target.name: target for target in aside}
    targets = tuple(
        target if (target.name, target.address) in present else whole.get(target.name, target)
        for target in revision.spec.targets
    )
    return revision.spec.model_copy(update={"targets": targets})
