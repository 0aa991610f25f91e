"""The tools that a scenario's targets offer."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import translate
from functools import lru_cache

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json, value_at
from chaosstudio.data.wording import did_you_mean
from chaosstudio.domain.scenario import Effect, ScenarioSpec, Target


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
    return name_matches(pattern, name) or (
        "/" in pattern and name_matches(pattern, f"{target}/{name}")
    )


def mocked_tools(target: Target) -> list[Tool]:
    """The tools of a mock target, each described by any of its replies."""
    fields: dict[str, dict[str, Json]] = {}
    for reply in target.replies:
        if reply.tool:
            given = reply.model_dump(include=set(Tool.model_fields), exclude_none=True)
            fields[reply.tool] = given | fields.get(reply.tool, {})
    return [Tool(target=target.name, name=name, **given) for name, given in fields.items()]


def unknown_tool_warnings(scenario: ScenarioSpec, catalog: Catalog) -> list[str]:
    """A line for each tool or argument that the scenario names and no target offers."""
    if any(target.name not in catalog.targets for target in scenario.targets):
        return []
    names = [tool.name for tool in catalog.tools]
    warnings = [
        f"{field}: no tool matches '{pattern}'. {did_you_mean(pattern, names)}"
        for field, pattern in named_tools(scenario)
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


def named_tools(scenario: ScenarioSpec) -> Iterator[tuple[str, str]]:
    """Yield each name, glob or `target/name` in the scenario, after the field that holds it."""
    for key, facts in scenario.tools.items():
        yield "tools", key
        yield from ((f"tools.{key}.fallbacks", name) for name in facts.fallbacks or ())
        yield from ((f"tools.{key}.confirmed_by", name) for name in facts.confirmed_by or ())
    yield from (("expect.tools_called", name) for name in scenario.expect.tools_called)
    of_cases = dict.fromkeys(name for case in scenario.cases for name in case.expect.tools_called)
    yield from (("cases.expect.tools_called", name) for name in of_cases)
