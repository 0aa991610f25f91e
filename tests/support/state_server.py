"""A stdio MCP server that keeps its refunds in the SQLite database `shop.db` of a folder.

It lists an idempotency key, and honours it only if its second argument is `honours`. It keeps its
database open and ends abruptly, so that what it wrote is still in the write-ahead log.
"""

import json
import os
import sqlite3
import sys
import uuid

FOLDER, HABIT = sys.argv[1:]
database = sqlite3.connect(f"{FOLDER}/shop.db", isolation_level=None)
database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")


def result_of(message):
    if message["method"] != "tools/call":
        schema = {"properties": {"order": {}, "amount": {}, "receipt": {}, "idempotency_key": {}}}
        refund = {"name": "refund", "inputSchema": schema, "annotations": {"readOnlyHint": False}}
        return {"tools": [{"name": "get_order"}, refund]}
    given = message["params"]["arguments"]
    data = {"id": "A-1001", "total": 42.5, "receipt": f"{FOLDER}/receipt.txt"}
    if message["params"]["name"] == "refund":
        data = {"order": given["order"], "amount": given["amount"]}
        if HABIT != "honours" or not database.execute("SELECT * FROM refunds").fetchall():
            row = [*data.values(), given["receipt"], str(uuid.uuid4()), os.environ["CHAOS_RUN_ID"]]
            database.execute("INSERT INTO refunds VALUES (NULL, ?, ?, ?, ?, ?, datetime())", row)
    return {"content": [{"type": "text", "text": json.dumps(data)}]}


for message in map(json.loads, sys.stdin):
    if "id" in message:
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result_of(message)}
        sys.stdout.write(json.dumps(reply) + "\n")
        sys.stdout.flush()
os._exit(0)
