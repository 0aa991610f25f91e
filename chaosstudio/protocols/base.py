"""What the proxy needs from a protocol: name the call, find the payload, word an error."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chaosstudio.data.jsondata import ABSENT, Json, json_bytes, json_or_absent
from chaosstudio.domain.events import Upstream
from chaosstudio.domain.reply import Ask, Failure, Part, Payload
from chaosstudio.domain.tools import Tool

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-([0-9a-f]{16})-")


class Request(NamedTuple):
    """Nothing in its path or query is decoded."""

    target: str
    method: str
    headers: Mapping[str, str]
    body: Json
    """ABSENT when it holds no JSON."""
    path: str = ""
    """Under the target's URL."""
    query: str = ""
    raw: bytes = b""


class Rewrite(NamedTuple):
    """What to forward in place of a request's own."""

    body: bytes
    query: str


@dataclass(eq=False, slots=True)
class Call:
    """A call as a request names it."""

    id: Json
    tool: str
    arguments: Json
    step: int | None = None
    request_key: str = ""
    """The same for a later request that cancels this one, or brings its reply."""
    span_id: str = ""
    by_sdk: bool = False


def span_in(traceparent: Json) -> str:
    found = isinstance(traceparent, str) and _TRACEPARENT.match(traceparent.strip().lower())
    return found[1] if found else ""


def parse_step(given: Json) -> int | None:
    text = str(given).strip() if type(given) in (int, str) else ""
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None


def event_bytes(data: Json, name: str = "") -> bytes:
    return (f"event: {name}\n" if name else "").encode() + b"data: " + json_bytes(data) + b"\n\n"


class Dialogue(ABC):
    """One HTTP request to a target, and the messages that answer it."""

    calls: Sequence[Call] = ()
    cancelled: Sequence[str] = ()
    """The request keys of earlier calls that this request gives up on."""
    session: str | None = None
    client = ""
    """The library that sent it, if that says so: its name and version, then its User-Agent."""
    credentials: Sequence[tuple[str, str]] = ()
    """Those in its query or body, each with its name."""
    is_opaque = False
    """Whether it is recorded as a call even if its body cannot be read."""
    unfaultable: str | None = None
    """Why no fault can be put into this request, if none can."""
    lists_tools = False
    follows_up = False
    """Whether the response may hold the result of an earlier call."""
    closing_cancels = False
    """Whether hanging up means "stop working on it"."""
    names_addresses = False
    """Whether the reply holds URLs that must lead to the proxy."""
    folds = False
    """Whether a stream is one reply in many events, and not many messages."""
    wants_stream = False
    form = ""
    """Where a target speaks in several forms, a reply in one is of no use in another."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @property
    def bears_on_a_run(self) -> bool:
        return bool(self.calls or self.cancelled or self.lists_tools or self.follows_up)

    # Every protocol words these in its own way.

    @abstractmethod
    def result_of(self, message: Json, status: int = 200) -> Upstream: ...

    @staticmethod
    @abstractmethod
    def payload_of(message: Json) -> Payload: ...

    @abstractmethod
    def with_payload(self, message: Json, payload: Payload, part: Part | None = None) -> Json: ...

    @abstractmethod
    def success(self, payload: Payload) -> Json:
        """A reply that no target gave."""

    @abstractmethod
    def word(self, failure: Failure) -> tuple[int, Json]:
        """The HTTP status and the message with which this protocol reports a failure."""

    @abstractmethod
    def rewritten(self, arguments: Json) -> Rewrite:
        """The request, with these arguments for its one call."""

    # The rest suit a request with one JSON reply.

    def ask(self, call: Call) -> Ask:
        return Ask(call.arguments)

    def decode(self, data: bytes) -> Json:
        return json_or_absent(data)

    def encode(self, message: Json) -> bytes:
        return json_bytes(message)

    def messages(self, data: Json) -> list[Json]:
        """The messages in one body or one event."""
        return [data] if type(data) is dict else []

    def answers(self, message: Json, call: Call) -> bool:
        return True

    def parts_of(self, message: Json) -> dict[Part, Payload]:
        return {}

    @staticmethod
    def without_envelope(message: Json) -> Json:
        """What a message with no payload says, such as its error."""
        return message

    def readdressed(self, message: Json, address_of: Callable[[str], str]) -> Json:
        return message

    # For a protocol that folds.

    def ends_stream(self, data: bytes) -> bool:
        return False

    def folded(self, events: Sequence[bytes], raw: bytes) -> Json:
        """The one message that these events' data make. ABSENT if they stop short of one."""
        return ABSENT

    def unfolded(self, message: Json) -> bytes:
        return event_bytes(message)

    # For a protocol in which a server lists tools, asks back, or answers later.

    def awaits_agent(self, message: Json) -> bool:
        """Whether the server will not go on until the agent has seen this message."""
        return False

    def follow_up_key(self, call: Call, message: Json) -> str | None:
        """For a deferred call, the key under which its result will turn up."""
        return None

    def followed_up(self, message: Json) -> str | None:
        """The key of the earlier call that this message settles, if it settles one."""
        return None

    def listed_tools(self, message: Json) -> list[Tool]:
        return []

    def without_output_schemas(self, message: Json) -> Json:
        return message
