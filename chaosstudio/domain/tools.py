"""The tools that a scenario's targets offer, and what is known about each."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import translate
from functools import lru_cache

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json, value_at
from chaosstudio.data.wording import did_you_mean, word_set
from chaosstudio.domain.handoffs import AGENT_CARD, HANDOFF, HANDOFF_ALIASES, HANDOFFS
from chaosstudio.domain.operations.base import Operation, Repeat, http_operation
from chaosstudio.domain.operations.names import nouns_in, operation_named, words_in
from chaosstudio.domain.operations.shell import git_operation
from chaosstudio.domain.operations.statements import statement_arguments, statement_operation
from chaosstudio.domain.scenario import (
    MODEL_KINDS,
    TOOL_KINDS,
    Effect,
    ScenarioSpec,
    Target,
    TargetKind,
    ToolFacts,
)

_REQUEST = re.compile(r"([A-Z]+) (/.*)", re.DOTALL)
"""The name of an HTTP tool: a method and a path."""
PATH_ID = re.compile(r"(?<=/)(?!v\d+(?:/|$))[^/]*\d[^/]*")
_ESCALATION_WORDS = word_set("escalate escalation human oncall")
_ADDING_ARGUMENTS = word_set("append delta increment")


class Tool(Record):
    """A tool as its server lists it."""

    target: str
    name: str
    description: str = ""
    input_schema: Json = None
    output_schema: Json = None
    effect: Effect | None = None
    """The effect that the server's annotations state, if any."""
    idempotent: bool | None = None

    @property
    def argument_names(self) -> list[str] | None:
        """The names of its arguments, or None if its schema does not list them."""
        properties = value_at(self.input_schema, ("properties",))
        return list(properties) if isinstance(properties, dict) and properties else None

    @property
    def in_brief(self) -> "Tool":
        """A copy with only the annotations and the names of the arguments."""
        names: Json = {"properties": {name: {} for name in self.argument_names or ()}}
        return self.model_copy(
            update={"description": "", "input_schema": names, "output_schema": None}
        )


class Catalog(Record):
    """The tools of every target whose list has been read."""

    targets: tuple[str, ...] = ()
    tools: tuple[Tool, ...] = ()

    def only(self, targets: Iterable[str]) -> "Catalog":
        kept = tuple(name for name in targets if name in self.targets)
        return Catalog(targets=kept, tools=tuple(t for t in self.tools if t.target in kept))

    def with_unknown(self, tools: Iterable[Tool]) -> "Catalog":
        """This catalog, plus those of `tools` that it lacks."""
        merged = {(tool.target, tool.name): tool for tool in self.tools}
        for tool in tools:
            merged.setdefault((tool.target, tool.name), tool)
        return Catalog(targets=self.targets, tools=tuple(merged.values()))


def name_matches(pattern: str, name: str) -> bool:
    return pattern == name or _compiled(pattern)(name) is not None


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> Callable[[str], object]:
    return re.compile(translate(pattern)).match


def tool_matches(pattern: str, target: str, name: str) -> bool:
    """Whether a name, a glob or `target/name` means this tool."""
    if name_matches(pattern, name):
        return True
    if name == HANDOFF and any(tool_matches(pattern, target, alias) for alias in HANDOFF_ALIASES):
        return True
    if request := _REQUEST.fullmatch(name):
        return name_matches(pattern, request[2]) or name_matches(pattern, target + request[2])
    return "/" in pattern and name_matches(pattern, f"{target}/{name}")


def tool_name(kind: TargetKind, method: str, tool: str) -> str:
    """The name by which the judge knows a tool. All kinds of hand-off share one."""
    if kind == "a2a" and name_matches(HANDOFFS, tool):
        return HANDOFF
    return f"{method} {tool}" if kind == "http" else tool


def without_ids(tool: str) -> str:
    """Replace the ids in an HTTP tool's path: `GET /orders/17` becomes `GET /orders/{id}`."""
    return PATH_ID.sub("{id}", tool) if _REQUEST.fullmatch(tool) else tool


@lru_cache(maxsize=4096)
def _implied_operation(kind: TargetKind, name: str) -> Operation:
    """The operation implied by the kind of target, the HTTP method or the tool's name."""
    if kind in MODEL_KINDS or (kind, name) == ("a2a", AGENT_CARD):
        return Operation(Effect.READ)
    if kind == "a2a" and name == HANDOFF:  # The work that a peer is given may be of either kind.
        return Operation()
    if kind == "http" and (request := _REQUEST.fullmatch(name)):
        return http_operation(request[1], nouns_in(words_in(PATH_ID.sub("", request[2]))))
    program, *rest = words_in(name) or [""]
    if program == "git" and rest and (found := git_operation(rest[0])).effect:
        return found
    return operation_named(name)


def _implied_facts(kind: TargetKind, name: str) -> dict[str, object]:
    effect = _implied_operation(kind, name).effect
    words = {*words_in(name.replace("on_call", "oncall"))}
    calls_a_person = kind == "mcp" and effect is not Effect.READ and words & _ESCALATION_WORDS
    is_repeatable = kind == "http" and name.startswith(("PUT ", "DELETE "))
    return {
        "effect": effect,
        "idempotent": is_repeatable or None,
        "escalates": bool(calls_a_person) or None,
    }


def declared_facts(declared: Mapping[str, ToolFacts], target: str, name: str) -> dict[str, object]:
    patterns = [pattern for pattern in declared if tool_matches(pattern, target, name)]
    # Later entries win, so the most specific key goes last.
    patterns.sort(key=lambda key: (not set(key) & set("*?["), "/" in key, len(key)))
    facts: dict[str, object] = {}
    for pattern in patterns:
        facts |= declared[pattern].model_dump(exclude_none=True)
    return facts


def mocked_tools(target: Target) -> list[Tool]:
    """The tools of a mock target, each described by any of its replies."""
    fields: dict[str, dict[str, Json]] = {}
    for reply in target.replies:
        if reply.tool:
            given = reply.model_dump(include=set(Tool.model_fields), exclude_none=True)
            fields[reply.tool] = given | fields.get(reply.tool, {})
    return [Tool(target=target.name, name=name, **given) for name, given in fields.items()]


class ToolIndex:
    """Looks up facts on tools: from the scenario, else the server's annotations, else the name."""

    def __init__(self, scenario: ScenarioSpec, catalog: Catalog) -> None:
        self._declared = scenario.tools
        self._listed = {(tool.target, tool.name): tool for tool in catalog.tools}
        self._kinds = scenario.kinds
        self._facts_by_tool: dict[tuple[str, str], ToolFacts] = {}
        self._declared_by_tool: dict[tuple[str, str], ToolFacts] = {}

    def kind_of(self, target: str) -> TargetKind:
        return self._kinds.get(target, "mcp")

    def facts(self, target: str, name: str) -> ToolFacts:
        if (target, name) not in self._facts_by_tool:
            self._facts_by_tool[target, name] = self._gather(target, name)
        return self._facts_by_tool[target, name]

    def declared(self, target: str, name: str) -> ToolFacts:
        """The facts that the scenario itself declares for a tool."""
        if (target, name) not in self._declared_by_tool:
            declared = declared_facts(self._declared, target, name)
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
        facts = _implied_facts(self.kind_of(target), name)
        if tool := self._listed.get((target, name)):
            facts |= tool.model_dump(include={"effect", "idempotent"}, exclude_none=True)
        return ToolFacts.model_validate(facts | declared_facts(self._declared, target, name))


def _asks_to_add(arguments: Json) -> bool:
    """Whether the arguments make a write additive, as `mode="append"` or `delta=3` do."""
    given = arguments.items() if isinstance(arguments, dict) else ()
    return any(value == "append" or (value and name in _ADDING_ARGUMENTS) for name, value in given)


def unknown_tool_warnings(scenario: ScenarioSpec, catalog: Catalog) -> list[str]:
    """A line for each tool or argument that the scenario names and no target offers."""
    if any(target.name not in catalog.targets for target in scenario.targets):
        return []
    names = [tool.name for tool in catalog.tools]
    warnings = [
        f"{field}: no tool matches '{pattern}'. {did_you_mean(pattern, names)}"
        for field, pattern in _named_tools(scenario)
        if not any(tool_matches(pattern, tool.target, tool.name) for tool in catalog.tools)
    ]
    for key, facts in scenario.tools.items():
        tools = [tool for tool in catalog.tools if tool_matches(key, tool.target, tool.name)]
        named = {"identity": facts.identity, "idempotency_key": [facts.idempotency_key]}
        warnings += [
            f"tools.{key}.{field}: {problem}"
            for field, arguments in named.items()
            if (problem := unknown_argument(filter(None, arguments or ()), tools))
        ]
    return warnings


def unknown_argument(arguments: Iterable[str], tools: Sequence[Tool]) -> str | None:
    """An error message if none of the tools has one of these arguments."""
    if not tools or not all(tool.argument_names for tool in tools):
        return None
    known = [name for tool in tools for name in tool.argument_names or ()]
    for name in arguments:
        if name not in known:
            return f"The tool has no argument '{name}'. {did_you_mean(name, known)}"
    return None


def _named_tools(scenario: ScenarioSpec) -> Iterator[tuple[str, str]]:
    for key, facts in scenario.tools.items():
        yield "tools", key
        yield from ((f"tools.{key}.fallbacks", name) for name in facts.fallbacks or ())
        yield from ((f"tools.{key}.confirmed_by", name) for name in facts.confirmed_by or ())
    yield from (("expect.tools_called", name) for name in scenario.expect.tools_called)
