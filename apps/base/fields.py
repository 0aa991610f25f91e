"""A column that holds a Pydantic model."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

from django.db import models
from pydantic import BaseModel

from chaosstudio.data.base_models import M, unpack, versioned
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.engine.experiments.plan import ExperimentPlan

T = TypeVar("T")
LARGE = 20_000
_HOLD_CASES = (ScenarioSpec, ExperimentPlan)
_unpack_large = lru_cache(maxsize=4)(unpack)
"""Each run of a suite reads its scenario and its plan, which are frozen and hold every case."""

if TYPE_CHECKING:

    class _Column(models.Field[T, T]): ...
else:

    class _Column(models.BinaryField, Generic[T]): ...


class PackedField(_Column[T]):
    """Stored as bytes, because PostgreSQL's text and jsonb refuse NUL and lone surrogates."""

    @overload
    def __init__(self: "PackedField[M]", holds: type[M], **options: Any) -> None: ...
    @overload
    def __init__(self: "PackedField[M | None]", holds: type[M], *, null: Literal[True]) -> None: ...
    def __init__(self, holds: type[BaseModel], **options: Any) -> None:
        self.holds = holds
        super().__init__(**options)

    def from_db_value(self, value: bytes | None, *context: object) -> BaseModel | None:
        if value is None:
            return None
        return (_unpack_large if self.holds in _HOLD_CASES and len(value) > LARGE else unpack)(
            self.holds, bytes(value)
        )

    def get_prep_value(self, value: BaseModel | bytes | None) -> bytes | None:
        return versioned(value) if isinstance(value, BaseModel) else value

    def deconstruct(self) -> Any:
        # Migrations see plain bytes, so they do not depend on today's classes.
        name, _, arguments, options = super().deconstruct()
        return name, "django.db.models.BinaryField", arguments, options

    def clone(self) -> Any:
        return models.BinaryField(**self.deconstruct()[3])
