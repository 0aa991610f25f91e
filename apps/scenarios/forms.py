"""Between a scenario and the form in Scenario Studio."""

from dataclasses import dataclass

from apps.base.drafts import Draft, Row, lines, names
from apps.scenarios.models import Scenario
from chaosstudio.core.jsondata import Json
from chaosstudio.core.problems import Invalid, parse
from chaosstudio.core.scenario import ScenarioSpec, ToolFacts
from chaosstudio.core.tools import Tool, Toolbook

_LISTS = ("fallbacks", "confirmed_by", "identity")
_FLAGS = ("optional", "escalates", "idempotent")


def new_draft() -> Draft:
    return Draft({"targets[0].name": "tools", "max_attempts": "10"})


def draft_of(scenario: Scenario) -> Draft:
    spec = scenario.spec
    draft = Draft(
        {
            "name": spec.name,
            "task": spec.task,
            "expect.answer_contains": "\n".join(spec.expect.answer_contains),
            "expect.tools_called": ", ".join(spec.expect.tools_called),
            "expect.base_run_tools": "on" if spec.expect.base_run_tools else "",
            "time_budget_s": str(spec.time_budget_s or "").removesuffix(".0"),
            "max_attempts": str(spec.max_attempts),
        }
    )
    rows = [
        {"name": t.name, "url": t.url or "", "runner_only": t.runner_only} for t in spec.targets
    ]
    draft.set_rows("targets", rows)
    keys = dict.fromkeys([*(tool.name for tool in scenario.catalog.tools), *spec.tools])
    draft.set_rows("tools", [_tool_row(key, spec.tools.get(key, ToolFacts())) for key in keys])
    return draft


def _tool_row(key: str, facts: ToolFacts) -> Row:
    return {
        "name": key,
        "effect": facts.effect or "",
        "idempotency_key": facts.idempotency_key or "",
        **{name: ", ".join(getattr(facts, name) or ()) for name in _LISTS},
        **{name: "on" if getattr(facts, name) else "" for name in _FLAGS},
    }


def spec_of(draft: Draft, before: Scenario | None) -> ScenarioSpec:
    declared = before.spec.tools if before else {}
    tools = {
        key: _facts(row, declared.get(key, ToolFacts()))
        for row in draft.rows("tools")
        if (key := row.get("name", "").strip())
    }
    data = {
        **draft.filled("name", "task", "time_budget_s", "max_attempts"),
        "targets": [_target(index, row) for index, row in enumerate(draft.rows("targets"))],
        "tools": {key: facts for key, facts in tools.items() if facts},
        "expect": {
            "answer_contains": lines(draft.get("expect.answer_contains")),
            "tools_called": names(draft.get("expect.tools_called")),
            "base_run_tools": bool(draft.get("expect.base_run_tools")),
        },
    }
    return parse(ScenarioSpec, data)


def _facts(row: Row, before: ToolFacts) -> dict[str, Json]:
    # The API can say "false" or "none" outright, which a blank input cannot, so those stay.
    kept = {name: value for name, value in vars(before).items() if value in (False, ())}
    typed: dict[str, Json] = {
        **{name: row.get(name, "").strip() for name in ("effect", "idempotency_key", *_FLAGS)},
        **{name: names(row.get(name, "")) for name in _LISTS},
    }
    return kept | {name: value for name, value in typed.items() if value}


def _target(index: int, row: Row) -> dict[str, Json]:
    pairs = [line.partition(":") for line in lines(row.get("headers", ""))]
    if not all(colon for _, colon, _ in pairs):
        raise Invalid({f"targets[{index}].headers": "Write each header as `Name: value`."})
    headers = {name.strip(): value for name, _, value in pairs}
    given = {name: row[name].strip() for name in ("name", "url") if row.get(name, "").strip()}
    given |= {} if "url" in given else {"runner_only": row.get("runner_only", "")}
    return {**given, "headers": headers if headers or row.get("clear") else None}


@dataclass(frozen=True)
class TargetRow:
    prefix: str
    stored_headers: list[str]
    has_typed_headers: bool
    runner_only: str


@dataclass(frozen=True)
class ToolRow:
    prefix: str
    name: str
    listed: Tool | None
    effects: list[tuple[str, str]]
    has_more: bool


def target_rows(draft: Draft, scenario: Scenario | None) -> list[TargetRow]:
    stored = {t.name: list(t.headers or {}) for t in scenario.spec.targets} if scenario else {}
    return [
        TargetRow(
            f"targets[{index}].",
            stored.get(row.get("name", ""), []),
            bool(row.get("headers")),
            row.get("runner_only", ""),
        )
        for index, row in enumerate(draft.rows("targets"))
    ]


def tool_rows(draft: Draft, scenario: Scenario | None) -> list[ToolRow]:
    listed = {tool.name: tool for tool in scenario.catalog.tools} if scenario else {}
    undeclared = scenario and Toolbook(
        scenario.spec.model_copy(update={"tools": {}}), scenario.catalog
    )
    rows = []
    for index, row in enumerate(draft.rows("tools")):
        name = row.get("name", "")
        tool = listed.get(name)
        detected = undeclared.facts(tool.target, name).effect if tool and undeclared else None
        automatic = f"Detected: {detected}" if detected else "Unknown"
        effects = [("", automatic), ("read", "Read"), ("write", "Write")]
        has_more = any(row.get(key) for key in (*_FLAGS, *_LISTS[1:], "idempotency_key"))
        rows.append(ToolRow(f"tools[{index}].", name, tool, effects, has_more))
    return rows
