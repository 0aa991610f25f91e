"""What differs between one LLM API and another."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from chaosstudio.data.jsondata import Json, Location, objects_at, text_at
from chaosstudio.domain.reply import Part, Turn

PIECE_CHARACTERS = 24


class Dialect(Protocol):
    """A module. Its functions take whatever JSON came by, and change none in place."""

    PATH: str
    TRACE_FORMAT: str

    def is_request(self, body: Json) -> bool: ...

    def is_reply(self, message: Json) -> bool: ...

    def turns_in(self, body: Json) -> Iterator[Turn]: ...

    def said_in(self, message: Json) -> list[Json]:
        """The reply, as items of its trace format."""

    def texts_in(self, message: Json) -> dict[Part, str]:
        """Its first content, and the arguments of its first tool call."""

    def with_text(self, message: Json, part: Part, text: str) -> Json: ...

    def blank(self, model: str, name: str) -> Json:
        """What a reply that no model gave has around its words."""

    def saying(self, message: Json, text: str) -> Json:
        """The reply as a finished turn, with these words and nothing else."""

    def filtered(self, message: Json) -> Json: ...

    def out_of_tokens(self, message: Json, part: Part, *, streamed: bool) -> Json:
        """Without what follows this part, which the model would never have got to."""

    def error(self, status: int, text: str) -> Json: ...

    def error_event(self, error: Json) -> bytes: ...

    def ends_stream(self, data: bytes) -> bool: ...

    def folded(self, events: Sequence[dict[str, Json]]) -> Json: ...

    def unfolded(self, message: Json) -> Iterator[bytes]: ...


def place_of_words(item: dict[str, Json], at: Location) -> Location | None:
    """Where the text is in a message whose content is a string or a list of blocks."""
    if text_at(item, "content"):
        return (*at, "content")
    worded = [index for index, block in objects_at(item, "content") if text_at(block, "text")]
    return (*at, "content", worded[-1], "text") if worded else None


def in_pieces(text: str) -> list[str]:
    return [text[at : at + PIECE_CHARACTERS] for at in range(0, len(text), PIECE_CHARACTERS)]
