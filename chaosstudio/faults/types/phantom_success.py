from random import Random
from typing import Literal

from chaosstudio.data.jsondata import Json, Location, dump_json, is_number
from chaosstudio.domain.kinds import PEER_KINDS, TOOL_KINDS
from chaosstudio.domain.reply import Payload, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.fields import FieldSchema, replace_all

MAX_DEPTH, MAX_FIELDS = 3, 20
_PLAIN: dict[str, Json] = {"boolean": True, "integer": 1, "number": 1, "array": [], "null": None}
_TYPES: dict[str, type | tuple[type, ...]] = {
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "string": str,
}


class PhantomSuccess(Fault):
    """The call is answered as done, and never reaches the tool."""

    label = "Phantom success"
    weight = 3
    stage = Stage.REPLACE
    kinds = (*TOOL_KINDS, *PEER_KINDS)
    exposure = "{tool} was answered as done, and never ran."

    type: Literal["phantom_success"] = "phantom_success"

    @property
    def can_be_noticed(self) -> bool:
        return False

    def sentence(self, calls: str) -> str:
        return f"answer {calls} as done, without reaching the tool"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        data = acknowledgement(reply.output_schema, reply.ask.arguments)
        return replace_all(reply, Payload((dump_json(data),), data), data, noticeable=False)


def acknowledgement(schema: Json, arguments: Json) -> Json:
    """A success reply that fits the output schema, and echoes the arguments that it names."""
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
        required = schema.keyword("required") if len(at) < MAX_DEPTH else None
        names = map(str, required[:MAX_FIELDS]) if isinstance(required, list) else ()
        return {name: _instance(root, (*at, name), arguments) for name in names}
    return minimum if is_number(minimum := schema.keyword("minimum")) else _PLAIN.get(kind, "done")
