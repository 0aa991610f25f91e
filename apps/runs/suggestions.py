"""Tool names to suggest in forms, from discovery, the scenario and recent runs."""

from dataclasses import dataclass

from apps.runs.models import Event, Run
from apps.scenarios.models import Scenario
from chaosstudio.domain.kinds import MODEL_KINDS, TOOL_KINDS
from chaosstudio.domain.scenario import Target
from chaosstudio.protocols import PROTOCOLS

RECENT_RUNS, CALLS_PER_RUN = 5, 30


@dataclass(frozen=True)
class Suggestion:
    target: Target
    tool: str
    note: str = ""
    method: str = "POST"

    @property
    def name(self) -> str:
        """The tool's key under the scenario's `tools`."""
        protocol = PROTOCOLS[self.target.kind]
        name = self.tool if protocol.fixed_tools else protocol.tool_name(self.method, self.tool)
        return protocol.shown_name(self.target.name, name)


def for_injections(scenario: Scenario | None) -> list[tuple[str, list[tuple[str, str]]]]:
    """Names with notes, by target. Those under "" suit an injection that names no target."""
    offered: dict[str, dict[str, str]] = {"": {}}
    offered |= {target.name: {} for target in scenario.spec.targets} if scenario else {}
    methods = [
        Suggestion(target, method, "A request of the protocol, which * leaves alone")
        for target in (scenario.spec.targets if scenario else ())
        for method in PROTOCOLS[target.kind].methods
    ]
    for found in (*_suggestions(scenario), *methods):
        offered[found.target.name].setdefault(found.tool, found.note)
        if found.target.kind in TOOL_KINDS:
            offered[""].setdefault(found.tool, found.note)
    return [(target, list(tools.items())) for target, tools in offered.items()]


def for_facts(scenario: Scenario | None) -> list[str]:
    return list(dict.fromkeys(found.name for found in _suggestions(scenario)))


def _suggestions(scenario: Scenario | None) -> list[Suggestion]:
    if scenario is None:
        return []
    targets = {target.name: target for target in scenario.spec.targets}
    found = [
        Suggestion(targets[tool.target], tool.name, tool.description)
        for tool in scenario.catalog.tools
        if tool.target in targets
    ]
    for target in targets.values():
        found += [Suggestion(target, tool) for tool in PROTOCOLS[target.kind].fixed_tools]
        if target.kind in MODEL_KINDS:
            found += [Suggestion(target, model) for model in scenario.spec.prices]
    unlisted = {name: t for name, t in targets.items() if name not in scenario.catalog.targets}
    return found + _called(scenario, unlisted)


def _called(scenario: Scenario, targets: dict[str, Target]) -> list[Suggestion]:
    runs = Run.objects.filter(scenario=scenario).order_by("-created_at")
    recent = list(runs.values_list("pk", flat=True)[:RECENT_RUNS])
    rows = Event.objects.filter(run__in=recent, seq__lte=CALLS_PER_RUN).order_by("seq")
    return [
        Suggestion(targets[start.target], start.tool, "Called in a recent run", start.method)
        for start in rows.values_list("start", flat=True)
        if start.target in targets
    ]
