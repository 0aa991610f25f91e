"""Keeping each state of a scenario, so that no change loses the one before it."""

from django.db.models import QuerySet

from apps.scenarios.models import Revision, Scenario, without_headers
from apps.workspaces import audit
from chaosstudio.core.scenario import ScenarioSpec
from chaosstudio.engine.experiments.plan import MainGate

RECENT = 10
"""Two branches whose files take turns add no revision with each run."""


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
