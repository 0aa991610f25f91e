"""Turning a failed validation into messages that name the field and the fix."""

from collections.abc import Mapping

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from chaosstudio.data.base_models import M
from chaosstudio.data.jsondata import ABSENT, Json, dump_json, is_container, value_at
from chaosstudio.data.wording import did_you_mean, shortened, storable

MAX_PROBLEMS = 20


class Invalid(Exception):
    """Bad input. `fields` maps a path such as `injections[0].tool` to what is wrong there."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        self.fields = {storable(field): storable(text) for field, text in fields.items()}
        super().__init__(
            " ".join(f"{field}: {text}" if field else text for field, text in self.fields.items())
        )


def parse(model: type[M], data: Json) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = [item for item in error.errors() if not _is_redundant(item)][:MAX_PROBLEMS]
        raise Invalid({_field(item, data): _message(item) for item in problems}) from None


def _is_redundant(error: ErrorDetails) -> bool:
    """Whether the error calls a list too short only because its items are invalid."""
    return error["type"] == "too_short" and len(error["input"]) >= error["ctx"]["min_length"]


def _field(error: ErrorDetails, data: Json) -> str:
    path = ""
    for position, key in enumerate(error["loc"], start=1):
        inner = value_at(data, (key,))
        # Pydantic's own steps, such as a union's tag, are not in the input.
        if inner is ABSENT and (position < len(error["loc"]) or key == "[key]"):
            continue
        path += f"[{key}]" if isinstance(key, int) else f".{key}"
        data = inner
    if error["type"].startswith("union_tag"):
        path += "." + error["ctx"]["discriminator"].strip("'")
    return path.removeprefix(".")


def _message(error: ErrorDetails) -> str:
    context, given = error.get("ctx", {}), error["input"]
    match error["type"]:
        case "missing" | "union_tag_not_found":
            return "This field is required."
        case "invalid":
            return error["msg"]
        case "value_error":
            return str(context["error"])
        case "union_tag_invalid":
            return _not_a_choice(context["tag"], context["expected_tags"])
        case "literal_error" | "enum" if isinstance(given, str):
            return _not_a_choice(given, context["expected"])
        case "model_type" | "model_attributes_type" | "dict_type":
            return "Give a JSON object here."
        case "tuple_type" | "list_type":
            return "Give a list here."
        case "too_short" | "string_too_short" if context["min_length"] == 1:
            return "This must not be empty."
    message = error["msg"].replace("Input should", "This should")
    if is_container(given) or not isinstance(given, str | int | float | None):
        return f"{message}."
    return f"{message}, but it is {shortened(dump_json(given), 60)}."


def _not_a_choice(given: str, quoted_choices: str) -> str:
    choices = quoted_choices.split("'")[1::2]
    return f"'{shortened(given, 60)}' is not a choice here. {did_you_mean(given, choices)}"
