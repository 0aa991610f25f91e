"""Keeping each state of a scenario, so that no change loses the one before it."""

from django.db.models import QuerySet

from apps.base.errors import NotFound
from apps.scenarios.models import Revision, Scenario, without_headers
from apps.workspaces import audit
from chaosstudio.config import config
from chaosstudio.data.base_models import Record, unpack, versioned
from chaosstudio.domain.scenario import ScenarioSpec, Target
from chaosstudio.engine.experiments.plan import ExperimentSettings, MainGate

RECENT = 10
"""Two branches whose files take turns add no revision with each run."""


class _Targets(Record):
    targets: tuple[Target, ...]


def revisions_of(scenario: Scenario) -> QuerySet[Revision]:
    return Revision.objects.filter(scenario=scenario).order_by("-number")


def revision_of(scenario: Scenario, number: int) -> Revision:
    if (revision := revisions_of(scenario).filter(number=number).first()) is None:
        raise NotFound(f"'{scenario.name}' has no revision {number}.")
    return revision


def unused_revision_of(scenario: Scenario) -> Revision | None:
    """The latest revision, if it is a file's that did not replace the scenario."""
    latest = revisions_of(scenario).first()
    is_unused = latest and not scenario.follows_file and latest.differences_from(scenario)
    return latest if is_unused else None


def keep_revision(
    *,
    scenario: Scenario,
    spec: ScenarioSpec,
    gate: MainGate,
    settings: ExperimentSettings,
    from_file: bool,
) -> None:
    """Add a revision, unless it repeats the last. The scenario must be locked, or new."""
    spec, recent = without_headers(spec.with_masked_urls()), list(revisions_of(scenario)[:RECENT])
    compared = recent if from_file else recent[:1]
    if not any((one.spec, one.gate, one.settings) == (spec, gate, settings) for one in compared):
        Revision.objects.create(
            workspace_id=scenario.workspace_id,
            scenario=scenario,
            number=recent[0].number + 1 if recent else 1,
            spec=spec,
            gate=gate,
            settings=settings,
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


def spec_to_restore(revision: Revision, scenario: Scenario) -> ScenarioSpec:
    """The revision's spec, with the secrets that were set aside for it.

    A target stays as the scenario has it now if its address is the same, or if the revision has
    none that the studio could reach.
    """
    locked, present = revision.locked_targets, {one.name: one for one in scenario.spec.targets}
    aside = unpack(_Targets, config().vault.unlock(locked)).targets if locked else ()
    whole = {target.name: target for target in aside}

    def restored(target: Target) -> Target:
        now = present.get(target.name)
        if now and now.kind == target.kind and target.runner_only and not now.runner_only:
            return now.model_copy(update={"headers": None})
        return target if now and now.address == target.address else whole.get(target.name, target)

    return revision.spec.model_copy(update={"targets": tuple(map(restored, revision.spec.targets))})
