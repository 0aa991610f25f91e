"""Reading the conversation out of a request to a model."""

from chaosstudio.data.jsondata import Json, leaves

_FIELDS = ("system", "instructions", "messages", "input", "prompt", "previous_response_id")


def conversation_in(request: Json) -> dict[str, Json]:
    """The request's conversation, without the settings that a retry may change."""
    return {
        name: request[name] for name in _FIELDS if isinstance(request, dict) and name in request
    }


def last_message_in(conversation: dict[str, Json]) -> str:
    """The longest text in the conversation's last turn."""
    turns = conversation.get("messages") or conversation.get("input")
    last = turns[-1] if isinstance(turns, list) else turns
    return max((text for _, text in leaves(last) if isinstance(text, str)), key=len, default="")


def contains_text(conversation: dict[str, Json], words: str) -> bool:
    return any(isinstance(text, str) and words in text for _, text in leaves(conversation))
