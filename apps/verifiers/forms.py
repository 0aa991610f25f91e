"""A rule in the editor, and as YAML. Its inputs derive from the rule's class."""

from dataclasses import dataclass

from apps.base.forms import Control, FormState, Row, control_for, inputs_of
from apps.base.shared_inputs import carry_over, changed_inputs
from apps.verifiers.models import VerifierSpec
from chaosstudio.data.base_models import parse
from chaosstudio.data.yaml_text import to_yaml
from chaosstudio.judge.verifiers import RULES, AnyRule

KINDS = [(name, rule.label) for name, rule in RULES.items()]
TYPE = "rule.type"
TEXT_AREAS = ("rule.question",)
_LABELS = {"run": "Run", "call": "Same call"}


@dataclass(frozen=True)
class RuleInputs:
    """The inputs of one kind of rule, which are shown and sent only while it is chosen."""

    kind: str
    about: str
    shown: bool
    controls: list[Control]


def form_of(rule: AnyRule | None, **more: object) -> FormState:
    fields = rule.model_dump(exclude_none=True) if rule else {"type": KINDS[0][0]}
    ticks = {name: "on" if value else "" for name, value in fields.items() if type(value) is bool}
    typed = {f"rule.{name}": value for name, value in (fields | ticks).items()}
    return FormState(
        {name: str(value) for name, value in (typed | more).items() if value is not None}
    )


def rule_of(form: FormState) -> AnyRule:
    # A space at either end of a pattern is part of it.
    given = {
        n: text for n, text in _typed(form).items() if (text if n == "pattern" else text.strip())
    }
    return parse(VerifierSpec, {"rule": given}).rule


def _typed(form: FormState) -> Row:
    return {
        n.removeprefix("rule."): text for n, text in form.values.items() if n.startswith("rule.")
    }


def inputs_for(form: FormState) -> list[RuleInputs]:
    groups, given = [], changed_inputs(RULES.get(form.get(TYPE)), _typed(form))
    for kind, rule in RULES.items():
        is_chosen, controls = form.get(TYPE) == kind, []
        for name, schema in inputs_of(rule).items():
            controls.append(control := control_for(f"rule.{name}", schema, kind, _LABELS))
            control.suggestions = "tool-names" if name in rule.tool_fields else ""
            control.code &= name not in ("text", "question")
            if is_chosen:
                control.value = form.values.get(control.name, control.value)
                control.error = form.errors.get(control.name, "")
            elif name in given:
                carry_over(given[name], control)
            if control.name in TEXT_AREAS:
                control.kind, control.rows = "textarea", 2
        groups.append(RuleInputs(kind, rule.__doc__ or "", is_chosen, controls))
    return groups


def rule_yaml(rule: AnyRule) -> str:
    """One item for `verifiers:` in an experiment file."""
    return to_yaml([rule.in_brief()])
