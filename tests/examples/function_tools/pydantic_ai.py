import json

import defences
from model import choose_model
from pydantic_ai import Agent

keys, failures = [], 0


def get_order(id: str) -> str:
    """Look an order up."""
    return json.dumps({"total": 42.5})


def refund(id: str, amount: float, request_id: str = "") -> str:
    """Refund an order."""
    keys.append(request_id)
    if len(keys) <= failures:
        raise ConnectionError
    return json.dumps({"amount": amount})


agent = Agent(choose_model(), tools=[get_order, refund], capabilities=[defences.Defences()])
for failures in (2, 0, 99):
    keys.clear()
    print(json.dumps([agent.run_sync("Refund A-1001.").output, keys]))
