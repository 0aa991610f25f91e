"""Between a profile and the form in the Profile Builder."""

import textwrap
from contextlib import suppress

from apps.base.forms import OPENED_VERSION, FormState, Row
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import ABSENT, Json, dump_json, json_or_absent
from chaosstudio.data.yaml_text import ConfigError, YamlText
from chaosstudio.faults.profile import Injection, ProfileSpec

CARDS = "injections"
NEW_CARD = {"tool": "", "fault.type": "http_error", "trigger.mode": "always"}
_HOLD_JSON = ("arguments", "fault.value")


class PastedProfile(ProfileSpec):
    read_only = frozenset({"gate"})


def new_draft(scenario_id: str) -> FormState:
    form = FormState({"scenario": scenario_id})
    form.set_rows(CARDS, [NEW_CARD])
    return form


def form_of(spec: ProfileSpec, scenario_id: object) -> FormState:
    form = FormState(
        {
            "scenario": str(scenario_id),
            "name": spec.name,
            "description": spec.description,
            "hide_output_schemas": "on" if spec.hide_output_schemas else "",
        }
    )
    form.set_rows(CARDS, [_row(injection) for injection in spec.injections])
    return form


def from_pasted_yaml(form: FormState) -> FormState:
    """The pasted profile, which may still be an item of an experiment file's list."""
    try:
        text = YamlText(textwrap.dedent(form.values.get("yaml", "")))
        if isinstance(text.data, list) and len(text.data) == 1:
            [text.data] = text.data
        pasted = form_of(text.as_a(PastedProfile), form.get("scenario"))
        return FormState(pasted.values | form.filled(OPENED_VERSION))
    except ConfigError as mistakes:
        form.errors["yaml"] = str(mistakes)
        return form


def _row(injection: Injection) -> Row:
    fields = injection.model_dump(mode="json")
    for part in ("fault", "trigger"):
        fields |= {f"{part}.{name}": value for name, value in fields.pop(part).items()}
    row = {name: _typed(name, value) for name, value in fields.items()}
    for name, declared in type(injection.fault).model_fields.items():
        if declared.default is True:
            row[f"fault.{name}"] = "on" if getattr(injection.fault, name) else "off"
    return row


def _typed(name: str, value: Json) -> str:
    """What a person would type to get this value."""
    if name in _HOLD_JSON and value is not None:
        is_bare_word = isinstance(value, str) and value and json_or_absent(value) is ABSENT
        is_plain = is_bare_word and value == value.strip() and value.isprintable()
        return value if is_plain else dump_json(value)
    return "on" if value is True else "" if value is None or value is False else str(value)


def injection_data(row: Row) -> dict[str, Json]:
    data: dict[str, Json] = {"fault": {}, "trigger": {}}
    for name, typed in row.items():
        if not (text := typed.strip()):
            continue
        parsed = json_or_absent(text) if name in _HOLD_JSON else ABSENT
        part, _, field = name.rpartition(".")
        if field not in ("fault", "trigger"):
            holder = data[part] if part in ("fault", "trigger") else data
            holder[field] = text if parsed is ABSENT else parsed
    return data


def spec_of(form: FormState) -> ProfileSpec:
    cards = form.rows(CARDS)
    if not cards:
        raise Invalid({CARDS: "Add at least one injection."})
    fields = form.filled("name", "hide_output_schemas")
    fields["description"] = form.values.get("description", "")
    return parse(ProfileSpec, {**fields, CARDS: [injection_data(card) for card in cards]})


def rearrange(form: FormState) -> int:
    """Do what a card's button asks. Gives the position of the card to put the focus on."""
    verb, _, number = form.get("action").partition(":")
    cards = form.rows(CARDS)
    position = len(cards)
    if verb == "add":
        cards.append(NEW_CARD)
    with suppress(ValueError, IndexError):
        position = int(number)
        if verb == "duplicate":
            cards.insert(position, cards[position])
            position += 1
        elif verb == "remove":
            del cards[position]
        elif verb in ("up", "down"):
            card = cards.pop(position)
            position = max(position + (1 if verb == "down" else -1), 0)
            cards.insert(position, card)
    form.set_rows(CARDS, cards)
    return min(position, len(cards) - 1)
