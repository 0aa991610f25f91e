"""A profile: which calls get which fault, and when."""

import math
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from chaosstudio.data.base_models import Invalid, Name, Prose, Spec, invalid
from chaosstudio.data.jsondata import Json, canonical, dump_json
from chaosstudio.data.wording import did_you_mean, listed
from chaosstudio.data.yaml_text import to_yaml
from chaosstudio.domain.kinds import (
    FUNCTION_KIND,
    MODEL_KINDS,
    SERVER_KINDS,
    TOOL_KINDS,
    TargetKind,
)
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.mocks import HttpMethod
from chaosstudio.domain.reply import Part
from chaosstudio.domain.scenario import ScenarioSpec, Target
from chaosstudio.domain.tools import Catalog, name_matches, unknown_argument
from chaosstudio.faults.base import Stage
from chaosstudio.faults.triggers import TRIGGERS, Always, AnyTrigger, FirstCallOnly
from chaosstudio.faults.types import AnyFault
from chaosstudio.protocols import PROTOCOLS

Method = Annotated[
    HttpMethod | None,
    BeforeValidator(lambda name: (name.strip().upper() or None) if isinstance(name, str) else name),
]
TYPO_LIKENESS = 0.9
_PARTS = {Part.CONTENT: "content", Part.TOOL_CALL: "a tool call"}


class Injection(Spec):
    read_only = frozenset({"sentence"})

    tool: Name
    """A tool's name, an HTTP path, a model's name or a method, or a glob such as `get_*`."""
    method: Method = None
    arguments: dict[str, Json] | None = None
    """Values that the call's arguments must have."""
    target: Name | None = None
    """Left out, every `mcp`, `http` and `functions` target."""
    part: Part | None = None
    """For a model: only replies that have this part count, and the fault is aimed at it."""
    call_number: int | None = Field(None, ge=1, exclude_if=lambda number: number is None)
    """With the part `tool_call`: which of a reply's calls, from 1. Left out, the seed picks."""
    fault: AnyFault
    trigger: AnyTrigger = Always()

    @field_validator("trigger", mode="before")
    @classmethod
    def _mode_defaults_to_always(cls, trigger: object) -> object:
        if trigger is None:
            return Always()
        if not isinstance(trigger, dict) or "mode" in trigger:
            return trigger
        for mode, kind in TRIGGERS.items():
            if own := trigger.keys() & kind.model_fields.keys() - Always.model_fields.keys():
                raise invalid({("mode",): f"'{own.pop()}' needs the mode '{mode}'. Add it."})
        return {"mode": "always", **trigger}

    def applies_to(self, target: Target) -> bool:
        is_meant = self.target == target.name if self.target else target.kind in TOOL_KINDS
        return is_meant and target.kind in self.fault.kinds

    def names(self, tool: str, kind: TargetKind) -> bool:
        if (only := self.fault.only_on) and not name_matches(only, tool):
            return False
        protocol = PROTOCOLS[kind]
        # Like a handshake, an Agent Card is spared unless it is asked for.
        is_spared = tool == protocol.card_tool and tool not in (self.tool, only)
        return not is_spared and protocol.injection_matches(self.tool, tool)

    def matches(self, target: Target, tool: str, method: str, arguments: Json) -> bool:
        return (
            self.applies_to(target)
            and self.method in (None, method)
            and self.names(tool, target.kind)
            and all(
                isinstance(arguments, dict)
                and name in arguments
                and canonical(arguments[name]) == canonical(value)
                for name, value in (self.arguments or {}).items()
            )
        )

    def matches_method(self, target: Target, name: str, arguments: Json) -> bool:
        """Whether it is aimed at this request of the protocol itself. No glob reaches one."""
        return self.tool == name and self.matches(target, name, "POST", arguments)

    @property
    def is_transient(self) -> bool:
        """Whether an agent that waits or tries again is sure to get through."""
        if self.fault.expires:
            return self.fault.can_be_renewed
        ends = isinstance(self.trigger, FirstCallOnly) or self.trigger.times is not None
        passes = self.fault.can_be_noticed and self.fault.outage_s < math.inf
        return (ends and passes and self.fault.invites_a_retry) or self.fault.stage is Stage.DELAY

    def naming_one_of(self, harmless_tools: Sequence[str]) -> "Injection":
        """Return it with a tool for its fault to ask for, if possible not the one that it hits."""
        tools = sorted(harmless_tools, key=lambda name: name == self.tool)
        return self.model_copy(update={"fault": self.fault.naming_one_of(tools)})

    def describe(self) -> str:
        """The injection as one plain sentence."""
        opening, calls = self.trigger.phrase(self._subject())
        sentence = opening + self.fault.sentence(calls)
        return f"{sentence[0].upper()}{sentence[1:]}."

    def _subject(self) -> str:
        subject = "any tool" if self.tool == "*" else self.tool
        if self.target:
            subject = self.target if self.tool == "*" else f"{subject} on {self.target}"
        conditions = [f"{name} = {dump_json(v)}" for name, v in (self.arguments or {}).items()]
        if self.method not in (None, "POST"):
            conditions.insert(0, f"method {self.method}")
        if self.part:
            part = f"tool call {self.call_number}" if self.call_number else _PARTS[self.part]
            conditions.append(f"{part} in its reply")
        return f"{subject} (with {listed(conditions)})" if conditions else subject


class ProfileSpec(Spec):
    limited_by = {"injections": "MAX_INJECTIONS"}

    name: Name
    description: Prose = ""
    injections: tuple[Injection, ...] = Field(min_length=1)
    hide_output_schemas: bool = False
    """Remove output schemas from tool lists, so that damaged data gets past the client."""

    def check_against(self, scenario: ScenarioSpec, catalog: Catalog, limits: Limits) -> None:
        """Raise Invalid if the profile passes a limit, or could never fire in this scenario."""
        if len(self.injections) > limits.max_injections:
            count, limit = len(self.injections), limits.cite("max_injections")
            raise Invalid({"injections": f"{count:,} injections are over {limit}."})
        problems = {
            f"injections[{index}].{field}": message
            for index, injection in enumerate(self.injections)
            for field, message in problems_of(injection, scenario, catalog, limits).items()
        }
        if problems:
            raise Invalid(problems)


def problems_of(
    injection: Injection, scenario: ScenarioSpec, catalog: Catalog, limits: Limits
) -> dict[str, str]:
    """What keeps an injection from being saved for this scenario, by field."""
    if injection.fault.longest_delay_ms > limits.max_delay_ms:
        return {"fault.delay_ms": f"The delay is over {limits.cite('max_delay_ms')}."}
    if injection.target and injection.target not in scenario.kinds:
        hint = did_you_mean(injection.target, scenario.kinds)
        return {"target": f"The scenario has no target '{injection.target}'. {hint}"}
    targets = [target for target in scenario.targets if injection.applies_to(target)]
    if not targets:
        return _why_no_target(injection, scenario)
    impossible = _impossible_settings(injection, [target.kind for target in targets])
    is_a_method = any(injection.tool in PROTOCOLS[target.kind].methods for target in targets)
    if is_a_method and all(tool.name != injection.tool for tool in catalog.tools):
        return impossible or _impossible_on_a_method(injection, targets)
    return impossible or _unknown_names(injection, [target.name for target in targets], catalog)


def may_appear_later(injection: Injection, scenario: ScenarioSpec, catalog: Catalog) -> bool:
    """Whether it names a tool that discovery did not list, and that a base run may yet show.

    A name that is all but that of a listed tool is a typo, unless the scenario declares it.
    """
    targets = [target.name for target in scenario.targets if injection.applies_to(target)]
    names = [tool.name for tool in catalog.only(targets).tools]
    is_a_method = any(injection.tool in PROTOCOLS[scenario.kinds[t]].methods for t in targets)
    is_unchecked = not targets or not set(targets) <= set(catalog.targets)
    if is_a_method or is_unchecked or any(name_matches(injection.tool, name) for name in names):
        return False
    is_shuffled = sorted(injection.tool) in map(sorted, names)
    is_a_typo = is_shuffled or get_close_matches(injection.tool, names, n=1, cutoff=TYPO_LIKENESS)
    return injection.tool in scenario.tools or not is_a_typo


def _why_no_target(injection: Injection, scenario: ScenarioSpec) -> dict[str, str]:
    fault = injection.fault
    fit = [target.name for target in scenario.targets if target.kind in fault.kinds]
    meant = [t for t in scenario.targets if injection.target in (None, t.name)]
    if fault.kinds == SERVER_KINDS and any(target.kind == FUNCTION_KIND for target in meant):
        return {"fault.type": fault.why_not_for_functions}
    if fit and not injection.target:
        return {"target": f"Name the target: {listed(fit, 'or')}. Left out, it means only tools."}
    return {"fault.type": f"{fault.type} needs a target of the kind {listed(fault.kinds, 'or')}."}


def _impossible_settings(injection: Injection, kinds: Sequence[TargetKind]) -> dict[str, str]:
    """Errors by field for the settings that could never fire on these kinds of target."""
    fault, kind, protocol = injection.fault, kinds[0], PROTOCOLS[kinds[0]]
    if injection.method not in (None, "POST") and all(PROTOCOLS[k].only_posts for k in kinds):
        return {
            "method": f"Calls to an {protocol.label} are always POST, so this would never fire."
        }
    if injection.call_number and injection.part is not Part.TOOL_CALL:
        return {"call_number": "This picks one of a model's tool calls. Set the part to tool_call."}
    if injection.part and kind not in MODEL_KINDS:
        return {"part": "Only a model's reply has parts."}
    if injection.part and (fault.stage is Stage.REQUEST or fault.outage_s or fault.expires):
        return {"part": f"{fault.type} acts before there is a reply. Remove the part."}
    if all(PROTOCOLS[k].calls_are_paths for k in kinds) and injection.tool[0] not in "/*":
        return {"tool": "Give the path under the target's URL, such as /orders/*."}
    answers_by_itself = not fault.forwards and not fault.can_be_noticed
    is_about_work = answers_by_itself or not fault.invites_a_retry
    if injection.tool == protocol.card_tool and (fault.stage is Stage.REQUEST or is_about_work):
        return {"fault.type": f"{fault.type} makes no sense for an Agent Card."}
    if (tools := protocol.fixed_tools) and not any(injection.names(name, kind) for name in tools):
        fit = [name for name in tools if name_matches(fault.only_on or "*", name)]
        return {"tool": f"For {fault.type} on an {protocol.label}, name {listed(fit[:4], 'or')}."}
    return {}


def _impossible_on_a_method(injection: Injection, targets: Sequence[Target]) -> dict[str, str]:
    fault, name = injection.fault, injection.tool
    is_setup = any(name in PROTOCOLS[target.kind].setup_methods for target in targets)
    answers_by_itself = not fault.forwards and not fault.can_be_noticed
    if fault.stage is Stage.REQUEST or fault.changes_tools or (is_setup and answers_by_itself):
        return {"fault.type": f"{fault.type} needs a tool, and {name} is none."}
    return {}


def _unknown_names(
    injection: Injection, targets: Sequence[str], catalog: Catalog
) -> dict[str, str]:
    if not set(targets) <= set(catalog.targets):
        return {}
    tools = catalog.only(targets).tools
    if matching := [tool for tool in tools if name_matches(injection.tool, tool.name)]:
        problem = unknown_argument(injection.arguments or (), matching)
        return {"arguments": problem} if problem else {}
    hint = did_you_mean(injection.tool, [tool.name for tool in tools])
    return {"tool": f"No discovered tool matches '{injection.tool}'. {hint}"}


def profile_yaml(spec: ProfileSpec) -> str:
    return to_yaml(profile_data(spec))


def profile_data(spec: ProfileSpec) -> Json:
    data = spec.model_dump(mode="json", exclude_defaults=True)
    data["injections"] = [_injection(injection) for injection in spec.injections]
    return data


def _injection(injection: Injection) -> Json:
    data = injection.model_dump(mode="json", exclude_defaults=True)
    data["fault"] = {"type": injection.fault.type, **data["fault"]}
    if injection.trigger != Always():
        data["trigger"] = {"mode": injection.trigger.mode, **data["trigger"]}
    return data
