"""What the judge, the engine and the pages may ask of a protocol, with no request at hand."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, Literal, NamedTuple

from chaosstudio.credentials.search import credentials_in_data
from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.events import Body
from chaosstudio.domain.operations import Operation
from chaosstudio.domain.operations.statements import tool_operation
from chaosstudio.domain.recording import RecordedReply
from chaosstudio.domain.reply import Payload
from chaosstudio.domain.report import RunOutcome
from chaosstudio.domain.tools import Tool, name_matches, tool_matches

Symptom = Literal["status", "reset", "cut", "garbled", "damaged"]
"""How a fault looks to a client library."""
MODEL_CLIENT = "model client: "
"""Stands before the User-Agent of a model's client, which gives no name."""


class Library(Record):
    name: str
    behaviour: str
    remedy: str
    ends_the_session: bool = False
    """Whether it closes the session, so that no defence around the call can work."""


class DiscoveryFailed(Exception):
    """A target's tools could not be listed. The message says why."""


class Unsupported(DiscoveryFailed):
    """No second try will help."""


class NeedsSignIn(DiscoveryFailed):
    """The server lists its tools only to a client that has signed in with OAuth."""


class HttpReply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    chunks: Iterator[bytes]


Fetch = Callable[[str, dict[str, str], Json], AbstractContextManager[HttpReply]]
"""Sends a method, headers and a JSON body to a target. Raises DiscoveryFailed."""
Converse = Callable[[Json], Iterator[Json]]
"""Sends a message to a server on stdio, and gives the messages that it writes from then on."""


class ProtocolRules(ABC):
    """A protocol's rules for names, effects and stored replies. The defaults suit named tools."""

    label: ClassVar[str]
    """What a page calls a target of this kind."""
    url_hint: ClassVar[str]
    has_named_tools: ClassVar[bool] = False
    """Whether a model calls its tools by name, with arguments that a schema lists."""
    has_oauth: ClassVar[bool] = False
    """Whether a client learns how to sign in from the server's resource metadata (RFC 9728)."""
    has_tool_list: ClassVar[bool] = False
    """Whether a server lists its tools, with their schemas and effects."""
    session_header: ClassVar[str] = ""
    """The header that names a session. A server with one can also run on stdio."""
    calls_are_paths: ClassVar[bool] = False
    """Whether a call is named by its HTTP method and path."""
    only_posts: ClassVar[bool] = False
    fixed_tools: ClassVar[Sequence[str]] = ()
    """The tools of every target, if the protocol prescribes them."""
    handoff_tool: ClassVar[str | None] = None
    """The tool that gives a peer work."""
    card_tool: ClassVar[str | None] = None
    """The call in which a peer describes itself. It is no part of the task."""
    methods: ClassVar[Mapping[str, Sequence[str]]] = {}
    """The requests that are calls only in a run that aims at them, with all that then count."""
    setup_methods: ClassVar[Sequence[str]] = ()
    """Those of `methods` that prepare for the task, and are no part of it."""
    list_method: ClassVar[str | None] = None
    """The one of `methods` that lists the tools."""
    sample_write: ClassVar[str] = "send"
    """A tool that stands for any write, where a target's tools are not known."""
    key_advice: ClassVar[str] = ""
    """A sentence on where an idempotency key goes, if that is not an argument."""

    # Names

    @staticmethod
    def tool_name(method: str, tool: str) -> str:
        """Return the name by which the judge and the scenario know a recorded tool."""
        return tool

    @staticmethod
    def shown_name(target: str, name: str) -> str:
        return name

    @staticmethod
    def tool_matches(pattern: str, target: str, name: str) -> bool:
        """Whether a name, a glob or `target/name` in a scenario means this tool."""
        return tool_matches(pattern, target, name)

    @staticmethod
    def injection_matches(pattern: str, tool: str) -> bool:
        """Whether an injection's name or glob means this recorded tool."""
        return name_matches(pattern, tool)

    @staticmethod
    def ids_in(name: str) -> list[str]:
        """Return the ids that are part of a tool's name."""
        return []

    @staticmethod
    def without_ids(name: str, placeholder: str = "{id}") -> str:
        return name

    # Calls and replies

    @staticmethod
    def implied_operation(name: str) -> Operation:
        """Return what a tool does, as far as its name tells."""
        return tool_operation(name)

    @staticmethod
    def implied_facts(name: str) -> dict[str, object]:
        """Return the fields of `ToolFacts`, other than the effect, that a tool's name implies."""
        return {}

    @staticmethod
    def content_of(arguments: Json) -> Json:
        """Return a call's arguments, without the settings that a retry may change."""
        return arguments

    @staticmethod
    @abstractmethod
    def payload_of(message: Json) -> Payload:
        """Return the tool's data in a reply."""

    @staticmethod
    def without_envelope(message: Json) -> Json:
        """Return what a message with no payload says, such as its error."""
        return message

    @staticmethod
    def credentials_in(arguments: Json) -> list[str]:
        return credentials_in_data(arguments)

    @staticmethod
    def created_ids(reply: Body) -> dict[object, Json] | None:
        """Return the ids of what a call created, by place. None if only its data can tell."""
        return None

    @staticmethod
    def recorded_reply(reply: Body) -> RecordedReply | None:
        """Return a reply in the form in which it is replayed, or None if it cannot be."""
        return None

    # Clients and servers

    @classmethod
    @abstractmethod
    def snippets(cls, urls: Mapping[str, str], tools: Sequence[Tool]) -> list[tuple[str, str]]:
        """Return the title and code of each way to connect to these targets, given by name."""

    @classmethod
    def agent_variables(
        cls, addresses: Mapping[str, str], given: Mapping[str, str]
    ) -> dict[str, str]:
        """Return the variables that point the usual client at these targets.

        `addresses` holds each target's own URL, by its URL on the proxy.
        """
        return {}

    @staticmethod
    def agent_files(
        urls: Mapping[str, str], commands: Mapping[str, Sequence[str]]
    ) -> dict[str, tuple[str, Json]]:
        """Return the name and content of each file that lists these targets, by its variable."""
        return {}

    @staticmethod
    def client_at_fault(
        client: str, symptom: Symptom, ending: RunOutcome | None, error: str
    ) -> Library | None:
        """Return the client library that is known to end a run like this after such a fault."""
        return None

    @staticmethod
    def tools_over_http(target: str, fetch: Fetch, redact: Callable[[Json], Json]) -> list[Tool]:
        raise NotImplementedError

    @staticmethod
    def tools_over_stdio(target: str, converse: Converse) -> list[Tool]:
        raise NotImplementedError
