"""What a tool's output schema says about one field."""

from collections.abc import Iterator

from chaosstudio.data.jsondata import Json, Location, value_at

_MOST_ALTERNATIVES = 64


class FieldSchema:
    """The schemas that may describe one place in the data, references and unions unfolded."""

    def __init__(self, root: Json, location: Location) -> None:
        self._root = root
        self._options = self._unfold([root])
        self.required = False
        for key in location:
            if isinstance(key, str):
                self.required = any(key in _list(option, "required") for option in self._options)
            part = ("properties", key) if isinstance(key, str) else ("items",)
            self._options = self._unfold([value_at(option, part) for option in self._options])

    @property
    def listed_values(self) -> list[Json]:
        values = [value for option in self._options for value in _list(option, "enum")]
        return values + [option["const"] for option in self._options if "const" in option]

    @property
    def nullable(self) -> bool:
        return any(
            option.get("type") == "null" or "null" in _list(option, "type")
            for option in self._options
        )

    def keyword(self, name: str) -> Json:
        return next((option[name] for option in self._options if name in option), None)

    def _unfold(self, schemas: list[Json]) -> list[dict[str, Json]]:
        found: list[dict[str, Json]] = []
        while schemas and len(found) < _MOST_ALTERNATIVES:
            if isinstance(schema := schemas.pop(), dict):
                found.append(schema)
                schemas.extend(self._alternatives(schema))
        return found

    def _alternatives(self, schema: dict[str, Json]) -> Iterator[Json]:
        reference = schema.get("$ref")
        if isinstance(reference, str) and reference.startswith("#"):
            yield value_at(self._root, tuple(reference.split("/")[1:]))
        for keyword in ("allOf", "anyOf", "oneOf"):
            yield from _list(schema, keyword)


def _list(schema: dict[str, Json], keyword: str) -> list[Json]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []
