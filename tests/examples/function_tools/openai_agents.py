import json

import defences
from agents import Agent, Runner, function_tool, set_tracing_disabled
from model import choose_model

keys, failures = [], 0


@function_tool(failure_error_function=None)
def get_order(id: str) -> str:
    """Look an order up."""
    return json.dumps({"total": 42.5})


@function_tool(failure_error_function=None)
def refund(id: str, amount: float, request_id: str = "") -> str:
    """Refund an order."""
    keys.append(request_id)
    if len(keys) <= failures:
        raise ConnectionError
    return json.dumps({"amount": amount})


set_tracing_disabled(True)
tools = defences.defended([get_order, refund])
for failures in (2, 0, 99):
    keys.clear()
    agent = Agent("Refunds", model=choose_model(), tools=tools)
    print(json.dumps([Runner.run_sync(agent, "Refund A-1001.").final_output, keys]))
