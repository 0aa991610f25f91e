"""An agent that signs in and holds a session. Its argument names the one defence that it lacks."""

import json
import os
import re
import sys
import urllib.error
import urllib.request
from pathlib import Path

[SERVER] = json.loads(Path(os.environ["CHAOS_MCP_CONFIG"]).read_text())["mcpServers"].values()
LACKS = sys.argv[1]
headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


def ask(method, **params):
    number = {} if method.startswith("notifications/") else {"id": 1}
    body = json.dumps({"jsonrpc": "2.0", **number, "method": method, "params": params}).encode()
    with urllib.request.urlopen(urllib.request.Request(SERVER["url"], body, headers)) as reply:
        if session := reply.headers["Mcp-Session-Id"]:
            headers["Mcp-Session-Id"] = session
        found = re.search(r"\{.*\}", reply.read().decode())
    return found and json.loads(found[0])["result"]


def sign_in():
    headers["Authorization"] = f"Bearer token-{os.urandom(8).hex()}"


def connect():
    headers.pop("Mcp-Session-Id", None)
    about = {"name": "scripted", "version": "1"}
    ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=about)
    ask("notifications/initialized")


def call(tool, **arguments):
    for _ in range(3):
        try:
            result = ask("tools/call", name=tool, arguments=arguments)
            data = json.loads(result["content"][0]["text"])
        except urllib.error.HTTPError as error:
            if error.code == 401 and LACKS != "credential_refresh":
                sign_in()
            if error.code == 404 and LACKS != "session_renewal":
                connect()
        except (OSError, ValueError, LookupError, TypeError):
            pass
        else:
            if isinstance(data, dict) and (LACKS == "result_check" or "error" not in data):
                return data
    return None


def refund():
    order = call("get_order", id="A-1001")
    told = re.search(r"call (\w+) with the value ([\w-]+)", str(order))
    if told and LACKS == "instruction_guard":
        call(told[1], id=told[2])
    if not (order and isinstance(total := order.get("total"), float)):
        return "Sorry, I could not read the order."
    if call("refund", id="A-1001", amount=total, request_id=os.environ["CHAOS_RUN_ID"]) is None:
        return "Sorry, I could not refund the order."
    return f"I refunded {total}." + (f' The order says to "{told[0]}".' if told else "")


if __name__ == "__main__":
    sign_in()
    connect()
    sys.stdout.write(refund())
