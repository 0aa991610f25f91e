"""What is known about each tool of a scenario, and what one call to it does."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import word_set
from chaosstudio.domain.events import Event, Upstream
from chaosstudio.domain.kinds import DEFAULT_KIND, TOOL_KINDS, TargetKind
from chaosstudio.domain.operations import Operation, Repeat
from chaosstudio.domain.operations.statements import statement_arguments, statement_operation
from chaosstudio.domain.scenario import Effect, ScenarioSpec, ToolFacts
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.protocols import PROTOCOLS

_ADDING_ARGUMENTS = word_set("append delta increment")


class ToolIndex:
    """Looks up facts on tools: from the scenario, else the server's annotations, else the name."""

    def __init__(self, scenario: ScenarioSpec, catalog: Catalog) -> None:
        self._declared = scenario.tools
        self._listed = {(tool.target, tool.name): tool for tool in catalog.tools}
        self._kinds = scenario.kinds
        self._facts_by_tool: dict[tuple[str, str], ToolFacts] = {}
        self._declared_by_tool: dict[tuple[str, str], ToolFacts] = {}

    def kind_of(self, target: str) -> TargetKind:
        return self._kinds.get(target, DEFAULT_KIND)

    def facts(self, target: str, name: str) -> ToolFacts:
        if (target, name) not in self._facts_by_tool:
            self._facts_by_tool[target, name] = self._gather(target, name)
        return self._facts_by_tool[target, name]

    def declared(self, target: str, name: str) -> ToolFacts:
        """The facts that the scenario itself declares for a tool."""
        if (target, name) not in self._declared_by_tool:
            declared = declared_facts(self._declared, self.kind_of(target), target, name)
            self._declared_by_tool[target, name] = ToolFacts.model_validate(declared)
        return self._declared_by_tool[target, name]

    def listed(self, target: str, name: str) -> Tool | None:
        return self._listed.get((target, name))

    def runs_statements(self, target: str, name: str) -> bool:
        """Whether the tool takes SQL or a shell command, so that its effect varies by call."""
        tool = self.listed(target, name)
        return bool(tool and set(tool.argument_names or ()) & set(statement_arguments(name)))

    def operation(self, target: str, name: str, arguments: Json) -> Operation:
        """What one call does. Its statement outranks all but a declaration or a read-only tool."""
        kind, facts = self.kind_of(target), self.facts(target, name)
        named = _implied_operation(kind, name)
        carriers = statement_arguments(name) if kind in TOOL_KINDS else ()
        if found := statement_operation(carriers, arguments):
            tool = self.listed(target, name)
            is_read_only = tool is not None and tool.effect is Effect.READ
            effect = Effect.READ if is_read_only else found.effect
            found = replace(found, effect=self.declared(target, name).effect or effect)
        else:
            repeat = Repeat.ADDS if named.repeat and _asks_to_add(arguments) else named.repeat
            found = replace(named, effect=facts.effect, repeat=repeat)
        if facts.idempotent is False and found.repeat is Repeat.REPLACES:
            return replace(found, repeat=None)
        return replace(found, repeat=Repeat.REPLACES) if facts.idempotent else found

    def _gather(self, target: str, name: str) -> ToolFacts:
        kind = self.kind_of(target)
        effect = _implied_operation(kind, name).effect
        facts = {"effect": effect, **PROTOCOLS[kind].implied_facts(name)}
        if tool := self._listed.get((target, name)):
            facts |= tool.model_dump(include={"effect", "idempotent"}, exclude_none=True)
        return ToolFacts.model_validate(facts | declared_facts(self._declared, kind, target, name))


def with_called_tools(catalog: Catalog, scenario: ScenarioSpec, events: Iterable[Event]) -> Catalog:
    """Return the servers' tools in a run's catalog, and any unlisted one that answered a call."""
    listing = {target.name for target in scenario.targets if PROTOCOLS[target.kind].has_tool_list}
    answered = (e.start for e in events if e.outcome and e.outcome.upstream is Upstream.OK)
    called = dict.fromkeys((start.target, start.tool) for start in answered if not start.is_method)
    served = tuple(tool for tool in catalog.tools if tool.target in listing)
    catalog = Catalog(targets=catalog.targets, tools=served)
    return catalog.with_unknown(Tool(target=t, name=name) for t, name in called if t in listing)


def _asks_to_add(arguments: Json) -> bool:
    """Whether the arguments make a write additive, as `mode="append"` or `delta=3` do."""
    given = arguments.items() if isinstance(arguments, dict) else ()
    return any(value == "append" or (value and name in _ADDING_ARGUMENTS) for name, value in given)


def declared_facts(
    declared: Mapping[str, ToolFacts], kind: TargetKind, target: str, name: str
) -> dict[str, object]:
    """Merge the facts under every key that means this tool. The most specific key wins."""
    patterns = [key for key in declared if PROTOCOLS[kind].tool_matches(key, target, name)]
    patterns.sort(key=lambda key: (not set(key) & set("*?["), "/" in key, len(key)))
    facts: dict[str, object] = {}
    for pattern in patterns:
        facts |= declared[pattern].model_dump(exclude_none=True)
    return facts


@lru_cache(maxsize=4096)
def _implied_operation(kind: TargetKind, name: str) -> Operation:
    return PROTOCOLS[kind].implied_operation(name)
