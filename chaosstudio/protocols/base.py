"""The interface that every protocol implements, and the values that pass through it."""

import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chaosstudio.data.jsondata import ABSENT, Json, json_bytes, json_or_absent
from chaosstudio.data.wording import shortened
from chaosstudio.domain.events import Upstream
from chaosstudio.domain.mocks import MockReply
from chaosstudio.domain.recording import RecordedReply, Recording
from chaosstudio.domain.reply import Ask, Delivery, Failure, Part, Payload
from chaosstudio.domain.tools import Tool
from chaosstudio.protocols.rules import ProtocolRules
from chaosstudio.protocols.sse import event_bytes

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-([0-9a-f]{16})-")


class Request(NamedTuple):
    """A request to a target. Its path and query are still percent-encoded."""

    target: str
    method: str
    headers: Mapping[str, str]
    body: Json
    """ABSENT when it holds no JSON."""
    path: str = ""
    """Under the target's URL."""
    query: str = ""
    raw: bytes = b""
    received_at: float = 0


class Rewrite(NamedTuple):
    """The body and query to forward in place of a request's own."""

    body: bytes
    query: str


@dataclass(eq=False, slots=True)
class CallRequest:
    """One call that a request makes."""

    id: Json
    tool: str
    arguments: Json
    step: int | None = None
    request_key: str = ""
    """The same for a later request that cancels this one, or brings its reply."""
    span_id: str = ""
    by_sdk: bool = False
    hidden: bool = False
    is_method: bool = False
    """Its `tool` is one of the protocol's `methods`."""
    fetches_again: bool = False
    """It asks for the result of an earlier call, and does not run the tool."""
    called_as: str = ""
    """The name that the agent used, if a fault has renamed the tool."""


class FollowUp(NamedTuple):
    """A request for the result of a deferred call."""

    key: str
    id: Json = None
    request_key: str = ""
    runs_the_tool: bool = False
    """Whether the tool does its work now, as it does once a write is confirmed."""


KnownReplies = Mapping[CallRequest, RecordedReply | MockReply | None]
"""Each call's recorded or mock reply, or None if it has neither."""


class Response(NamedTuple):
    """What a mock or replayed target answers."""

    status: int
    body: bytes = b""
    content_type: str = "application/json"
    headers: Sequence[tuple[str, str]] = ()
    gaps: Sequence[str] = ()
    """A sentence on each thing but a call that the agent needed, and the recording lacks."""


class ProtocolAdapter(ProtocolRules):
    """Reads one request to a target, and reads and writes the messages that answer it."""

    calls: Sequence[CallRequest] = ()
    cancelled: Sequence[str] = ()
    """The request keys of earlier calls that this request gives up on."""
    session: str | None = None
    client = ""
    """The library that sent it, if that says so: its name and version, then its User-Agent."""
    credentials: Sequence[tuple[str, str]] = ()
    """The named credentials in its query or body."""
    declarations: Sequence[Json] = ()
    """The lists of tools and servers that it repeats each time, which may name more of them."""
    accepts_any_body = False
    """Whether it is recorded as a call even if its body cannot be read."""
    why_no_faults: str | None = None
    """Why no fault can be put into this request, if none can."""
    lists_tools = False
    follows_up = False
    """Whether the response may hold the result of an earlier call."""
    follow_up: FollowUp | None = None
    """Set if the request itself says which call's result it is for."""
    method_call: CallRequest | None = None
    """The request as a call to one of `methods`, if it is one."""
    awaits_tool_changes = False
    """Whether its response is a stream on which a change of the tools is announced."""
    request_key = ""
    """For such a request, the key under which it is cancelled."""
    closing_cancels = False
    """Whether hanging up means "stop working on it"."""
    reply_has_urls = False
    """Whether the reply holds URLs that must lead to the proxy."""
    bypass_warning = "A reply of '{target}' names a URL outside that target's."
    stream_is_one_reply = False
    """Whether a stream is one reply in many events, and not many messages."""
    wants_stream = False
    variant = ""
    """Which of the protocol's encodings it uses. A reply in one is of no use in another."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @property
    def concerns_a_run(self) -> bool:
        """Whether the request or its response may add to a run's record."""
        return bool(self.calls or self.cancelled or self.lists_tools or self.follows_up)

    def count_as_call(self, methods: Collection[str]) -> None:
        """Make a call of this request, if it is for one of these methods."""
        if self.method_call and self.method_call.tool in methods:
            self.calls = [self.method_call]

    @classmethod
    def base_path_in(cls, request: Request) -> str | None:
        """Return the path of the target's URL, if a request to some host is in this protocol."""
        return None

    # Every protocol implements these.

    @abstractmethod
    def result_of(self, message: Json, status: int = 200) -> Upstream:
        """Classify a reply: a success, the tool's own error, a deferral and so on."""

    @abstractmethod
    def with_payload(self, message: Json, payload: Payload, part: Part | None = None) -> Json:
        """Return the reply with this payload in place of its own, or of one part of it."""

    @abstractmethod
    def success(self, payload: Payload) -> Json:
        """Make a successful reply that no target gave."""

    @abstractmethod
    def error_reply(self, failure: Failure) -> tuple[int, Json]:
        """Return the HTTP status and the message with which this protocol reports a failure."""

    @abstractmethod
    def rewrite_request(self, arguments: Json) -> Rewrite:
        """Return the request with these arguments for its one call."""

    # These defaults suit a request with one JSON reply.

    def ask(self, call: CallRequest) -> Ask:
        """Return the part of a call that a fault may change."""
        return Ask(call.arguments)

    def decode(self, data: bytes) -> Json:
        return json_or_absent(data)

    def encode(self, message: Json) -> bytes:
        return json_bytes(message)

    def edit_body(self, data: bytes, true: Json, changed: Json) -> bytes:
        """Return a body that held the message `true`, with `changed` in its place."""
        return self.encode(changed)

    def messages(self, data: Json) -> list[Json]:
        """Return the messages in one decoded body or event."""
        return [data] if type(data) is dict else []

    def answers(self, message: Json, call: CallRequest) -> bool:
        return True

    def payload_to_damage(self, message: Json) -> Payload:
        """Return what faults work on, and `with_payload` puts back."""
        return self.payload_of(message)

    def parts_of(self, message: Json) -> dict[Part, Payload]:
        return {}

    def with_proxy_urls(self, message: Json, proxy_url_of: Callable[[str], str]) -> Json:
        return message

    # For a protocol whose stream is one reply.

    def ends_stream(self, data: bytes) -> bool:
        return False

    def join_stream(self, events: Sequence[bytes], raw: bytes) -> Json:
        """Return the one message that these events' data make, or ABSENT if they stop short."""
        return ABSENT

    def as_stream(self, message: Json) -> bytes:
        return event_bytes(message)

    def edit_stream(self, raw: bytes, true: Json, changed: Json) -> bytes:
        """Return a stream that made the message `true`, edited in place to make `changed`."""
        return self.as_stream(changed)

    # For a protocol in which a server lists tools, asks back, or answers later.

    def awaits_agent(self, message: Json) -> bool:
        """Whether the server will not go on until the agent has seen this message."""
        return False

    def follow_up_key(self, call: CallRequest, message: Json) -> str | None:
        """Return the key under which a deferred call's result will turn up."""
        return None

    def followed_up(self, message: Json) -> str | None:
        """Return the key of the earlier call that this message settles, if it settles one."""
        return None

    def listed_tools(self, message: Json) -> list[Tool]:
        return []

    def without_output_schemas(self, message: Json) -> Json:
        return message

    # For a protocol whose list of tools can change.

    @property
    def tool_named(self) -> str:
        """The tool that the request names, if it names one."""
        return ""

    @property
    def takes_notices(self) -> bool:
        """Whether the response may be a stream, with a notice before the reply."""
        return False

    def with_changed_tools(self, message: Json, new_names: Mapping[str, str | None]) -> Json:
        """Return a reply as it is from a server that renames these tools, or removes them."""
        return message

    def with_tool_named(self, name: str) -> "ProtocolAdapter":
        """Return the adapter of the same request to another tool."""
        raise NotImplementedError

    def unknown_tool(self, call: CallRequest) -> Json:
        """Return the reply of a server that has no such tool."""
        raise NotImplementedError

    def tools_changed(self) -> Json:
        """Return the notice that the tools have changed, or None if this request gets none."""
        return None

    # For a protocol whose targets can be mocked or replayed.

    def replay(self, recording: Recording, replies: KnownReplies) -> Response:
        """Answer the request in the target's place."""
        raise NotImplementedError

    def unrecorded_reply(self, call: CallRequest, delivery: Delivery) -> tuple[int, Json]:
        message = (
            f"Chaos Studio has no recording of this call to {shortened(call.tool)}, and the "
            f"target '{self.request.target}' is not live. Record or write its reply."
        )
        return self.error_reply(Failure(501, message, delivery))


def span_id_in(traceparent: Json) -> str:
    found = isinstance(traceparent, str) and _TRACEPARENT.match(traceparent.strip().lower())
    return found[1] if found else ""


def parse_step(given: Json) -> int | None:
    if type(given) not in (int, str):
        return None
    text = str(given).strip()
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None
