"""A reply with no protocol in it: what a fault changes, and a protocol then puts on the wire."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from chaosstudio.core.jsondata import ABSENT, Json
from chaosstudio.core.values import Record


class Delivery(StrEnum):
    """The layer at which the agent meets a fault."""

    TRANSPORT = "transport"
    PROTOCOL = "protocol"
    RESULT = "result"


@dataclass(frozen=True)
class Payload:
    """The tool's data as the agent reads it: blocks of text, and perhaps a structured twin."""

    texts: tuple[str, ...] = ()
    structured: Json = ABSENT


@dataclass(frozen=True)
class Failure:
    """An error in place of a reply."""

    status: int
    message: str
    delivery: Delivery = Delivery.TRANSPORT
    headers: tuple[tuple[str, str], ...] = ()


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
    """The profile gave the planted value, so it may not be unique."""
    noticeable: bool = True


@dataclass(frozen=True)
class Reply:
    payload: Payload = Payload()
    output_schema: Json = None
    schema_hidden: bool = False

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


class NotApplicable(Exception):
    """The fault found nothing to change. The message is recorded as the reason."""
