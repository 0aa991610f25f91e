from collections.abc import Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from apps.base.errors import Conflict
from apps.scenarios.models import Scenario
from apps.scenarios.services import require_in_use
from apps.verifiers.models import Verifier, VerifierSpec
from apps.workspaces import audit
from apps.workspaces.fairness import lock_workspace
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.domain.renaming import Renames, renamed_pattern
from chaosstudio.judge.verifiers import MAX_RULES, AnyRule


def _active_verifiers(scenario: Scenario) -> QuerySet[Verifier]:
    return Verifier.objects.filter(scenario=scenario, archived=False).order_by("created_at", "pk")


def rules_of(scenario: Scenario) -> tuple[AnyRule, ...]:
    return tuple(dict.fromkeys(verifier.rule for verifier in _active_verifiers(scenario)))


def rules_for_a_file(scenario: Scenario, own: Sequence[AnyRule]) -> tuple[AnyRule, ...]:
    """The rules that were saved in the studio, and an experiment file's `own`."""
    saved = [verifier.rule for verifier in _active_verifiers(scenario).filter(from_file=False)]
    rules = tuple(dict.fromkeys([*saved, *own]))
    _check_count(rules)
    return rules


def check_rule(scenario: Scenario, rule: AnyRule) -> None:
    if problems := rule.problems(scenario.spec, scenario.catalog):
        raise Invalid({f"rule.{field}": message for field, message in problems.items()})


@transaction.atomic
def create_verifier(
    *, scenario: Scenario, rule: AnyRule, drafted_from: UUID | None = None
) -> Verifier:
    """Save the rule, or return the verifier that already has it."""
    require_in_use(scenario)
    check_rule(scenario, rule)
    lock_workspace(scenario.workspace_id)
    for saved in _active_verifiers(scenario).filter(from_file=False):
        if saved.rule == rule:
            return saved
    verifier = Verifier(
        workspace_id=scenario.workspace_id,
        scenario=scenario,
        spec=VerifierSpec(rule=rule),
        drafted_from=drafted_from,
    )
    return _store(verifier, "created")


@transaction.atomic
def change_verifier(*, verifier: Verifier, rule: AnyRule) -> Verifier:
    if rule == verifier.rule:
        return verifier
    if verifier.from_file:
        raise Conflict("This verifier comes from an experiment file. Change it there.")
    check_rule(verifier.scenario, rule)
    verifier.spec = VerifierSpec(rule=rule)
    return _store(verifier, "changed")


@transaction.atomic
def archive_verifier(*, verifier: Verifier, archived: bool = True) -> None:
    if verifier.archived != archived:
        lock_workspace(verifier.workspace_id)
        verifier.archived = archived
        _store(verifier, "archived" if archived else "restored")


def follow_renames(*, scenario: Scenario, renames: Renames) -> None:
    """Give each `target/name` in the scenario's verifiers, archived ones too, the new name."""
    for verifier in Verifier.objects.filter(scenario=scenario):
        rule = verifier.rule
        tools = {
            field: renamed_pattern(pattern, renames, scenario.catalog)
            for field in rule.tool_fields
            if (pattern := getattr(rule, field))
        }
        if (renamed := parse(VerifierSpec, {"rule": vars(rule) | tools})) != verifier.spec:
            verifier.spec = renamed
            verifier.save(update_fields=["spec"])
            audit.record("changed", verifier)


def adopt_rules(*, scenario: Scenario, rules: Sequence[AnyRule]) -> None:
    """Store an experiment file's rules, in place of those that it had before."""
    before = {row.rule: row for row in Verifier.objects.filter(scenario=scenario, from_file=True)}
    for rule, verifier in before.items():
        if rule not in rules:
            audit.record("removed", verifier)
            verifier.delete()
    for rule in dict.fromkeys(rules):
        if (known := before.get(rule)) is None:
            fields = {"scenario": scenario, "spec": VerifierSpec(rule=rule), "from_file": True}
            _store(Verifier(workspace_id=scenario.workspace_id, **fields), "created")
        else:
            archive_verifier(verifier=known, archived=False)


def _check_count(rules: Sequence[AnyRule]) -> None:
    if len(rules) > MAX_RULES:
        raise Conflict(f"A scenario can have {MAX_RULES} verifiers. Archive some first.")


def _store(verifier: Verifier, action: str) -> Verifier:
    verifier.save()
    _check_count(rules_of(verifier.scenario))
    audit.record(action, verifier)
    return verifier
