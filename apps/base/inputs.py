"""A form's inputs, derived from the fields of a Pydantic model."""

from collections.abc import Mapping
from functools import cache

from pydantic import BaseModel

from apps.base.controls import Control
from chaosstudio.data.jsondata import Json


@cache
def inputs_of(model: type[BaseModel]) -> dict[str, Json]:
    """The JSON schema of each field that is not a constant. Inherited fields come last."""
    schema, inputs = model.model_json_schema(), {}
    for name, entry in schema["properties"].items():
        entry = {**entry.get("anyOf", [{}])[0], **entry}
        if "$ref" in entry:
            entry = {**schema["$defs"][entry["$ref"].rpartition("/")[2]], **entry}
        if "const" not in entry:
            inputs[name] = entry
    return dict(sorted(inputs.items(), key=lambda item: item[0] not in model.__annotations__))


def control_for(name: str, schema: Json, variant: str, labels: Mapping[str, str]) -> Control:
    """Build a field's input, with its default filled in. `labels` renames choices."""
    default, example = schema.get("default"), str(schema.get("examples", [""])[0])
    control = Control(name, schema["title"], variant=variant, placeholder=example)
    control.value = "" if default is None or default is False else str(default)
    if "enum" in schema:
        control.kind = "select"
        control.options = [
            (v, labels.get(v, v.replace("_", " ").capitalize())) for v in schema["enum"]
        ]
    elif schema.get("type") == "boolean":
        control.kind = "checkbox"
    elif schema.get("type") in ("integer", "number"):
        control.kind = "number"
    else:
        control.code = True
    return control
