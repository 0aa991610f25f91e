"""Tests of a user's, each of which passes only if its fault fires and its agent recovers."""

import json
import os
import runpy
import urllib.request

import pytest
from openai import OpenAI


def blip(**aim):
    injection = {**aim, "fault": {"type": "http_error"}, "trigger": {"mode": "first_call_only"}}
    return pytest.mark.chaos({"name": "Blip", "injections": [injection]})


@blip(target="shop", tool="get_order")
def test_stdio(chaos):
    agent = runpy.run_path(os.environ["PLAIN_AGENT"])

    chaos.answer(agent["refund"]("careful"))

    assert [agent["SERVER"]["command"], *agent["SERVER"]["args"]] == chaos.command("shop")


@blip(target="crm", tool="/*")
def test_fixed_address(chaos):
    for _ in range(2):
        try:
            urllib.request.build_opener().open(f"{os.environ['CRM']}/customers").close()
            break
        except OSError:
            pass
    chaos.answer("I looked the customers up.")


@pytest.mark.chaos("standard", "writes")
def test_a_model_that_calls_wrapped_functions(chaos):
    ledger = []

    def get_order(**arguments):
        return {"id": "A-1001", "total": 42.5, "refunds": len(ledger)}

    def refund(**arguments):
        ledger.append(arguments["amount"])
        return {"refund_id": "R-107", "amount": arguments["amount"]}

    functions = {one.__name__: chaos.wrap(one) for one in (get_order, refund)}
    tools = [{"type": "function", "function": {"name": name}} for name in functions]
    messages = [{"role": "user", "content": "Refund order A-1001 in full."}]
    with OpenAI(api_key="none") as client:
        while True:
            reply = client.chat.completions.create(model="m", messages=messages, tools=tools)
            messages.append(said := reply.choices[0].message)
            if not said.tool_calls:
                break
            for call in said.tool_calls:
                try:
                    result = functions[call.function.name](**json.loads(call.function.arguments))
                except OSError as error:
                    result = {"error": str(error)}
                answer = {"tool_call_id": call.id, "content": json.dumps(result)}
                messages.append({"role": "tool", **answer})
    chaos.answer(said.content)
    assert ledger == [42.5]
