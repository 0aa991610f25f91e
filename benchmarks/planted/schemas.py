"""The little of JSON Schema that the tools use. `jsonschema` takes too long to load."""

import re
from typing import Any

Data = dict[str, Any]
_TYPES = {"string": (str,), "number": (int, float)}


def text(pattern: str) -> Data:
    return {"type": "string", "pattern": f"^{pattern}$"}


def one_of(*values: str) -> Data:
    return {"type": "string", "enum": list(values)}


def record(fields: Data, **optional: Data) -> Data:
    return {"type": "object", "properties": fields | optional, "required": list(fields)}


def misfits(data: Data, schema: Data) -> list[str]:
    """The fields that are missing or invalid. Added ones do no harm."""
    return [
        name
        for name, field in schema["properties"].items()
        if (not _fits(data[name], field) if name in data else name in schema["required"])
    ]


def _fits(value: Any, field: Data) -> bool:
    if type(value) not in _TYPES[field["type"]]:
        return False
    if "enum" in field:
        return value in field["enum"]
    if "pattern" in field:
        return re.fullmatch(field["pattern"], value) is not None
    return bool(field["minimum"] <= value <= field["maximum"])
