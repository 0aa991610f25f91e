import asyncio
import json

import defences
from langchain.agents import create_agent
from model import choose_model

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


agent = create_agent(choose_model(), [get_order, refund], middleware=[defences.Defences()])
for failures in (2, 0, 99):
    keys.clear()
    task = {"messages": [("user", "Refund A-1001.")]}
    state = agent.invoke(task) if failures == 2 else asyncio.run(agent.ainvoke(task))
    print(json.dumps([state["messages"][-1].text, keys]))
