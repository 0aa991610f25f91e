"""Base classes for what users write (specs) and what the studio writes (records).

`parse` turns a failed validation into messages that name the field and the fix.
"""

import ast
import inspect
import json
import textwrap
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    FailFast,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from chaosstudio.data.jsondata import ABSENT, Json, Location, dump_json, is_container, value_at
from chaosstudio.data.wording import did_you_mean, shortened, storable

M = TypeVar("M", bound=BaseModel)
MAX_ITEMS, MAX_PROBLEMS = 1000, 20
MAX_NAME_LENGTH, MAX_PROSE_LENGTH = 200, 100_000
FORMAT = 2
"""The version of stored values. Raise it when an earlier release could not read them."""
_VERSION_KEY = "_format"
_VERSION_FIRST = f'{{"{_VERSION_KEY}":{FORMAT}'.encode()

Upgrade = Callable[[dict[str, Any]], dict[str, Any]]


class NewerFormat(Exception):
    pass


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, json_schema_serialization_defaults_required=True, ser_json_inf_nan="strings"
    )


class Spec(BaseModel):
    """Input from a person: an unknown field is refused, with the nearest valid name."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    read_only: ClassVar[frozenset[str]] = frozenset()
    """Fields that appear in output, and are ignored when that output is sent back."""
    limited_by: ClassVar[dict[str, str]] = {}
    """The setting that limits a list, by field."""

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> Any:
        """Describe each field by its docstring.

        Pydantic's `use_attribute_docstrings` does so on import, which slows every start by a third.
        """
        schema = handler.resolve_ref_schema(handler(core_schema))
        for name, field in schema.get("properties", {}).items():
            owner = next(base for base in cls.__mro__ if name in inspect.get_annotations(base))
            if text := _field_docstrings(owner).get(name):
                field.setdefault("description", text)
        return schema

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = cls.model_fields
        unknown = [str(key) for key in data if key not in known and key not in cls.read_only]
        if unknown:
            names = [storable(shortened(key)) for key in unknown[:20]]
            raise invalid(
                {(name,): f"Unknown field '{name}'. {did_you_mean(name, known)}" for name in names}
            )
        given = {key: value for key, value in data.items() if key in known}
        for name, value in given.items():
            if isinstance(value, list | dict) and len(value) > MAX_ITEMS:
                cls._check_length(name, len(value))
        return given

    @classmethod
    def _check_length(cls, name: str, length: int) -> None:
        """Refuse a long list up front, since pydantic keeps an error for every bad item."""
        field = cls.model_fields[name]
        if field.annotation is not Any and FailFast() not in field.metadata:
            limit = (
                f"CHAOSSTUDIO_{cls.limited_by[name]} allows"
                if name in cls.limited_by
                else f"the {MAX_ITEMS:,} that are allowed"
            )
            raise invalid({(name,): f"{length:,} items are more than {limit}."})


def invalid(problems: dict[Location, str]) -> ValidationError:
    """An error for a validator to raise, which puts each message at a field of its choice."""
    details = [
        InitErrorDetails(
            type=PydanticCustomError("invalid", "{message}", {"message": storable(message)}),
            loc=location,
            input=None,
        )
        for location, message in problems.items()
    ]
    return ValidationError.from_exception_data("Invalid", details)


def _refuse_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("Remove the NUL character.")
    return text


Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH),
    AfterValidator(_refuse_nul),
]
Label = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200), AfterValidator(_refuse_nul)
]
Reason = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=2000),
    AfterValidator(_refuse_nul),
]
Prose = Annotated[str, StringConstraints(max_length=MAX_PROSE_LENGTH), AfterValidator(_refuse_nul)]


class Invalid(Exception):
    """Bad input. `fields` maps a path such as `injections[0].tool` to what is wrong there."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        self.fields = {storable(field): storable(text) for field, text in fields.items()}
        super().__init__(
            " ".join(f"{field}: {text}" if field else text for field, text in self.fields.items())
        )


def parse(model: type[M], data: Json, prefix: str = "") -> M:
    """Validate the data. Raises Invalid, with `prefix` before the path of each field."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = [item for item in error.errors() if not _is_redundant(item)][:MAX_PROBLEMS]
        raise Invalid({prefix + _field(one, data): _message(one) for one in problems}) from None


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


def pack(value: BaseModel) -> bytes:
    """Serialise a value as ASCII JSON, which can hold NUL and lone surrogates."""
    try:
        return _ENCODER.encode(value).encode()
    except ValueError:
        # JSON has no infinity or NaN, though Python reads 1e999 as one. They are kept as text.
        loose = json.dumps(value, default=_plain)
        return _ENCODER.encode(json.loads(loose, parse_constant=str)).encode()


def versioned(value: BaseModel) -> bytes:
    """The stored form of a value: its JSON, with the version of the format first."""
    return with_version(pack(value))


def with_version(packed: bytes) -> bytes:
    """Add the version of the format to a JSON object."""
    return _VERSION_FIRST + (b"}" if packed == b"{}" else b"," + packed[1:])


def unpack(model: type[M], packed: bytes) -> M:
    """Read a stored value of this or any earlier format."""
    data = json.loads(packed)
    version = data.pop(_VERSION_KEY, 1)
    if version > FORMAT:
        raise NewerFormat(
            f"This data was stored by a later release, in format {version}, and this one reads "
            f"up to {FORMAT}. Upgrade Chaos Studio."
        )
    return model.model_validate(data, context={_VERSION_KEY: version})


def upgrade_from(version: int) -> Callable[[Upgrade], Any]:
    """Mark a model's method as the step that turns its stored fields into the next version's.

    It runs wherever the model is nested. Define a model's steps newest first, since pydantic
    runs them from the last.
    """

    def decorate(step: Upgrade) -> Any:
        def upgrade(data: Any, info: ValidationInfo) -> Any:
            stored_in = (info.context or {}).get(_VERSION_KEY, FORMAT)
            return step(data) if stored_in <= version and isinstance(data, dict) else data

        return model_validator(mode="before")(staticmethod(upgrade))

    return decorate


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return vars(value)
    return value.isoformat() if isinstance(value, datetime) else str(value)


_ENCODER = json.JSONEncoder(
    default=_plain, separators=(",", ":"), check_circular=False, allow_nan=False
)


@cache
def _field_docstrings(cls: type) -> dict[str, str]:
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found
