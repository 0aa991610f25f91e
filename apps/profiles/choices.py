"""What the lists on an injection's card offer."""

from dataclasses import dataclass

from apps.base.templatetags.studio import KIND_LABELS
from apps.scenarios.models import Scenario
from chaosstudio.domain.kinds import MODEL_KINDS, PEER_KINDS, TOOL_KINDS
from chaosstudio.domain.reply import Part
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.profile import Injection
from chaosstudio.faults.triggers import TRIGGERS
from chaosstudio.faults.types import FAULTS

Options = list[tuple[str, str]]

_METHODS = Injection.model_json_schema()["properties"]["method"]["anyOf"][0]["enum"]
METHODS = [("", "Any"), *((method, method) for method in _METHODS)]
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
    unnamed = "Every target" if all(are_tools) else "MCP and HTTP"
    options = {
        "": unnamed if any(are_tools) else "Choose one",
        **{name: f"{name} ({KIND_LABELS[kind]})" for name, kind in kinds.items()},
    }
    options.setdefault(chosen, f"{chosen} (unknown)")
    models = [name for name, kind in kinds.items() if kind in MODEL_KINDS]
    return Aim(chosen, list(options.items()), models + [chosen] * has_part)
