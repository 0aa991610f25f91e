"""Between a scenario and the form in Scenario Studio."""

from dataclasses import dataclass

from apps.base.forms import FormState, Row, headers_in
from apps.base.saved_text import items_in, with_saved_text
from apps.scenarios.models import Revision, Scenario
from apps.scenarios.services import has_same_origin
from apps.scenarios.tool_rows import SAVED_NAME, facts_in, rows_of
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Json, canonical
from chaosstudio.data.wording import listed
from chaosstudio.data.yaml_text import ConfigError, YamlText, to_yaml
from chaosstudio.domain.cases import Expectations
from chaosstudio.domain.kinds import DEFAULT_KIND, FUNCTION_KIND, MODEL_KINDS
from chaosstudio.domain.mocks import UNTIL_FAULT
from chaosstudio.domain.scenario import Price, ScenarioSpec, Target
from chaosstudio.domain.tools import Catalog
from chaosstudio.net.secrets import digest

_KEEP_LINES = ("task", "expect.answer_contains", "targets.replies", f"tools.{SAVED_NAME}")
"""The text areas, and a hidden input, whose line breaks a browser sends in the same way."""


def new_draft() -> FormState:
    return FormState({"targets[0].name": "tools", "max_attempts": "10"})


def form_of(scenario: Scenario) -> FormState:
    return _form_of(scenario.spec, scenario.catalog)


def opened_form(scenario: Scenario) -> FormState:
    """Return the form that the page opens with, and the version that a save is checked against."""
    return FormState(form_of(scenario).values | version_of(scenario).versioned().values)


def version_of(scenario: Scenario) -> FormState:
    return version_of_spec(scenario.spec)


def version_of_spec(spec: ScenarioSpec) -> FormState:
    """Return what a save could overwrite. Discovery moves the tools' rows, so they are a digest."""
    form = _form_of(spec, Catalog())
    form.set_rows("tools", [])
    form.values = {name: text for name, text in form.values.items() if SAVED_NAME not in name}
    form.values["tools"] = digest(canonical(spec.model_dump(mode="json")["tools"]))
    return form


def _form_of(spec: ScenarioSpec, catalog: Catalog) -> FormState:
    form = FormState(
        {
            "name": spec.name,
            "task": spec.task,
            "expect.answer_contains": "\n".join(spec.expect.answer_contains),
            "expect.tools_called": ", ".join(spec.expect.tools_called),
            "expect.base_run_tools": "on" if spec.expect.base_run_tools else "",
            "time_budget_s": str(spec.time_budget_s or "").removesuffix(".0"),
            "max_attempts": str(spec.max_attempts),
            "high_stakes": "on" if spec.high_stakes else "",
        }
    )
    form.set_rows("targets", [_target_row(target) for target in spec.targets])
    form.set_rows("tools", rows_of(spec, catalog))
    form.set_rows("prices", [_price_row(model, price) for model, price in spec.prices.items()])
    return form


def yaml_of(revision: Revision) -> str:
    spec = revision.spec.model_dump(mode="json", exclude_defaults=True)
    gate = revision.gate.model_dump(mode="json", exclude_none=True)
    settings = revision.settings.model_dump(mode="json", exclude_defaults=True)
    return to_yaml({"scenario": spec, "gate": gate, **settings})


def _target_row(target: Target) -> Row:
    replies = [reply.model_dump(mode="json", exclude_defaults=True) for reply in target.replies]
    return {
        "name": target.name,
        SAVED_NAME: target.name,
        "kind": target.kind,
        "url": target.url or "",
        "model": target.model or "",
        "replay": "on" if target.replay else "",
        "replies": to_yaml(replies) if replies else "",
    }


def _price_row(model: str, price: Price) -> Row:
    return {"model": model, **{name: str(n).removesuffix(".0") for name, n in vars(price).items()}}


def spec_of(form: FormState, before: Scenario | None) -> ScenarioSpec:
    """Read the form. Whatever it does not show is taken from the scenario as it was."""
    if before:
        form = with_saved_text(form, form_of(before), _KEEP_LINES)
    expect, rows = before.spec.expect if before else Expectations(), form.rows("targets")
    saved = _saved_targets(form, before)
    targets = [_target(index, row, saved[index]) for index, row in enumerate(rows)]
    _name_the_models(targets, renames_in(form, before))
    texts, called = (form.get(f"expect.{name}") for name in ("answer_contains", "tools_called"))
    data = {
        **form.filled("name", "time_budget_s", "max_attempts", "high_stakes"),
        "task": form.values.get("task", ""),
        "cases": before.spec.cases if before else (),
        "targets": targets,
        "tools": facts_in(form, before.spec.tools if before else {}),
        "prices": _prices(form),
        "expect": {
            "answer_contains": items_in(texts, "\n", expect.answer_contains),
            "tools_called": items_in(called, ", ", expect.tools_called),
            "base_run_tools": bool(form.get("expect.base_run_tools")),
        },
    }
    spec = parse(ScenarioSpec, data)
    _require_headers_to_stay(spec, saved)
    return spec


def _saved_targets(form: FormState, scenario: Scenario | None) -> list[Target | None]:
    """Return the saved target that each row stands for. A row that was added has none."""
    left = {target.name: target for target in scenario.spec.targets} if scenario else {}
    rows = form.rows("targets")
    opened = [left.pop(row.get(SAVED_NAME, ""), None) for row in rows]
    return [
        target or left.pop(row.get("name", "").strip(), None)
        for target, row in zip(opened, rows, strict=True)
    ]


def renames_in(form: FormState, scenario: Scenario | None) -> dict[str, str]:
    names = (row.get("name", "").strip() for row in form.rows("targets"))
    pairs = zip(_saved_targets(form, scenario), names, strict=True)
    return {saved.name: name for saved, name in pairs if saved and name not in ("", saved.name)}


def _name_the_models(targets: list[dict[str, Json]], renames: dict[str, str]) -> None:
    """Give function tools their model's new name, or the only model if they name none."""
    models = [target.get("name") for target in targets if target.get("kind") in MODEL_KINDS]
    for target in targets:
        if target.get("model") in renames:
            target["model"] = renames[target["model"]]
        elif target.get("kind") == FUNCTION_KIND and len(models) == 1:
            target.setdefault("model", models[0])


def _require_headers_to_stay(spec: ScenarioSpec, saved: list[Target | None]) -> None:
    """Refuse a save that would clear secret headers which nobody asked to forget."""
    problems = {
        f"targets[{index}].headers": (
            "Stored headers never follow a URL to another scheme, host or port. "
            f'Enter {listed(list(before.headers))} again, or tick "Forget the stored headers".'
        )
        for index, (target, before) in enumerate(zip(spec.targets, saved, strict=True))
        if before and before.headers and target.headers is None and target.kind != FUNCTION_KIND
        if not has_same_origin(before, target)
    }
    if problems:
        raise Invalid(problems)


def _prices(form: FormState) -> dict[str, Json]:
    prices: dict[str, Json] = {}
    for index, row in enumerate(map(FormState, form.rows("prices"))):
        if not (model := row.get("model")):
            continue
        if model in prices:
            raise Invalid({f"prices[{index}].model": "This model already has a price."})
        prices[model] = vars(parse(Price, row.filled("input", "output"), f"prices[{index}]."))
    return prices


def _target(index: int, row: Row, saved: Target | None) -> dict[str, Json]:
    if row.get("kind") == FUNCTION_KIND:
        return FormState(row).filled("name", "kind", "model")
    headers = headers_in(row.get("headers", ""), f"targets[{index}].headers")
    given: dict[str, Json] = FormState(row).filled("name", "kind", "url", "replay")
    if given.get("replay") and given.get("kind") in MODEL_KINDS:
        given["replay"] = UNTIL_FAULT
    try:
        given["replies"] = YamlText(row.get("replies", "")).data or ()
    except ConfigError as mistakes:
        raise Invalid({f"targets[{index}].replies": str(mistakes)}) from None
    is_mock = "url" not in given and given["replies"] and "replay" not in given
    if saved and not is_mock and given.get("url") in (None, saved.url):
        given["runner_only"] = saved.runner_only
    return {**given, "headers": headers if headers or row.get("clear") else None}


@dataclass(frozen=True)
class TargetRow:
    prefix: str
    saved_name: str
    kind: str
    stored_headers: list[str]
    shows_headers: bool
    runner_only: str
    has_a_stand_in: bool

    @property
    def has_an_address(self) -> bool:
        return self.kind != FUNCTION_KIND


def target_rows(form: FormState, scenario: Scenario | None) -> list[TargetRow]:
    pairs = zip(form.rows("targets"), _saved_targets(form, scenario), strict=True)
    return [
        TargetRow(
            f"targets[{index}].",
            row.get(SAVED_NAME, ""),
            row.get("kind", DEFAULT_KIND),
            list(saved.headers or {}) if saved else [],
            bool(row.get("headers") or row.get("clear"))
            or f"targets[{index}].headers" in form.errors,
            saved.runner_only if saved else "",
            bool(row.get("replay") or row.get("replies")),
        )
        for index, (row, saved) in enumerate(pairs)
    ]
