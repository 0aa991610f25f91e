"""One module for each format of a history. Span attributes are in `conventions`."""

from typing import Protocol

from chaosstudio.data.jsondata import Json
from chaosstudio.traces.building import TraceBuilder
from chaosstudio.traces.formats import (
    anthropic,
    langchain,
    openai_chat,
    openai_responses,
    pydantic_ai,
)


class Format(Protocol):
    NAME: str
    TITLE: str

    def marks(self, item: Json) -> bool:
        """Whether this item gives the format away."""

    def read(self, item: Json, trace: TraceBuilder) -> None:
        """Raises Unreadable."""


FORMATS: tuple[Format, ...] = (pydantic_ai, langchain, openai_responses, anthropic, openai_chat)
"""The first that any item marks is the one, so the plainest comes last."""
