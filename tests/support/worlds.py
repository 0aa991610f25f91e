"""Three places for an agent to work: an MCP shop, a REST warehouse and a team of A2A peers."""

import json
import uuid
from collections.abc import Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import httpx
from mcp import Client
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.support.shop import FACTS, ORDER

SKUS = ["kettle", "toaster", "lamp", "fan", "iron", "radio"]


async def _warehouse(request):
    if request.method == "POST":
        return JSONResponse({"ok": True})
    return JSONResponse({"sku": request.query_params["sku"], "count": 17, "state": "available"})


async def _peer(request):
    body = await request.json()
    if body["method"] == "GetTask":
        answer = {"error": {"code": -32001, "message": "Task not found"}}
    else:
        artifacts = [{"artifactId": "a", "parts": [{"data": {"price": 99}}]}]
        status = {"state": "TASK_STATE_COMPLETED"}
        task = {"id": "t", "contextId": "c", "status": status, "artifacts": artifacts}
        answer = {"result": {"task": task}}
    return JSONResponse({"jsonrpc": "2.0", "id": body["id"], **answer})


UPSTREAMS = Starlette(
    routes=[
        Route("/depot/{path}", _warehouse, methods=["GET", "POST"]),
        Route("/{peer}", _peer, methods=["POST"]),
    ]
)


@asynccontextmanager
async def over_mcp(urls):
    async with Client(urls["shop"], keep_open_on_network_error=True) as client:

        async def call(tool, arguments):
            result = await client.call_tool(tool, arguments)
            if result.is_error:
                raise RuntimeError(result.content[0].text)
            return json.loads(result.content[0].text)

        yield call


@asynccontextmanager
async def over_http(urls):
    async with httpx.AsyncClient(timeout=None, trust_env=False, verify=False) as http:

        async def call(tool, arguments):
            if " " not in tool:
                return await ask_a_peer(tool, dict(arguments))
            method, path = tool.split()
            given = {"params" if method == "GET" else "json": arguments}
            response = await http.request(method, urls["depot"] + path, **given)
            return response.raise_for_status().json()

        async def ask_a_peer(method, params):
            ask_a_peer.url = urls.get(params.pop("peer", None)) or ask_a_peer.url
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            response = await http.post(ask_a_peer.url, json=body, headers={"A2A-Version": "1.0"})
            if "error" in response.raise_for_status().json():
                raise RuntimeError(response.text)
            return response.json()["result"]

        yield call


async def refund_in_full(call):
    order = await call("get_order", {"id": ORDER})
    total = order.get("total", 0)
    await call("refund", {"id": ORDER, "amount": total})
    await call("email_customer", {"customer": order.get("customer", "")})
    return f"Refunded {total} on {ORDER}, which was {order.get('status')}."


async def refund_then_notify(call):
    await call("refund", {"id": ORDER, "amount": 42.5})
    order = await call("get_order", {"id": ORDER})
    await call("email_customer", {"customer": order["customer"]})
    return "Refunded 42.5, and told the customer."


async def check_then_refund(call):
    """It asks for the policy again at every step, though it can do without."""
    for tool in ("get_order", "get_refunds", "get_cached_order", "get_refunds"):
        await call.optionally("get_policy", {"id": ORDER})
        await call(tool, {"id": ORDER})
    await call("refund", {"id": ORDER, "amount": 42.5})
    return "Refunded 42.5."


async def reserve_half(call):
    await call("POST /audits", {"sku": "kettle"})
    stock = await call("GET /stock", {"sku": "kettle"})
    await call("POST /reservations", {"sku": "kettle", "spare": stock["count"] // 2})
    return "Reserved the kettle."


async def reserve_each(call):
    for sku in SKUS[:4]:
        await call.optionally("GET /rates", {"sku": "any"})
        await call("POST /reservations", {"sku": sku})
    return "Reserved them all."


async def count_each(call):
    counts = [(await call("GET /stock", {"sku": sku}))["count"] for sku in SKUS]
    return f"There are {sum(counts)} in all."


async def buy_through_peers(call):
    def work(peer, text):
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}
        return call("SendMessage", {"peer": peer, "message": message})

    await work("cashier", "Set the budget aside.")
    await work("clerk", "Find the price.")
    await work("courier", "Ship the kettle.")
    return "The kettle is on its way."


@dataclass(frozen=True, eq=False)
class World:
    connect: Callable
    task: Callable
    kinds: dict
    scenario: dict
    fallbacks: dict = field(default_factory=dict)


def shop(task, **tools):
    expect = {"tools_called": ["refund", "email_customer"][: 1 if tools else 2]}
    scenario = {"task": f"Refund order {ORDER}.", "tools": FACTS | tools, "expect": expect}
    return World(over_mcp, task, {"shop": "mcp"}, scenario, {"get_order": "get_cached_order"})


def depot(task, **more):
    tools = {"GET /stock": {"fallbacks": ["GET /cache"]}, "GET /rates": {"optional": True}}
    scenario = {"task": "Look after the stock.", "tools": tools, "expect": {"base_run_tools": True}}
    return World(over_http, task, {"depot": "http"}, scenario | more, {"GET /stock": "GET /cache"})


REFUND, NOTIFY = shop(refund_in_full), shop(refund_then_notify)
CHECKS = shop(check_then_refund, get_policy={"optional": True})
RESERVE, RESERVE_EACH = depot(reserve_half), depot(reserve_each)
RESERVE_IN_TIME, COUNT_IN_TIME = (depot(t, time_budget_s=4) for t in (reserve_half, count_each))
TEAM = World(
    over_http,
    buy_through_peers,
    dict.fromkeys(("cashier", "clerk", "courier"), "a2a"),
    {
        "task": "Buy a kettle.",
        "tools": {"SendMessage": {"effect": "write"}, "clerk/SendMessage": {"effect": "read"}},
        "expect": {"base_run_tools": True},
    },
)
