"""Base classes for what users write (specs) and what the studio writes (records)."""

import json
from collections.abc import Callable
from datetime import datetime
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
from pydantic_core import InitErrorDetails, PydanticCustomError

from chaosstudio.data.jsondata import Location
from chaosstudio.data.wording import did_you_mean, shortened, storable

M = TypeVar("M", bound=BaseModel)
MAX_ITEMS = 1000
MAX_NAME_LENGTH, MAX_PROSE_LENGTH = 200, 100_000
FORMAT = 2
"""The version of stored values. Raise it when an earlier release could not read them."""
_VERSION_KEY = "_format"

Upgrade = Callable[[dict[str, Any]], dict[str, Any]]


class NewerFormat(Exception):
    pass


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, json_schema_serialization_defaults_required=True, ser_json_inf_nan="strings"
    )


class Spec(BaseModel):
    """Input from a person: an unknown field is refused, with the nearest valid name."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
    read_only: ClassVar[frozenset[str]] = frozenset()
    """Fields that appear in output, and are ignored when that output is sent back."""
    limited_by: ClassVar[dict[str, str]] = {}
    """The setting that limits a list, by field."""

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
    comma = b"" if packed == b"{}" else b","
    return b'{"%b":%d%b%b' % (_VERSION_KEY.encode(), FORMAT, comma, packed[1:])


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
