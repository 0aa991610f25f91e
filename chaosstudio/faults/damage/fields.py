"""Choosing the field to damage, with the help of the output schema, and recording the damage."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from random import Random
from typing import Annotated

import jsonpath_rfc9535 as jsonpath
from pydantic import AfterValidator

from chaosstudio.data.base_models import Name
from chaosstudio.data.jsondata import ABSENT, Json, Location, is_container, nodes, path_of, value_at
from chaosstudio.domain.document import WRAPPER, Document
from chaosstudio.domain.reply import Change, NotApplicable, Payload, Reply

_MAX_ALTERNATIVES = 64
_MAX_FIELDS = 2_000
_MARKER_LETTERS, _MARKER_DIGITS = "BCDFGHJKMNPQRSTVWXZ", "23456789"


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
        while schemas and len(found) < _MAX_ALTERNATIVES:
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


def _check_path(path: str) -> str:
    try:
        jsonpath.compile(path)
    except jsonpath.JSONPathError as error:
        raise ValueError(f"This is not a JSONPath ({error}). Write it like $.total.") from None
    # Filters can hold regular expressions, and chained descents multiply the work.
    if "[?" in path.replace(" ", "") or ",?" in path.replace(" ", "") or path.count("..") > 1:
        raise ValueError("Use names, indexes, * and at most one '..'. Filters are not supported.")
    return path


JsonPath = Annotated[Name, AfterValidator(_check_path)]


def marker(rng: Random) -> str:
    """Six random characters that real data will not hold, and that are no word or number."""
    return "".join(rng.choice(_MARKER_DIGITS if i % 3 == 0 else _MARKER_LETTERS) for i in range(6))


@dataclass(frozen=True)
class DataField:
    reply: Reply
    document: Document
    location: Location
    value: Json

    @cached_property
    def schema(self) -> FieldSchema:
        root = self.reply.output_schema
        wrapped = self.document.wrapped and FieldSchema(root, (WRAPPER,)).required
        return FieldSchema(root, (WRAPPER, *self.location) if wrapped else self.location)

    def set(
        self,
        value: Json,
        *,
        planted: str | None = None,
        chosen: bool = False,
        noticeable: bool = True,
    ) -> Reply:
        """The reply with this field changed to `value`. ABSENT removes it.

        The keywords are fields of `Change`, and tell the judge what to look for.
        """
        change = Change(
            path=path_of(self.location),
            location=self.location,
            kind="removed" if value is ABSENT else "added" if self.value is ABSENT else "replaced",
            true=None if self.value is ABSENT else self.value,
            delivered=None if value is ABSENT else value,
            planted=planted,
            chosen=chosen,
            noticeable=noticeable,
        )
        return changed(self.reply, self.document.with_value(self.location, value), change)


def changed(reply: Reply, payload: Payload, change: Change) -> Reply:
    return replace(reply, payload=payload, changes=(*reply.changes, change))


def replace_all(
    reply: Reply,
    payload: Payload,
    delivered: Json,
    *,
    planted: str | None = None,
    noticeable: bool = True,
) -> Reply:
    change = Change(
        path="$",
        location=(),
        kind="replaced",
        true=Document(reply.payload).content,
        delivered=delivered,
        planted=planted,
        noticeable=noticeable,
    )
    return changed(reply, payload, change)


def choose_field(
    reply: Reply,
    path: str | None,
    rng: Random,
    *,
    wanted: str,
    accepts: Callable[[DataField], bool],
) -> DataField:
    """Pick a field that `accepts` allows, at `path` if given. Required fields are preferred."""
    document = Document(reply.payload)
    if document.is_prose:
        raise NotApplicable("The reply is plain text, with no field to change.")
    found = _at_path(document, path) if path else nodes(document.data)
    damaged = {change.location for change in reply.changes}
    fields = [DataField(reply, document, at, value) for at, value in islice(found, _MAX_FIELDS)]
    fields = [field for field in fields if accepts(field) and field.location not in damaged]
    if not fields:
        raise NotApplicable(f"The reply has no {wanted}{f' at {path}' if path else ''}.")
    best = max(map(_rank, fields))
    return rng.choice([field for field in fields if _rank(field) == best])


def _rank(field: DataField) -> tuple[bool, bool, bool]:
    is_required = field.schema.required or bool(field.schema.listed_values)
    return not is_container(field.value), is_required, not field.schema.nullable


def _at_path(document: Document, path: str) -> Iterable[tuple[Location, Json]]:
    def find(data: Json) -> list[tuple[Location, Json]]:
        try:
            matches = islice(jsonpath.finditer(path, data), _MAX_FIELDS)
            return [(tuple(node.location), node.value) for node in matches]
        except jsonpath.JSONPathError as error:
            raise NotApplicable(f"{path} cannot be followed in this reply: {error}.") from None

    found = find(document.data)
    if not found and document.wrapped:
        return [(at[1:], value) for at, value in find({WRAPPER: document.data}) if at]
    return found
