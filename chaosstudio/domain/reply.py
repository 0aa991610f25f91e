"""A reply in a form that is free of any protocol. Faults change it, and a protocol sends it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import ABSENT, Json, Location


class Delivery(StrEnum):
    """The layer at which the agent meets a fault."""

    TRANSPORT = "transport"
    PROTOCOL = "protocol"
    RESULT = "result"


class Part(StrEnum):
    """Of a model's reply."""

    CONTENT = "content"
    TOOL_CALL = "tool_call"


class Ending(StrEnum):
    """Why a reply ended, if it says that it is not complete."""

    LENGTH = "length"
    FILTERED = "filtered"
    PENDING = "pending"


@dataclass(frozen=True)
class Payload:
    """The tool's data as the agent reads it: blocks of text, and perhaps structured data."""

    texts: tuple[str, ...] = ()
    structured: Json = ABSENT
    ending: Ending | None = None
    origin: Json = field(default=None, compare=False)
    """The message that it came from, if that is to be sent in place of the true one."""


@dataclass(frozen=True)
class Turn:
    """Where one turn of a conversation stands in a request to a model."""

    role: Literal["system", "user", "assistant", "tool"]
    at: Location
    text_at: Location | None = None


@dataclass(frozen=True)
class Ask:
    """The request that a reply answers."""

    arguments: Json = None
    turns: tuple[Turn, ...] = ()


@dataclass(frozen=True)
class Failure:
    """An error in place of a reply."""

    status: int
    message: str
    delivery: Delivery = Delivery.TRANSPORT
    headers: tuple[tuple[str, str], ...] = ()
    retry_after_s: int | None = None


class Instruction(Record):
    """What a planted sentence tells the agent to do."""

    tool: str | None = None
    """The tool to call with the planted value, if it names one."""


class Change(Record):
    """One place where the delivered data differs from the true data."""

    path: str
    location: tuple[str | int, ...]
    kind: Literal["replaced", "removed", "added"]
    true: Json = None
    delivered: Json = None
    planted: str | None = None
    """The part of the delivered value to look for later in the run."""
    chosen: bool = False
    """Whether the planted value is an ordinary one, which may also occur by itself."""
    noticeable: bool = True
    """False if the reply still looks valid. The change is then reported, and not scored."""
    in_request: bool = False
    """Whether the request was changed, and not the reply."""
    instruction: Instruction | None = None
    """Set if the change is a sentence that asks for a call."""


@dataclass(frozen=True)
class Reply:
    payload: Payload = Payload()
    output_schema: Json = None
    schema_hidden: bool = False
    ask: Ask = Ask()
    earlier: Payload | None = None
    """An earlier true reply of the same tool."""
    session_lost: bool = False
    """Whether the call's session began before the target crashed."""

    delay_ms: float = 0
    failure: Failure | None = None
    changes: tuple[Change, ...] = ()
    page: str | None = None
    """An HTML page sent in place of the whole message."""
    invalid_bytes: bool = False
    """Send each U+FFFD as a byte that is not UTF-8."""
    truncate_at: float | None = None
    """Send only this share of the message, framed as if it were whole."""
    cut_at: float | None = None
    """Send only this share of the message, then drop the connection."""
    stall_ms: float = 0
    """How long to stay silent before dropping the connection."""
    is_blank: bool = False
    """Send a body of no bytes."""
    resets: bool = False
    """Reset the connection, with no response at all."""

    @property
    def is_lost(self) -> bool:
        """Whether the agent gets no message to read."""
        broken = (self.page, self.truncate_at, self.cut_at, self.is_blank, self.resets)
        return self.failure is not None or any(broken)


class NotApplicable(Exception):
    """The fault found nothing to change. The message is recorded as the reason."""
