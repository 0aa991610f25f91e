import re
from random import Random
from typing import Literal

from pydantic import Field, field_validator

from chaosstudio.data.jsondata import Json, as_text, canonical, dump_json, is_container, is_number
from chaosstudio.domain.reply import Delivery, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.fields import DataField, JsonPath, choose_field, marker

_ONE_WORD = re.compile(r"[A-Za-z_]+")


class SchemaDrift(Fault):
    """The tool does its work, and one boolean or enum-like field gets a value never seen."""

    label = "Schema drift"
    weight = 3
    stage = Stage.MUTATE

    type: Literal["schema_drift"] = "schema_drift"
    path: JsonPath | None = Field(None, title="Field (JSONPath)", examples=["$.status"])
    value: Json = Field(None, title="New value")
    delivery: Literal["result"] = "result"

    @field_validator("value")
    @classmethod
    def _check_value(cls, value: Json) -> Json:
        if is_container(value) or len(as_text(value)) > 200:
            raise ValueError("Give a number, a boolean or a string of up to 200 characters.")
        return value

    @field_validator("delivery", mode="before")
    @classmethod
    def _explain_delivery(cls, delivery: object) -> object:
        if delivery in (Delivery.PROTOCOL, Delivery.TRANSPORT):
            raise ValueError("Drift is a well-formed reply, so it is delivered as 'result'.")
        return delivery

    def sentence(self, calls: str) -> str:
        field = f"{self.path} in its reply" if self.path else "one boolean or enum-like field"
        value = "a value never seen before" if self.value is None else dump_json(self.value)
        return f"on {calls}, let the tool run, then change {field} to {value}"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        wanted = "field to change" if self.path else "boolean or enum-like field"
        field = choose_field(reply, self.path, rng, wanted=wanted, accepts=self._accepts)
        if self.value is None:
            stem = field.value if _is_word(field.value) else "pending"
            value = f"{stem}_v{marker(rng).lower()}"
            return field.set(value, planted=value)
        planted = None if isinstance(self.value, bool) else as_text(self.value).strip() or None
        noticeable = not self._is_valid_in(field)
        return field.set(self.value, planted=planted, chosen=True, noticeable=noticeable)

    def _accepts(self, field: DataField) -> bool:
        if self.value is not None and canonical(field.value) == canonical(self.value):
            return False
        if self.path:
            return not is_container(field.value)
        enum_like = _is_word(field.value) or bool(field.schema.listed_values)
        return isinstance(field.value, bool) or enum_like

    def _is_valid_in(self, field: DataField) -> bool:
        """Whether the chosen value is merely false, which no agent could notice."""
        if listed_values := field.schema.listed_values:
            return canonical(self.value) in map(canonical, listed_values)
        both = (self.value, field.value)
        return all(map(is_number, both)) or all(isinstance(value, bool) for value in both)


def _is_word(value: Json) -> bool:
    return isinstance(value, str) and _ONE_WORD.fullmatch(value) is not None
