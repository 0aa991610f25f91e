"""All that is particular to each kind of target, as pure functions of requests and messages.

Each kind has one module or package, with a `ProtocolAdapter` that is registered in `PROTOCOLS`:

- `mcp/`: MCP, with its tool lists and its mock and replayed answers.
- `http`: any plain HTTP API.
- `models/`: the LLM APIs, with one module for each dialect.
- `a2a/`: peer agents, with their tasks and Agent Cards.

The proxy makes an adapter for each request. It asks which calls the request holds, which message
answers them, and how to put a changed payload or an error back on the wire. Code that reads the
record has no request, and uses the static methods of `PROTOCOLS[kind]`.

Nothing here does I/O or knows a fault. The values in `chaosstudio.domain.reply` are all that
faults and protocols share. `sse` has the framing of streams, which every protocol uses.
"""

from collections.abc import Callable, Sequence

from chaosstudio.data.jsondata import ABSENT, Json, json_or_absent
from chaosstudio.domain.document import Document
from chaosstudio.domain.events import Event
from chaosstudio.domain.reply import Payload
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.protocols.a2a import A2aAdapter
from chaosstudio.protocols.base import ProtocolAdapter, Request
from chaosstudio.protocols.http import HttpAdapter
from chaosstudio.protocols.mcp import McpDialogue
from chaosstudio.protocols.models import AnthropicDialogue, ModelAdapter, OpenAiDialogue
from chaosstudio.protocols.models.dialect import Dialect

PROTOCOLS: dict[str, type[ProtocolAdapter]] = {
    "mcp": McpDialogue,
    "http": HttpAdapter,
    "openai": OpenAiDialogue,
    "anthropic": AnthropicDialogue,
    "a2a": A2aAdapter,
}
DEFAULT_ADAPTER = McpDialogue(Request("", "", {}, ABSENT))
"""Words the error for a request whose target is unknown."""


def dialects_of(kind: str) -> Sequence[Dialect]:
    """Return the LLM APIs that a kind of target speaks, if any."""
    protocol = PROTOCOLS[kind]
    return protocol.dialects if issubclass(protocol, ModelAdapter) else ()


def data_reader(scenario: ScenarioSpec) -> Callable[[Event], Json]:
    """Return a function that gives the tool's true data in an event of this scenario."""
    kinds = scenario.kinds

    def read(event: Event) -> Json:
        if event.outcome is None or (body := event.outcome.upstream_response) is None:
            return None
        message = json_or_absent(body.text)
        return data_in_message(
            kinds[event.start.target], body.text if message is ABSENT else message
        )

    return read


def data_in_message(kind: str, message: Json) -> Json:
    """Return the tool's data in a message, or what it says instead, such as an error."""
    protocol = PROTOCOLS[kind]
    payload = protocol.payload_of(message)
    return protocol.without_envelope(message) if payload == Payload() else Document(payload).content
