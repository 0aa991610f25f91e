"""The rows under "Tools" in Scenario Studio: one for each listed tool, and each other key."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from apps.base.forms import FormState, Row
from apps.base.saved_text import items_in
from apps.scenarios.models import Scenario
from chaosstudio.data.base_models import Invalid
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.kinds import DEFAULT_KIND
from chaosstudio.domain.scenario import ScenarioSpec, ToolFacts
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.tool_index import ToolIndex, declared_facts

SAVED_NAME = "saved_name"
"""A hidden input with the name that a row had when the page was opened."""
_LISTS = ("fallbacks", "confirmed_by", "identity")
_FLAGS = ("optional", "escalates", "idempotent")


def listed_tools(spec: ScenarioSpec, catalog: Catalog) -> dict[str, Tool]:
    """Return each listed tool by the key of its row, which means no other target's tool.

    If several targets have tools, that is `target/name`. A bare name that is already declared
    stays, if no other target can have it.
    """
    several = sum(PROTOCOLS[kind].has_named_tools for kind in spec.kinds.values()) > 1
    namesakes, unlisted = Counter(tool.name for tool in catalog.tools), _unlisted(spec, catalog)

    def key_of(tool: Tool) -> str:
        full = f"{tool.target}/{tool.name}"
        if full in spec.tools or namesakes[tool.name] > 1 or unlisted:
            return full
        return full if several and tool.name not in spec.tools else tool.name

    return {key_of(tool): tool for tool in catalog.tools}


def _unlisted(spec: ScenarioSpec, catalog: Catalog) -> list[str]:
    """Return the targets whose tools have names that are not known."""
    named = (name for name, kind in spec.kinds.items() if PROTOCOLS[kind].has_named_tools)
    return [name for name in named if name not in catalog.targets]


def rows_of(spec: ScenarioSpec, catalog: Catalog) -> list[Row]:
    keys = dict.fromkeys([*listed_tools(spec, catalog), *spec.tools])
    return [_row(key, spec.tools.get(key, ToolFacts())) for key in keys]


def _row(key: str, facts: ToolFacts) -> Row:
    return {
        "name": key,
        SAVED_NAME: key,
        "effect": facts.effect or "",
        "idempotency_key": facts.idempotency_key or "",
        **{name: ", ".join(getattr(facts, name) or ()) for name in _LISTS},
        **{name: "on" if getattr(facts, name) else "" for name in _FLAGS},
    }


def facts_in(form: FormState, saved: Mapping[str, ToolFacts]) -> dict[str, dict[str, Json]]:
    """Return the facts by key. Rows of one name add up, and are refused where they disagree."""
    tools: dict[str, dict[str, Json]] = {}
    dropped_if_blank = set()
    for index, row in enumerate(form.rows("tools")):
        if not (key := row.get("name", "").strip()):
            continue
        before = saved.get(row.get(SAVED_NAME, key))
        typed = _typed_facts(row, before or ToolFacts())
        # The API can say "false" or "none" outright, which a blank input cannot, so those stay.
        unseen = {
            k: value for k, value in vars(before or ToolFacts()).items() if value in (False, ())
        }
        facts = tools[key] = unseen | tools.get(key, {})
        for name, value in typed.items():
            if name in _LISTS and facts.get(name):
                value = list(dict.fromkeys([*facts[name], *value]))
            elif facts.get(name) and facts[name] != value:
                problem = f"'{key}' has a row above, which says '{facts[name]}'. Change it there."
                raise Invalid({f"tools[{index}].{name}": problem})
            facts[name] = value
        if row.get(SAVED_NAME) and before != ToolFacts():
            dropped_if_blank.add(key)
    return {key: facts for key, facts in tools.items() if facts or key not in dropped_if_blank}


def _typed_facts(row: Row, before: ToolFacts) -> dict[str, Json]:
    typed: dict[str, Json] = {
        **{name: row.get(name, "").strip() for name in ("effect", "idempotency_key", *_FLAGS)},
        **{name: items_in(row.get(name, ""), ", ", getattr(before, name)) for name in _LISTS},
    }
    return {name: value for name, value in typed.items() if value}


@dataclass(frozen=True)
class ToolRow:
    prefix: str
    name: str
    saved_name: str
    listed: Tool | None
    effects: list[tuple[str, str]]
    has_more: bool
    shared_by: list[str]
    """The tools that have or may have this name, if there are several."""


def tool_rows(form: FormState, scenario: Scenario | None) -> list[ToolRow]:
    listed = listed_tools(scenario.spec, scenario.catalog) if scenario else {}
    undeclared = scenario and ToolIndex(
        scenario.spec.model_copy(update={"tools": {}}), scenario.catalog
    )
    unlisted, rows = _unlisted(scenario.spec, scenario.catalog) if scenario else [], []
    for index, row in enumerate(form.rows("tools")):
        name, saved_name = row.get("name", ""), row.get(SAVED_NAME, "")
        tool, automatic = listed.get(name) if name == saved_name else None, "Not declared"
        if tool and scenario and undeclared:
            if effect := _effect_from_other_rows(scenario.spec, name, tool):
                automatic = f"Declared below: {effect}"
            elif effect := undeclared.facts(tool.target, tool.name).effect:
                automatic = f"Detected: {effect}"
        effects = [("", automatic), ("read", "Read"), ("write", "Write")]
        has_more = any(row.get(key) for key in (*_FLAGS, *_LISTS[1:], "idempotency_key"))
        namesakes = [] if tool else [key for key, one in listed.items() if one.name == name]
        namesakes += [f"{target}/{name}" for target in unlisted if namesakes]
        shared_by = namesakes if len(namesakes) > 1 else []
        rows.append(
            ToolRow(f"tools[{index}].", name, saved_name, tool, effects, has_more, shared_by)
        )
    return rows


def _effect_from_other_rows(spec: ScenarioSpec, key: str, tool: Tool) -> object:
    others = {other: facts for other, facts in spec.tools.items() if other != key}
    return declared_facts(
        others, spec.kinds.get(tool.target, DEFAULT_KIND), tool.target, tool.name
    ).get("effect")
