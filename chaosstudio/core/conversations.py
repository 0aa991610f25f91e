"""What makes two requests to a model the same call."""

from chaosstudio.core.jsondata import Json

_FIELDS = ("system", "instructions", "messages", "input", "prompt", "previous_response_id")


def conversation_in(request: Json) -> dict[str, Json]:
    """Without the settings, which a retry may change."""
    return {
        name: request[name] for name in _FIELDS if isinstance(request, dict) and name in request
    }
