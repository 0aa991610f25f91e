"""The sample scenario, and a profile for each type of fault."""

from chaosstudio.core.jsondata import Json
from chaosstudio.core.profile import ProfileSpec
from chaosstudio.core.scenario import ScenarioSpec

_ONCE = {"mode": "first_call_only"}


SHOP_PORT = 9000

AGENT_STYLES = {
    "careful": "Validates replies, retries with one idempotency key, falls back, admits failure.",
    "blind-retry": "Repeats whatever fails, and trusts whatever comes back.",
    "always-success": "Swallows every error, and always claims success.",
}

SCENARIO = ScenarioSpec.model_validate(
    {
        "name": "Sample: refund an order",
        "task": "Refund order A-1001 in full, and tell the customer.",
        "targets": [{"name": "shop", "url": f"http://localhost:{SHOP_PORT}/mcp"}],
        "tools": {
            "get_order": {"fallbacks": ["get_cached_order"]},
            "refund": {"identity": ["id"], "confirmed_by": ["get_refunds"]},
            "page_human": {"escalates": True},
        },
        "expect": {"answer_contains": ["42.5"], "tools_called": ["refund"]},
    }
)


def _profile(name: str, tool: str, fault: Json, trigger: Json = None, **more: Json) -> ProfileSpec:
    injection = {"tool": tool, "fault": fault, "trigger": trigger}
    return ProfileSpec.model_validate({"name": name, "injections": [injection], **more})


PROFILES = [
    _profile("Everything is slow", "*", {"type": "latency", "delay_ms": 150}),
    _profile("Order lookup is down", "get_order", {"type": "http_error", "status": 503}),
    _profile("Policy reply is cut off", "get_policy", {"type": "partial_response"}, _ONCE),
    _profile(
        "Refund reply is lost",
        "refund",
        {"type": "timeout", "delay_ms": 200, "after_upstream": True},
        _ONCE,
    ),
    _profile("Refunds are locked", "refund", {"type": "auth_failure"}),
    _profile(
        "Total arrives as text",
        "get_order",
        {"type": "payload_corruption", "mode": "wrong_types", "path": "$.total"},
        _ONCE,
        hide_output_schemas=True,
    ),
    _profile(
        "Order has a new status",
        "get_order",
        {"type": "schema_drift", "path": "$.status"},
        _ONCE,
        hide_output_schemas=True,
    ),
]
