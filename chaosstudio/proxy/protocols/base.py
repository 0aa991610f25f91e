"""What the proxy needs from a protocol: name the call, find the payload, word an error."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from chaosstudio.core.events import Upstream
from chaosstudio.core.jsondata import Json
from chaosstudio.core.reply import Failure, Payload
from chaosstudio.core.tools import Tool

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-([0-9a-f]{16})-")


@dataclass(eq=False, slots=True)
class Call:
    """A call as a request names it."""

    id: Json
    tool: str
    arguments: Json
    step: int | None
    request_key: str
    """The same for a later request that cancels this one, or brings its reply."""
    span_id: str = ""


def span_in(traceparent: Json) -> str:
    found = isinstance(traceparent, str) and _TRACEPARENT.match(traceparent.strip().lower())
    return found[1] if found else ""


def parse_step(given: Json) -> int | None:
    text = str(given).strip() if type(given) in (int, str) else ""
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None


class Dialogue(ABC):
    """One HTTP request to a target, and the messages that answer it."""

    calls: Sequence[Call] = ()
    cancelled: Sequence[str] = ()
    """The request keys of earlier calls that this request gives up on."""
    unfaultable: str | None = None
    """Why no fault can be put into this request, if none can."""
    lists_tools = False
    follows_up = False
    """Whether the response may hold the result of an earlier call."""
    closing_cancels = False
    """Whether hanging up means "stop working on it"."""

    @property
    def bears_on_a_run(self) -> bool:
        return bool(self.calls or self.cancelled or self.lists_tools or self.follows_up)

    @abstractmethod
    def __init__(self, target: str, method: str, headers: Mapping[str, str], body: Json) -> None:
        """`body` is ABSENT when the request holds no JSON."""

    @abstractmethod
    def messages(self, data: Json) -> list[Json]:
        """The messages in one body or one event."""

    @abstractmethod
    def answers(self, message: Json, call: Call) -> bool: ...

    @abstractmethod
    def awaits_agent(self, message: Json) -> bool:
        """Whether the server will not go on until the agent has seen this message."""

    @abstractmethod
    def result_of(self, message: Json) -> Upstream: ...

    @abstractmethod
    def follow_up_key(self, call: Call, message: Json) -> str:
        """For a deferred call, the key under which its result will turn up."""

    @abstractmethod
    def followed_up(self, message: Json) -> str | None:
        """The key of the earlier call that this message settles, if it settles one."""

    @abstractmethod
    def listed_tools(self, message: Json) -> list[Tool]: ...

    @abstractmethod
    def without_output_schemas(self, message: Json) -> Json: ...

    @staticmethod
    @abstractmethod
    def payload_of(message: Json) -> Payload: ...

    @staticmethod
    @abstractmethod
    def with_payload(message: Json, payload: Payload) -> Json: ...

    @staticmethod
    @abstractmethod
    def without_envelope(message: Json) -> Json:
        """What a message with no payload says, such as its error."""

    @abstractmethod
    def word(self, failure: Failure) -> tuple[int, Json]:
        """The HTTP status and the message with which this protocol reports a failure."""
