"""A rule in the editor, and as YAML. Its inputs derive from the rule's class."""

from dataclasses import dataclass

from apps.base.controls import Control
from apps.base.drafts import Draft
from apps.base.inputs import control_for, inputs_of
from apps.verifiers.models import VerifierSpec
from chaosstudio.data.validation import parse
from chaosstudio.data.yaml_text import to_yaml
from chaosstudio.judge.verifiers import RULES, AnyRule

KINDS = [(name, rule.label) for name, rule in RULES.items()]
TYPE = "rule.type"
_LABELS = {"run": "Run", "call": "Same call"}


@dataclass(frozen=True)
class RuleInputs:
    """The inputs of one kind of rule, which are shown and sent only while it is chosen."""

    kind: str
    about: str
    shown: bool
    controls: list[Control]


def draft_of(rule: AnyRule | None, **more: object) -> Draft:
    fields = rule.model_dump(exclude_none=True) if rule else {"type": KINDS[0][0]}
    typed = {f"rule.{name}": "" if value is False else value for name, value in fields.items()}
    return Draft({name: str(value) for name, value in (typed | more).items() if value is not None})


def rule_of(draft: Draft) -> AnyRule:
    given = draft.filled(*(name for name in draft.values if name.startswith("rule.")))
    fields = {name.removeprefix("rule."): text for name, text in given.items()}
    return parse(VerifierSpec, {"rule": fields}).rule


def inputs_for(draft: Draft) -> list[RuleInputs]:
    groups = []
    for kind, rule in RULES.items():
        is_chosen, controls = draft.get(TYPE) == kind, []
        for name, schema in inputs_of(rule).items():
            controls.append(control := control_for(f"rule.{name}", schema, kind, _LABELS))
            control.suggestions = "tool-names" if name in rule.tool_fields else ""
            control.code &= name not in ("text", "question")
            if is_chosen:
                control.value = draft.values.get(control.name, control.value)
                control.error = draft.errors.get(control.name, "")
        groups.append(RuleInputs(kind, rule.__doc__ or "", is_chosen, controls))
    return groups


def rule_yaml(rule: AnyRule) -> str:
    """One item for `verifiers:` in an experiment file."""
    return to_yaml([rule.in_brief()])
