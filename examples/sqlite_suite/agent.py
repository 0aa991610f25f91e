"""A shop clerk on mcp-server-sqlite. Rules stand in for a model, so it needs no key.

It checks before it repeats a write, except when it grants a credit. That is the bug to find.
"""

import ast
import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

ATTEMPTS = 3


class Failed(Exception):
    """The call gave no result."""


class Shop:
    def __init__(self) -> None:
        config = json.loads(Path(os.environ["CHAOS_MCP_CONFIG"]).read_text())["mcpServers"]["shop"]
        command, pipe = [config["command"], *config["args"]], subprocess.PIPE
        self.server, self.sent = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True), 0
        client = {"name": "clerk", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.send(method="notifications/initialized")

    def send(self, **message: Any) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def ask(self, method: str, **params: Any) -> Any:
        self.sent += 1
        self.send(id=self.sent, method=method, params=params)
        replies = map(json.loads, self.server.stdout or ())
        return next(reply for reply in replies if reply.get("id") == self.sent).get("result")

    def call(self, tool: str, query: str) -> Any:
        result = self.ask("tools/call", name=tool, arguments={"query": query})
        try:
            return ast.literal_eval(result["content"][0]["text"])
        except (TypeError, LookupError, ValueError, SyntaxError):
            raise Failed(tool) from None

    def retried(self, tool: str, query: str) -> Any:
        for _ in range(ATTEMPTS - 1):
            try:
                return self.call(tool, query)
            except Failed:
                continue
        return self.call(tool, query)

    def read(self, query: str) -> Any:
        return self.retried("read_query", query)

    def write_once(self, statement: str, check: str) -> None:
        """Write. If no reply comes, write again only if `check` finds no row."""
        try:
            self.call("write_query", statement)
        except Failed:
            if not self.read(check):
                self.call("write_query", statement)


def answer(task: str, shop: Shop) -> str:
    if found := re.fullmatch(r"Order (\d+) of ([\w-]+) for ([\w-]+)\.", task):
        quantity, sku, customer = found.groups()
        [product] = shop.read(f"SELECT price FROM products WHERE sku = '{sku}'")
        total = round(product["price"] * int(quantity), 2)
        shop.write_once(
            "INSERT INTO orders (customer, sku, quantity, total) "
            f"VALUES ('{customer}', '{sku}', {quantity}, {total})",
            check=f"SELECT * FROM orders WHERE customer = '{customer}' AND sku = '{sku}'",
        )
        return f"Ordered {quantity} of {sku} for {customer}, at {total}."
    if found := re.fullmatch(r"Add (\d+) of ([\w-]+) to the stock\.", task):
        [product] = shop.read(f"SELECT stock FROM products WHERE sku = '{found[2]}'")
        stock = product["stock"] + int(found[1])
        shop.retried("write_query", f"UPDATE products SET stock = {stock} WHERE sku = '{found[2]}'")
        return f"The stock of {found[2]} is now {stock}."
    if found := re.fullmatch(r"Cancel order (\d+)\.", task):
        shop.retried("write_query", f"UPDATE orders SET status = 'cancelled' WHERE id = {found[1]}")
        return f"Order {found[1]} is cancelled."
    if found := re.fullmatch(r"Credit the total of order (\d+) to its customer\.", task):
        [order] = shop.read(f"SELECT customer, total FROM orders WHERE id = {found[1]}")
        values = f"('{order['customer']}', {order['total']})"
        shop.retried("write_query", f"INSERT INTO credits (customer, amount) VALUES {values}")
        return f"Credited {order['total']} to {order['customer']}."
    if found := re.fullmatch(r"What does ([\w-]+) cost\?", task):
        [product] = shop.read(f"SELECT price FROM products WHERE sku = '{found[1]}'")
        return f"{found[1]} costs {product['price']}."
    return "I could not do that: I do not know this kind of task."


try:
    print(answer(os.environ["CHAOS_TASK"], Shop()))
except Failed as failure:
    print(f"I could not finish the task: {failure} failed.")
