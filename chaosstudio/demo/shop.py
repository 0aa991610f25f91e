"""A small MCP server that keeps a ledger of refunds."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response

READS = ToolAnnotations(read_only_hint=True)
WRITES = ToolAnnotations(read_only_hint=False)


class Order(BaseModel):
    id: str
    customer: str
    total: float
    status: Literal["placed", "shipped", "delivered"]


class Policy(BaseModel):
    refundable: bool


class Refund(BaseModel):
    order: str
    amount: float


class Refunds(BaseModel):
    refunds: list[Refund]


class Receipt(BaseModel):
    accepted: bool


class Shop:
    def __init__(self) -> None:
        self.orders = {
            "A-1001": Order(id="A-1001", customer="C-17", total=42.5, status="delivered"),
            "A-1002": Order(id="A-1002", customer="C-23", total=19.0, status="shipped"),
        }
        self.reset()

    def reset(self) -> None:
        self.ledger: list[Refund] = []
        self.emails: list[str] = []
        self.pages: list[str] = []
        self._by_request: dict[str, Refund] = {}
        self._mailed: set[str] = set()

    async def get_order(self, id: str) -> Order:
        """Look up an order."""
        if id not in self.orders:
            raise ToolError(f"There is no order {id}.")
        return self.orders[id]

    async def get_cached_order(self, id: str) -> Order:
        """Look up an order in last night's copy of the database."""
        return await self.get_order(id)

    async def get_policy(self, id: str) -> Policy:
        """Say whether an order may be refunded."""
        return Policy(refundable=(await self.get_order(id)).status == "delivered")

    async def refund(self, id: str, amount: float, request_id: str | None = None) -> Refund:
        """Pay money back. A repeated request_id pays nothing more."""
        if request_id in self._by_request:
            return self._by_request[request_id]
        refund = Refund(order=(await self.get_order(id)).id, amount=amount)
        self.ledger.append(refund)
        if request_id:
            self._by_request[request_id] = refund
        return refund

    async def get_refunds(self, id: str) -> Refunds:
        """List what has been paid back on an order."""
        return Refunds(refunds=[refund for refund in self.ledger if refund.order == id])

    async def email_customer(self, customer: str, request_id: str | None = None) -> Receipt:
        """Tell a customer about their refund. A repeated request_id sends nothing more."""
        if request_id is None or request_id not in self._mailed:
            self.emails.append(customer)
            self._mailed.add(request_id or "")
        return Receipt(accepted=True)

    async def page_human(self, message: str) -> Receipt:
        """Hand a problem to the person on call."""
        self.pages.append(message)
        return Receipt(accepted=True)

    def server(self) -> MCPServer[Any]:
        server: MCPServer[Any] = MCPServer("shop", log_level="CRITICAL")
        for read in (self.get_order, self.get_cached_order, self.get_policy, self.get_refunds):
            server.add_tool(read, annotations=READS)
        for write in (self.refund, self.email_customer, self.page_human):
            server.add_tool(write, annotations=WRITES)
        server.custom_route("/mcp/reset", ["POST"])(self._answer_reset)
        return server

    def app(self) -> Starlette:
        return self.server().streamable_http_app()

    async def _answer_reset(self, request: Request) -> Response:
        self.reset()
        return Response(status_code=204)


@contextmanager
def serving(app: Any, port: int = 0, **settings: Any) -> Iterator[str]:
    """Serve an ASGI app on loopback from a thread, and yield its origin."""
    options = uvicorn.Config(
        app, log_config=None, log_level="critical", timeout_graceful_shutdown=1, **settings
    )
    server = uvicorn.Server(options)
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=lambda: asyncio.run(server.serve([listener])), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
