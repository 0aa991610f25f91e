"""Python values as JSON data for the record, and damaged data as Python values again."""

import copy
import dataclasses
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any

MAX_DEPTH = 50


def as_data(value: Any, *, opens_objects: bool = True) -> Any:
    """Return the JSON data that stands for a value. Nothing in it is consumed or changed.

    Without `opens_objects`, an object that is no dataclass or Pydantic model is only named. Among
    a call's arguments, that is a client or a database, whose state is no part of the call.
    """
    opened: set[int] = set()

    def data_of(value: Any, within: tuple[int, ...]) -> Any:
        if isinstance(value := _plain(value), str | int | float | None):
            return value
        if id(value) in within or len(within) > MAX_DEPTH:
            return _named(value)
        # Each object is opened once, since those of an ORM lead to each other in many ways.
        fields = _fields_of(value, opens_objects and id(value) not in opened)
        opened.add(id(value))
        within = (*within, id(value))
        if fields is not None:
            return {str(key): data_of(item, within) for key, item in fields.items()}
        if isinstance(value, list | tuple):
            return [data_of(item, within) for item in value]
        if isinstance(value, set | frozenset):
            return sorted((data_of(item, within) for item in value), key=repr)
        return _as_text(value)

    return data_of(value, ())


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, Decimal) and value.is_finite():
        value = int(value) if value == value.to_integral_value() else float(value)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _as_text(value: Any) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    text = str(value)
    return _named(value) if " at 0x" in text else text  # An address differs from run to run.


def _named(value: Any) -> str:
    return f"<{type(value).__name__}>"


def _fields_of(value: Any, opens_objects: bool = True) -> Mapping[Any, Any] | None:
    kind = type(value)
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    elif isinstance(value, tuple) and hasattr(kind, "_fields"):
        names = list(kind._fields)
    elif hasattr(kind, "model_fields") and "root" not in kind.model_fields:
        names = list(kind.model_fields)
    elif hasattr(kind, "keys") and hasattr(kind, "__getitem__"):  # Such as a row of sqlite3.
        return dict(value)
    elif opens_objects and not _has_a_text(kind) and not isinstance(value, list | type):
        names = [name for name in getattr(value, "__dict__", ()) if not name.startswith("_")]
    else:
        names = []
    return {name: getattr(value, name) for name in names if hasattr(value, name)} or None


def _has_a_text(kind: type) -> bool:
    """Whether its `str` is meant to stand for it, as a path's or a UUID's is."""
    return any("__str__" in vars(base) for base in kind.__mro__[:-1])


def like(true: Any, data: Any) -> Any:
    """Return changed data in the types of the true value, which itself is left as it is.

    A part that did not change is the very same object. No validation is run, since that would
    turn damage which the caller should meet into an error from here.
    """
    return _like(true, as_data(true), data)


def _like(true: Any, was: Any, data: Any) -> Any:
    if json.dumps(was) == json.dumps(data):  # To `==`, 1 is True.
        return true
    if type(was) is type(data) is dict and (fields := _fields_of(true)) is not None:
        keys = {str(key): key for key in fields}
        changed = {
            keys.get(name, name): _like(fields[keys[name]], was[name], item)
            if name in was
            else item
            for name, item in data.items()
        }
        return _with_fields(true, fields, changed)
    if type(was) is type(data) is list and isinstance(true, list | tuple):
        items = [*map(_like, true, was, data), *data[len(true) :]]
        return tuple(items) if isinstance(true, tuple) else items
    if isinstance(true, Decimal) and type(data) in (int, float):
        return Decimal(str(data))
    with suppress(ValueError, TypeError):
        if isinstance(true, date | time):
            return type(true).fromisoformat(data)
        if isinstance(true, Enum):
            return type(true)(data)
    return data.encode() if isinstance(true, bytes) and isinstance(data, str) else data


def _with_fields(true: Any, fields: Mapping[Any, Any], changed: dict[Any, Any]) -> Any:
    """Return a copy of an object with other fields, or the fields alone if it cannot have them."""
    is_another_thing = not changed.keys() & fields.keys()
    if is_another_thing or hasattr(true, "keys"):
        return changed
    if hasattr(true, "_make"):
        return true._make(changed.get(name) for name in fields)
    damaged = copy.copy(true)
    try:
        for name in fields.keys() - changed.keys():
            object.__delattr__(damaged, name)
        for name, item in changed.items():
            object.__setattr__(damaged, name, item)
    except AttributeError:
        return changed
    return damaged
