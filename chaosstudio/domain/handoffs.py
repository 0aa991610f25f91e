"""The names of the calls that one agent makes to another."""

AGENT_CARD = "agent_card"
HANDOFFS = "Send*Message"
"""A glob for the calls that give a peer work."""
HANDOFF, *HANDOFF_ALIASES = "SendMessage", "SendStreamingMessage", "message/send", "message/stream"

METHODS = {
    "SendMessage": "message/send",
    "SendStreamingMessage": "message/stream",
    "GetTask": "tasks/get",
    AGENT_CARD: AGENT_CARD,
    "ListTasks": "tasks/list",
    "CancelTask": "tasks/cancel",
    "SubscribeToTask": "tasks/resubscribe",
}
"""The A2A 0.3 name of each method, by its 1.0 name, under which it is recorded."""


def names_of(method: str) -> tuple[str, str]:
    return method, METHODS.get(method, method)
