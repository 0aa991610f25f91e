"""Between a scenario's cases and the forms that edit and upload them."""

import re
from collections.abc import Iterable, Sequence

from apps.base.forms import FormState, lines
from apps.base.saved_text import items_in, with_saved_text
from apps.scenarios.models import without_headers
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Json, dump_json
from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.case_files import read_cases
from chaosstudio.domain.cases import Case
from chaosstudio.domain.scenario import ScenarioSpec

SAVED_ID = "saved_id"
_BETWEEN_TURNS = "\n---\n"
_TEXT_AREAS = ("task", "turns", "vars", "expect.answer_contains")


def find_case(spec: ScenarioSpec, case_id: str) -> Case | None:
    return next((case for case in spec.cases if case.id == case_id), None)


def form_of(case: Case | None) -> FormState:
    if case is None:
        return FormState()
    return FormState(
        {
            SAVED_ID: case.id,
            "id": case.id,
            "task": case.task,
            "turns": _BETWEEN_TURNS.join(case.turns),
            "vars": "\n".join(f"{name}={value}" for name, value in case.vars.items()),
            "expect.answer_contains": "\n".join(case.expect.answer_contains),
            "expect.tools_called": ", ".join(case.expect.tools_called),
            "expect.base_run_tools": "on" if case.expect.base_run_tools else "",
        }
    )


def with_edited_case(spec: ScenarioSpec, form: FormState) -> ScenarioSpec:
    """Return the scenario with the form's case in place of the one that it opened, or added."""
    saved = find_case(spec, form.get(SAVED_ID))
    case = _case_of(form, saved)
    if find_case(spec, case.id) not in (None, saved):
        raise Invalid({"id": "Another case has this id."})
    if not (case.all_asked or case.vars or spec.task):
        raise Invalid({"task": "Give a task or turns."})
    cases = [case if one is saved else one for one in spec.cases]
    return with_cases(spec, cases if saved else [*cases, case])


def _case_of(form: FormState, saved: Case | None) -> Case:
    """Read the form. A list that was left alone stays as it is, even if its text is ambiguous."""
    opened = form_of(saved)
    form = with_saved_text(form, opened, _TEXT_AREAS)
    expect = saved.expect if saved else None
    texts, called = (form.get(f"expect.{name}") for name in ("answer_contains", "tools_called"))
    data: dict[str, Json] = {
        "id": form.get("id"),
        "task": form.values.get("task", "") if form.get("task") else "",
        "expect": {
            "answer_contains": items_in(texts, "\n", expect.answer_contains if expect else None),
            "tools_called": items_in(called, ", ", expect.tools_called if expect else None),
            "base_run_tools": bool(form.get("expect.base_run_tools")),
        },
    }
    for name, read in (("turns", _turns_in), ("vars", _variables_in)):
        is_unchanged = saved and form.get(name) == opened.get(name)
        data[name] = getattr(saved, name) if is_unchanged else read(form.get(name))
    return parse(Case, data)


def _turns_in(text: str) -> list[str]:
    return [turn.strip() for turn in re.split(r"(?m)^---[ \t]*$", text) if turn.strip()]


def _variables_in(text: str) -> dict[str, str]:
    pairs = [line.partition("=") for line in lines(text)]
    if not all(sign for _, sign, _ in pairs):
        raise Invalid({"vars": "Write each variable as `NAME=value`."})
    return {name.strip(): value.strip() for name, _, value in pairs}


def with_uploaded_cases(
    spec: ScenarioSpec, content: bytes, filename: str, *, replaces_all: bool
) -> ScenarioSpec:
    """Return the scenario with a file's cases, each in place of any that has its id."""
    try:
        uploaded = read_cases(content, filename, needs_task=not spec.task)
    except ConfigError as error:
        raise Invalid({"file": str(error)}) from None
    cases = {case.id: case for case in (*(() if replaces_all else spec.cases), *uploaded)}
    return with_cases(spec, list(cases.values()))


def with_cases(spec: ScenarioSpec, cases: Sequence[Case]) -> ScenarioSpec:
    """Return the scenario with these cases, and with no headers, so that its stored ones stay."""
    return parse(ScenarioSpec, vars(without_headers(spec)) | {"cases": list(cases)})


def json_lines_of(cases: Iterable[Case]) -> str:
    return "".join(f"{dump_json(case.model_dump(exclude_defaults=True))}\n" for case in cases)
