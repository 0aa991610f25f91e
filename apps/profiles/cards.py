"""The builder's injection cards. Their inputs derive from the fault and trigger classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from pydantic import BaseModel

from apps.base.forms import Control, FormState, Row, control_for, inputs_of
from apps.base.shared_inputs import carry_over, changed_inputs
from apps.base.templatetags.studio import KIND_LABELS
from apps.profiles.forms import CARDS, injection_data
from apps.scenarios.models import Scenario
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.kinds import MODEL_KINDS, PEER_KINDS, TOOL_KINDS
from chaosstudio.domain.mocks import HttpMethod
from chaosstudio.domain.reply import Part
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.profile import Injection, problems_of
from chaosstudio.faults.triggers import TRIGGERS
from chaosstudio.faults.types import FAULTS

Options = list[tuple[str, str]]

METHODS = [("", "Any"), *((method, method) for method in get_args(HttpMethod))]
PARTS = [("", "Any"), (Part.CONTENT, "Content"), (Part.TOOL_CALL, "Tool call")]
TRIGGER_MODES = [(name, trigger.label) for name, trigger in TRIGGERS.items()]

_BY_STAGE = {
    Stage.REPLACE: "No true reply",
    Stage.DELAY: "Slow or cut off",
    Stage.CUT: "Slow or cut off",
    Stage.MUTATE: "Bad data",
    Stage.REQUEST: "Bad data",
}
_BY_KINDS: dict[tuple[str, ...], str] = {MODEL_KINDS: "Models only", PEER_KINDS: "A2A peers only"}


def fault_groups() -> list[tuple[str, Options]]:
    groups: dict[str, Options] = {name: [] for name in (*_BY_STAGE.values(), *_BY_KINDS.values())}
    for name, fault in sorted(FAULTS.items(), key=lambda item: item[1].label):
        groups[_group_of(fault)].append((name, fault.label))
    return list(groups.items())


def _group_of(fault: type[Fault]) -> str:
    return _BY_KINDS.get(tuple(fault.kinds), _BY_STAGE[fault.stage])


@dataclass(frozen=True)
class Aim:
    """A card's choice of target."""

    chosen: str
    options: Options
    with_parts: list[str]
    """The choices for which a part of the reply is asked."""


def aim_of(scenario: Scenario | None, chosen: str, *, has_part: bool) -> Aim:
    """Return a card's choices. One that was pasted and does not fit stays, to be corrected."""
    kinds = scenario.spec.kinds if scenario else {}
    are_tools = [kind in TOOL_KINDS for kind in kinds.values()]
    unnamed = "Every target" if all(are_tools) else "Every tool"
    options = {
        "": unnamed if any(are_tools) else "Choose one",
        **{name: f"{name} ({KIND_LABELS[kind]})" for name, kind in kinds.items()},
    }
    options.setdefault(chosen, f"{chosen} (unknown)")
    models = [name for name, kind in kinds.items() if kind in MODEL_KINDS]
    return Aim(chosen, list(options.items()), models + [chosen] * has_part)


_KINDS: dict[str, Mapping[str, type[BaseModel]]] = {"fault.type": FAULTS, "trigger.mode": TRIGGERS}
_LABELS = {
    "transport": "Transport (HTTP)",
    "protocol": "Protocol error",
    "result": "Tool result",
    "html_instead_of_json": "HTML instead of JSON",
    "identity": "Its identity",
    "false_skill": "It claims a skill",
}
_LEFT_OPEN = {"context_loss": "Whichever there is"}
_DELIVERY_HINT = (
    "Transport tests the whole stack, and can kill or hang some clients. "
    "Tool result tests the model."
)


@dataclass(frozen=True)
class Group:
    """Inputs that are shown, and sent, only while the input `decider` has one of `values`."""

    decider: str
    values: Sequence[str]
    shown: bool
    controls: Sequence[Control]


@dataclass
class Card:
    number: int
    prefix: str
    aim: Aim
    narrowed: bool
    """It has arguments, which are otherwise folded away."""
    injection: Injection | None = None
    problems: Mapping[str, str] = field(default_factory=dict)
    groups: Sequence[tuple[Group, Sequence[Group]]] = ()
    preview: object = None

    @property
    def index(self) -> int:
        return self.number - 1

    @property
    def listed_problems(self) -> list[tuple[str, str]]:
        return FormState(errors=dict(self.problems)).problems


def read_cards(form: FormState, scenario: Scenario | None) -> list[Card]:
    """Each card with its injection, or with what keeps it from being one."""
    cards = []
    for index, row in enumerate(form.rows(CARDS)):
        aim = aim_of(scenario, row.get("target", ""), has_part=bool(row.get("part")))
        card = Card(index + 1, f"{CARDS}[{index}].", aim, bool(row.get("arguments")))
        try:
            card.injection = parse(Injection, injection_data(row))
            if scenario:
                card.problems = problems_of(
                    card.injection, scenario.spec, scenario.catalog, config().limits
                )
        except Invalid as invalid:
            card.problems = invalid.fields
        if not row.get("tool", "").strip():
            card.problems = {name: text for name, text in card.problems.items() if name != "tool"}
        cards.append(card)
    return cards


def add_inputs(cards: Sequence[Card], form: FormState) -> None:
    for card, row in zip(cards, form.rows(CARDS), strict=True):
        card.groups = [
            _groups(card.prefix, decider, name, model, row, form)
            for decider, models in _KINDS.items()
            for name, model in models.items()
        ]


def _groups(
    prefix: str, decider: str, kind: str, model: type[BaseModel], row: Row, form: FormState
) -> tuple[Group, list[Group]]:
    part, chosen = decider.partition(".")[0], row.get(decider) == kind
    conditions = getattr(model, "needed_when", {})
    typed = {
        name.removeprefix(f"{part}."): text
        for name, text in row.items()
        if name.startswith(f"{part}.")
    }
    given = changed_inputs(_KINDS[decider].get(row.get(decider, "")), typed)
    always, sometimes = [], []
    for name, schema in inputs_of(model).items():
        control = _control(f"{prefix}{part}.{name}", schema, kind)
        if chosen:
            control.value = row.get(f"{part}.{name}", control.value)
            control.error = form.errors.get(control.name, "")
        elif name in given:
            carry_over(given[name], control)
        other, values = conditions.get(name, ("", ()))
        shown = (typed.get(other, "") if chosen else "") in values
        # A saved value that has no effect is shown all the same, or a save would drop it.
        if name not in conditions or (chosen and name in given and not shown):
            always.append(control)
        elif values:
            sometimes.append(Group(f"{prefix}{part}.{other}", values, shown, [control]))
    return Group(prefix + decider, [kind], chosen, always), sometimes


def _control(name: str, schema: Json, variant: str) -> Control:
    control = control_for(name, schema, variant, _LABELS)
    if "default" not in schema:
        control.value = control.placeholder
    elif control.value == "0":
        control.value = ""
    if control.options and schema.get("default") is None:
        control.options = [("", _LEFT_OPEN.get(variant, "Picked by the seed")), *control.options]
    control.hint = _DELIVERY_HINT if name.endswith(".delivery") else ""
    return control
