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
"""Each as A2A 1.0 names it, which is how it is recorded, and as 0.3 did."""


def names_of(method: str) -> tuple[str, str]:
    return method, METHODS.get(method, method)
