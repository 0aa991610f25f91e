"""Tokens, under the names that the providers give them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from chaosstudio.data.base_models import Spec
from chaosstudio.data.jsondata import Json

MAX_TOKENS = 10**12
Tokens = Annotated[int, Field(ge=0, le=MAX_TOKENS)]
_OTHER_NAMES = {
    "prompt_tokens": "input_tokens",
    "request_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "response_tokens": "output_tokens",
}
_CACHED_INPUT = ("cache_creation_input_tokens", "cache_read_input_tokens")
"""The counts that Anthropic reports separately from `input_tokens`."""


class Usage(Spec):
    input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    total_tokens: Tokens | None = None
    """By default, the sum of the other two."""

    @model_validator(mode="before")
    @classmethod
    def _accept_openai_names(cls, usage: Json) -> Json:
        if not isinstance(usage, dict):
            return usage
        kept = {name: count for name, count in usage.items() if not name.endswith("_details")}
        return {_OTHER_NAMES.get(name, name): count for name, count in kept.items()}

    @classmethod
    def found_in(cls, usage: Json) -> Self | None:
        """Read the counts from a provider's usage object, ignoring its other fields."""
        counts = {
            _OTHER_NAMES.get(name, name): count
            for name, count in (usage.items() if isinstance(usage, dict) else ())
            if type(count) is int and 0 < count < MAX_TOKENS / 10**3
        }
        read = sum(counts.get(name, 0) for name in ("input_tokens", *_CACHED_INPUT))
        written, total = counts.get("output_tokens", 0), counts.get("total_tokens")
        found = cls(input_tokens=read, output_tokens=written, total_tokens=total)
        return found if found.total else None

    @classmethod
    def sum_of(cls, parts: list[Self]) -> Self | None:
        if not parts:
            return None
        return cls(
            input_tokens=sum(part.input_tokens for part in parts),
            output_tokens=sum(part.output_tokens for part in parts),
            total_tokens=sum(part.total for part in parts),
        )

    @classmethod
    def sum_if_known(cls, parts: list[Self | None]) -> Self | None:
        return cls.sum_of(list(filter(None, parts))) if all(parts) else None

    @property
    def total(self) -> int:
        return self.total_tokens or self.input_tokens + self.output_tokens
