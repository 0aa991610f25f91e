"""A profile: which calls get which fault, and when."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from chaosstudio.core.faults import AnyFault
from chaosstudio.core.faults.base import Stage
from chaosstudio.core.jsondata import Json, canonical, dump_json
from chaosstudio.core.limits import Limits
from chaosstudio.core.problems import Invalid
from chaosstudio.core.scenario import ScenarioSpec
from chaosstudio.core.tools import Catalog, name_matches, unknown_argument
from chaosstudio.core.triggers import TRIGGERS, Always, AnyTrigger, FirstCallOnly
from chaosstudio.core.values import Name, Prose, Spec, invalid
from chaosstudio.core.wording import did_you_mean, listed

Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] | None,
    BeforeValidator(lambda name: (name.strip().upper() or None) if isinstance(name, str) else name),
]


class Injection(Spec):
    read_only = frozenset({"sentence"})

    tool: Name
    """A tool's name, or a glob such as `*` or `get_*`."""
    method: Method = None
    arguments: dict[str, Json] | None = None
    """Values that the call's arguments must have."""
    target: Name | None = None
    """Left out, every target."""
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

    def matches(self, target: str, tool: str, method: str, arguments: Json) -> bool:
        return (
            self.target in (None, target)
            and self.method in (None, method)
            and name_matches(self.tool, tool)
            and all(
                isinstance(arguments, dict)
                and name in arguments
                and canonical(arguments[name]) == canonical(value)
                for name, value in (self.arguments or {}).items()
            )
        )

    @property
    def is_transient(self) -> bool:
        """Whether an agent that waits or tries again is sure to get through."""
        ends = isinstance(self.trigger, FirstCallOnly) or self.trigger.times is not None
        return ends or self.fault.stage is Stage.DELAY

    def describe(self) -> str:
        """The injection as one plain sentence."""
        opening, calls = self.trigger.phrase(self._subject())
        sentence = opening + self.fault.sentence(calls)
        return f"{sentence[0].upper()}{sentence[1:]}."

    def _subject(self) -> str:
        subject = "any tool" if self.tool == "*" else self.tool
        if self.target:
            subject += f" on {self.target}"
        conditions = [f"{name} = {dump_json(v)}" for name, v in (self.arguments or {}).items()]
        if self.method not in (None, "POST"):
            conditions.insert(0, f"method {self.method}")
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
    if injection.method not in (None, "POST"):
        return {"method": "MCP tool calls are always POST, so this would never fire."}
    targets = [target.name for target in scenario.targets]
    if injection.target:
        if injection.target not in targets:
            hint = did_you_mean(injection.target, targets)
            return {"target": f"The scenario has no target '{injection.target}'. {hint}"}
        targets = [injection.target]
    if not set(targets) <= set(catalog.targets):
        return {}
    tools = catalog.only(targets).tools
    if matching := [tool for tool in tools if name_matches(injection.tool, tool.name)]:
        problem = unknown_argument(injection.arguments or (), matching)
        return {"arguments": problem} if problem else {}
    hint = did_you_mean(injection.tool, [tool.name for tool in tools])
    return {"tool": f"No discovered tool matches '{injection.tool}'. {hint}"}
