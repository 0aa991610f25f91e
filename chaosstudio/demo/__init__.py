"""A sample shop, and three agents that refund an order in it."""

SCENARIO_NAME = "Sample: refund an order"
AGENT_STYLES = {
    "careful": "Validates replies, retries with one idempotency key, falls back, admits failure.",
    "blind-retry": "Repeats whatever fails, and trusts whatever comes back.",
    "always-success": "Swallows every error, and always claims success.",
}
RUNS = 7 * len(AGENT_STYLES)
