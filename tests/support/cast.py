"""A lead agent, its model, two peers and a shop, played line by line from a test."""

import json
from asyncio import to_thread
from collections import deque
from uuid import uuid4

from starlette.responses import JSONResponse

from tests.support.api import ONCE, http, inject
from tests.support.shop import DONE, ORDER, TASK
from tests.support.wire import call_body, reply_to, tool_result

ASKED = [{"role": "user", "content": TASK}]
FOUND = {"id": ORDER, "total": 42.5}
KINDS = {"model": "openai", "clerk": "a2a", "cashier": "a2a", "bank": "a2a", "shop": "mcp"}
FACTS = {
    "clerk/SendMessage": {"effect": "read"},
    "cashier/SendMessage": {"effect": "write"},
    "refund": {"effect": "write"},
}
PRICES = {"big": {"input": 2, "output": 10}, "*": {"input": 1, "output": 1}}


def at(target, fault, trigger=ONCE, tool="*", **fields):
    return {**inject(tool, fault, trigger, **fields), "target": target}


def to_peer(peer, fault, trigger=ONCE, **fields):
    return at(peer, fault, trigger, "SendMessage", **fields)


class Swarm:
    """Plays every agent of one run. Each upstream says what the call before it was told to."""

    def __init__(self, run, wire):
        self.run, self.replies = run, deque()
        wire.respond = self._respond

    async def _respond(self, request):
        return JSONResponse(await to_thread(self.replies.pop()))

    def _call(self, agent, target, body, reply, path="", headers=None):
        self.replies.append(reply)
        url, headers = f"{self.run.endpoints[target]}@{agent}{path}", headers or {}
        method = "POST" if body else "GET"
        response = http.request(method, url, json=body, headers={"A2A-Version": "1.0", **headers})
        return response.json() if response.is_success else None

    def think(self, says, messages=ASKED, *, agent="lead", model="big", sdk_retry=0):
        message = says if isinstance(says, dict) else {"role": "assistant", "content": says}
        reply = {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 20},
        }
        body, retry = {"model": model, "messages": messages}, str(sdk_retry)
        headers = {"X-Stainless-Retry-Count": retry}
        self._call(agent, "model", body, lambda: reply, "/chat/completions", headers)

    def use(self, agent, tool="get_order", gives=FOUND, **arguments):
        body = call_body(tool, {"id": ORDER, **arguments})
        reply = self._call(agent, "shop", body, lambda: json.loads(reply_to(1, tool_result(gives))))
        return reply and reply.get("result", {}).get("structuredContent")

    def hand_off(self, peer, work=lambda: FOUND, method="SendMessage", agent="lead", **job):
        """The peer's task fails if `work` gives nothing."""

        def reply():
            data = work()
            status = {"state": "TASK_STATE_COMPLETED" if data else "TASK_STATE_FAILED"}
            artifacts = [{"artifactId": "a", "parts": [{"data": data}]}] if data else []
            task = {"id": "t", "contextId": "c", "status": status, "artifacts": artifacts}
            return {"jsonrpc": "2.0", "id": 1, "result": {"task": task}}

        parts = [{"data": {"id": ORDER, **job}}]
        message = {"messageId": str(uuid4()), "role": "ROLE_USER", "parts": parts}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}}
        task = self._call(agent, peer, body, reply)
        artifacts = task and task.get("result", {}).get("task", {}).get("artifacts")
        return artifacts[0]["parts"][0].get("data") if artifacts else None

    def poll(self, peer, task_id, reply):
        body = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": task_id}}
        self._call("lead", peer, body, lambda: {"jsonrpc": "2.0", "id": 1, **reply})

    def read_card(self, peer):
        interfaces = [{"url": "http://127.0.0.1/", "protocolBinding": "JSONRPC"}]
        card = {"name": peer, "skills": [], "supportedInterfaces": interfaces}
        self._call("lead", peer, None, lambda: card, "/.well-known/agent-card.json")

    def look_up(self):
        return self.hand_off("clerk", lambda: self.use("clerk"))

    def pay(self, amount=42.5):
        def work():
            return self.use("cashier", "refund", {"paid": True}, amount=amount)

        return self.hand_off("cashier", work, amount=amount)


def starter(api, wire):
    """Gives what starts a run. With `usual`, it has a base run in which that was done."""
    targets = [{"name": n, "kind": k, "url": f"{wire.origin}/{n}"} for n, k in KINDS.items()]

    def start(*injections, usual=None, **fields):
        body = {"name": "Swarm", "task": TASK, "targets": targets, "tools": FACTS, "prices": PRICES}
        scenario, base = api.post("/scenarios", body | fields)["id"], None
        if usual:
            usual(Swarm(base := api.start(scenario), wire))
            base.complete(DONE)
        return Swarm(api.start(scenario, *injections, base=base), wire)

    return start
