"""A JSON Schema that a tool's true reply meets, and its damaged one does not."""

from itertools import islice

from chaosstudio.data.jsondata import Json, Location
from chaosstudio.domain.reply import Change
from chaosstudio.faults.damage.schemas import FieldSchema
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord

MOST_FIELDS = 8
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}
_GARBLED = "\ufffd"


def shape_for(damaged: Call, record: RunRecord) -> Json:
    tools = (tool for tool in record.catalog.tools if (tool.target, tool.name) == damaged.tool_id)
    change, declared = damaged.damage[0], next((tool.output_schema for tool in tools), None)
    return _along(record.data(damaged), change.location, _limits(change, declared))


def _along(value: Json, path: Location, limits: Json) -> Json:
    """The types of the value and its fields, and in depth only on the way to the damage."""
    if isinstance(value, dict):
        names = dict.fromkeys([*islice(value, MOST_FIELDS), *filter(value.__contains__, path[:1])])
        fields = {
            name: _along(value[name], path[1:], limits)
            if path[:1] == (name,)
            else _type(value[name])
            for name in names
        }
        return {"type": "object", "required": list(names), "properties": fields}
    if isinstance(value, list) and path and isinstance(path[0], int) and path[0] < len(value):
        return {"type": "array", "items": _along(value[path[0]], path[1:], limits)}
    return _type(value) | (limits if isinstance(value, str) else {})


def _type(value: Json) -> Json:
    return {} if value is None else {"type": _TYPES.get(type(value), "object")}


def _limits(change: Change, declared: Json) -> Json:
    """For a text that arrived as another text, which its type alone would let through."""
    if not isinstance(change.delivered, str):
        return {"minLength": 1}
    if _GARBLED in change.delivered:
        return {"not": {"pattern": _GARBLED}}
    if not change.location:
        return {"minLength": 1, "not": {"pattern": "^\\s*<"}}
    return {"enum": FieldSchema(declared, change.location).listed_values or [change.true]}
