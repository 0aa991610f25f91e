"""One module for each kind of target."""

from collections.abc import Callable

from chaosstudio.data.jsondata import ABSENT, Json, json_or_absent
from chaosstudio.domain.document import Document
from chaosstudio.domain.events import Body, Event
from chaosstudio.domain.reply import Payload
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.protocols.a2a import A2aDialogue
from chaosstudio.protocols.base import Dialogue
from chaosstudio.protocols.http import HttpDialogue
from chaosstudio.protocols.mcp import McpDialogue
from chaosstudio.protocols.models import AnthropicDialogue, OpenAiDialogue

PROTOCOLS: dict[str, type[Dialogue]] = {
    "mcp": McpDialogue,
    "http": HttpDialogue,
    "openai": OpenAiDialogue,
    "anthropic": AnthropicDialogue,
    "a2a": A2aDialogue,
}


def data_in(kind: str, body: Body | None) -> Json:
    """The tool's data in a recorded response, or its bare text if that is no whole message."""
    if body is None:
        return None
    message = json_or_absent(body.text)
    return data_in_message(kind, body.text if message is ABSENT else message)


def data_reader(scenario: ScenarioSpec) -> Callable[[Event], Json]:
    """Finds the tool's true data in the events of this scenario."""
    kinds = scenario.kinds
    return lambda event: data_in(
        kinds[event.start.target], event.outcome.upstream_response if event.outcome else None
    )


def data_in_message(kind: str, message: Json) -> Json:
    protocol = PROTOCOLS[kind]
    payload = protocol.payload_of(message)
    return protocol.without_envelope(message) if payload == Payload() else Document(payload).content
