"""Both ends of MCP on the standard library, for agents and servers written inside a test."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "script", "version": "1"},
}


class Failed(Exception):
    pass


class Session:
    """One session with the scenario's only server."""

    def __init__(self):
        servers = json.loads(Path(os.environ["CHAOS_MCP_CONFIG"]).read_text())["mcpServers"]
        [self.server] = servers.values()
        self.notices = []
        if "command" in self.server:
            command = [self.server["command"], *self.server["args"]]
            self.process = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)
        self.request("initialize", **HELLO)

    def request(self, method, **params):
        line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        if "command" in self.server:
            self.process.stdin.write(line + "\n")
            self.process.stdin.flush()
            while "id" not in (reply := json.loads(self.process.stdout.readline())):
                self.notices.append(reply["method"])
        else:
            reply = post(self.server["url"], line, Accept="application/json, text/event-stream")
        if "error" in reply:
            raise Failed(reply["error"]["message"])
        return reply["result"]

    def tools(self):
        return [tool["name"] for tool in self.request("tools/list")["tools"]]

    def call(self, tool, attempts=1, **arguments):
        try:
            result = self.request("tools/call", name=tool, arguments=arguments)
            if result.get("isError"):
                raise Failed(result["content"][0]["text"])
            return json.loads(result["content"][0]["text"])
        except Failed:
            if attempts == 1:
                raise
            return self.call(tool, attempts - 1, **arguments)


def post(url, body, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    request = urllib.request.Request(
        url, body.encode(), {"Content-Type": "application/json", **headers}
    )
    try:
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)
    except OSError as error:
        raise Failed(str(error)) from None


def content(data, **fields):
    return {"content": [{"type": "text", "text": json.dumps(data)}], **fields}


def serve(tools, **methods):
    """Serves over stdio. Each tool and each other method is a function that gives the result."""
    for message in map(json.loads, sys.stdin):
        method, params = message["method"], message.get("params", {})
        if method == "tools/call":
            result = tools[params["name"]](**params["arguments"])
        elif method == "tools/list":
            result = {"tools": [{"name": name} for name in tools]}
        elif method == "initialize":
            result = {**HELLO, "capabilities": {"tools": {}}, "serverInfo": HELLO["clientInfo"]}
        else:
            result = methods.get(method.replace("/", "_"), dict)()
        if "id" in message:
            sys.stdout.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}))
            sys.stdout.write("\n")
            sys.stdout.flush()
