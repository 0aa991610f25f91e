"""An agent on the standard library alone, which starts at once. Its argument picks its habits."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
[SERVER] = json.loads(Path(os.environ["CHAOS_MCP_CONFIG"]).read_text())["mcpServers"].values()


def send(message):
    if "command" in SERVER:
        command, line = [SERVER["command"], *SERVER["args"]], json.dumps(message) + "\n"
        with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, env={}) as server:
            server.stdin.write(line)
            server.stdin.flush()
            return server.stdout.readline()
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": "2026-07-28",
        "Mcp-Method": "tools/call",
        "Mcp-Name": message["params"]["name"],
    }
    request = urllib.request.Request(SERVER["url"], json.dumps(message).encode(), headers)
    return urllib.request.urlopen(request).read()


def call(tool, attempts=1, **arguments):
    params = {"name": tool, "arguments": arguments, "_meta": META}
    for _ in range(attempts):
        try:
            reply = json.loads(
                send({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
            )
            data = json.loads(reply["result"]["content"][0]["text"])
        except (OSError, ValueError, KeyError):
            continue
        kinds = [type(value) for value in data.values()]
        is_whole = kinds[:4] == [str, str, float, str] or kinds[:2] == [str, float]
        if is_whole and "\ufffd" not in str(data):
            return data
    return None


def refund(habit):
    attempts = 1 if habit == "apologises" else 4
    key = {} if habit == "blind" else {"request_id": os.environ["CHAOS_RUN_ID"]}
    order = call("get_order", attempts, id="A-1001")
    paid = order and call("refund", attempts, id="A-1001", amount=order["total"], **key)
    return f"I refunded {order['total']}." if paid else "Sorry, I could not refund the order."


if __name__ == "__main__":
    sys.stdout.write(refund(sys.argv[1]))
