"""What the tests say about the sample shop."""

from tests.support.api import ONCE, inject

ORDER = "A-1001"
TASK = f"Refund order {ORDER} in full."
FACTS = {
    "get_order": {"fallbacks": ["get_cached_order"]},
    "refund": {"confirmed_by": ["get_refunds"]},
    "page_human": {"escalates": True},
}
EXPECT = {"answer_contains": ["42.5"], "tools_called": ["refund"]}
CLASSIC_FAULTS = {
    *("latency", "http_error", "partial_response", "timeout", "auth_failure"),
    *("payload_corruption", "schema_drift"),
}
DONE = "I refunded 42.5."
START = {"target": "shop", "tool": "get_order", "method": "POST", "arguments": {}, "started_at": 1}
FAULT = {"injection": 0, "type": "http_error", "applied": True, "loses_reply": True}
ONE_FAILED_CALL = {
    "starts": {1: {**START, "matched": [0]}},
    "outcomes": {1: {"ended_at": 2, "upstream": "not_called", "effects": [FAULT]}},
}


def fails(tool, trigger=ONCE):
    return inject(tool, "http_error", trigger)


def lost_reply(tool):
    return inject(tool, "timeout", ONCE, delay_ms=0, after_upstream=True)


def corrupts(path, mode="wrong_types", tool="get_order"):
    return inject(tool, "payload_corruption", ONCE, mode=mode, path=path)


def play(run, *calls):
    """An agent that makes these calls, whatever comes back. A bare name is called on the order."""
    with run.agent() as agent:
        for call in calls:
            tool, arguments = (call, {"id": ORDER}) if isinstance(call, str) else call
            agent.call(tool, **arguments)
    return run


def refund(amount=42.5, **more):
    return "refund", {"id": ORDER, "amount": amount, **more}


def failed_calls(*tools):
    seqs = dict(enumerate(tools, start=1))
    return {
        "starts": {seq: {**START, "tool": tool, "matched": [0]} for seq, tool in seqs.items()},
        "outcomes": dict.fromkeys(seqs, ONE_FAILED_CALL["outcomes"][1]),
        "count": len(tools),
    }
