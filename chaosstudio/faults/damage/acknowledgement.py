"""What a tool might answer after work that it never did."""

from chaosstudio.data.jsondata import Json, Location, is_number
from chaosstudio.faults.damage.schemas import FieldSchema

DEEPEST, MOST_FIELDS = 3, 20
_PLAIN: dict[str, Json] = {"boolean": True, "integer": 1, "number": 1, "array": [], "null": None}
_TYPES: dict[str, type | tuple[type, ...]] = {
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "string": str,
}


def acknowledgement(schema: Json, arguments: Json) -> Json:
    """It fits the output schema, and repeats any argument that a field is named after."""
    if not isinstance(schema, dict):
        return {"ok": True, "status": "done"}
    return _instance(schema, (), arguments if isinstance(arguments, dict) else {})


def _instance(root: Json, at: Location, arguments: dict[str, Json]) -> Json:
    schema = FieldSchema(root, at)
    if listed := schema.listed_values:
        return listed[0]
    kind = schema.keyword("type")
    kind = str(next(iter(kind), None) if isinstance(kind, list) else kind)
    given = arguments.get(str(at[-1])) if at else None
    if isinstance(given, _TYPES.get(kind, ())):
        return given
    if kind == "object" or not at:
        required = schema.keyword("required") if len(at) < DEEPEST else None
        names = map(str, required[:MOST_FIELDS]) if isinstance(required, list) else ()
        return {name: _instance(root, (*at, name), arguments) for name in names}
    return least if is_number(least := schema.keyword("minimum")) else _PLAIN.get(kind, "done")
