"""A stdio MCP server on the standard library alone, which starts at once."""

import json
import sys

DATA = {
    "get_order": {"id": "A-1001", "customer": "C-17", "total": 42.5, "status": "delivered"},
    "refund": {"order": "A-1001", "amount": 42.5},
}


def result_of(message):
    if message["method"] == "tools/call":
        data = DATA.get(message["params"]["name"], DATA["refund"])
        return {"content": [{"type": "text", "text": json.dumps(data)}]}
    refund = {"name": "refund", "annotations": {"readOnlyHint": False}}
    return {"tools": [{"name": "get_order"}, refund, *({"name": name} for name in sys.argv[1:])]}


for message in map(json.loads, sys.stdin):
    if "id" in message:
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result_of(message)}
        sys.stdout.write(json.dumps(reply) + "\n")
        sys.stdout.flush()
