"""The interface of a dialect: what differs between one LLM API and another."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from chaosstudio.data.jsondata import Json, Location, objects_at, text_at
from chaosstudio.domain.reply import Part, Turn
from chaosstudio.protocols.models.tool_use import ToolUse
from chaosstudio.protocols.stream_edits import StreamEvent

DELTA_CHARACTERS = 24


class Place(NamedTuple):
    """The text of a reply that a fault is aimed at."""

    part: Part
    position: int = 0
    """Which of several tool calls, counted from 0."""


class Dialect(Protocol):
    """A module for one API. Its functions accept any JSON, and only `edit_stream` changes any."""

    PATH: str
    """How a request's path ends, in lower case."""
    TRACE_FORMAT: str

    @property
    def TOOL_USE(self) -> ToolUse: ...  # noqa: N802 - a constant of the module

    def is_request(self, body: Json) -> bool: ...

    def is_reply(self, message: Json) -> bool: ...

    def has_failed(self, message: Json) -> bool:
        """Whether a reply says that the model failed part-way."""

    def turns_in(self, body: Json) -> Iterator[Turn]: ...

    def trace_items(self, message: Json) -> list[Json]:
        """Return the reply as items of its trace format."""

    def texts_in(self, message: Json) -> dict[Part, list[str]]:
        """Return the reply's first content, and the arguments of each of its tool calls."""

    def with_text(self, message: Json, place: Place, text: str) -> Json: ...

    def empty_reply(self, model: str, name: str, created: int) -> Json:
        """Make the envelope of a reply that no model gave."""

    def with_only_text(self, message: Json, text: str) -> Json:
        """Return the reply as a finished turn, with this text, no other, and no tool call."""

    def filtered(self, message: Json) -> Json: ...

    def out_of_tokens(self, message: Json, place: Place, text: str, *, streamed: bool) -> Json:
        """Return the reply as if the model had run out of tokens after `text` at this place."""

    def error(self, status: int, text: str) -> Json: ...

    def error_event(self, error: Json) -> bytes: ...

    def ends_stream(self, data: bytes) -> bool: ...

    def join_stream(self, events: Sequence[dict[str, Json]], *, has_ended: bool) -> Json:
        """Return the reply, or ABSENT. `has_ended` says whether the stream's last event came."""

    def edit_stream(self, events: Sequence[StreamEvent], true: Json, changed: Json) -> None:
        """Change the events that make the reply `true`, so that they make `changed`."""

    def as_stream(self, message: Json) -> Iterator[bytes]: ...


def text_location(item: dict[str, Json], at: Location) -> Location | None:
    """Find the text in a message whose content is a string or a list of blocks."""
    if text_at(item, "content"):
        return (*at, "content")
    blocks = [index for index, block in objects_at(item, "content") if text_at(block, "text")]
    return (*at, "content", blocks[-1], "text") if blocks else None


def split_text(text: str) -> list[str]:
    return [text[at : at + DELTA_CHARACTERS] for at in range(0, len(text), DELTA_CHARACTERS)]
