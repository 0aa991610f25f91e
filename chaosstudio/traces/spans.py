"""A span, cut down to what a trace needs of it."""

from enum import StrEnum

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json


class Role(StrEnum):
    AGENT = "agent"
    MODEL = "model"
    TOOL = "tool"
    OTHER = "other"


class ToolRequest(Record):
    id: str | None = None
    tool: str | None = None
    arguments: Json = None


class Content(Record):
    """What a convention's attributes say."""

    convention: str | None = None
    role: Role = Role.OTHER
    agent: str | None = None
    asked: tuple[str, ...] = ()
    """What the user said since the agent last spoke."""
    results: dict[str, str | None] = {}
    """The tool results since the agent last spoke, by call id."""
    said: str | None = None
    """A tool's result, or the words of a model or an agent."""
    requests: tuple[ToolRequest, ...] = ()
    """The calls that a model asks for, or the one that a tool's span is."""
    usage: dict[str, Json] = {}


class Span(Record):
    id: str
    parent: str = ""
    started_at: float
    ended_at: float
    error: str | None = None
    content: Content = Content()
