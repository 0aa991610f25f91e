"""The clerk and the cashier: A2A servers that do each job with the shop's MCP tools."""

import json
from functools import partial

import hardened
import naive
import retrying
from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from mcp import Client
from orchestrator import Data
from starlette.routing import Mount

FORMS = {"naive": naive, "retrying": retrying, "hardened": hardened}


async def call_tool(shop: Client, tool: str, arguments: Data) -> Data:
    result = await shop.call_tool(tool, arguments)
    if result.is_error:
        raise RuntimeError(result.content[0].text)
    return json.loads(result.content[0].text)


class Worker(AgentExecutor):
    def __init__(self, name: str) -> None:
        self.name = name

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        await event_queue.enqueue_event(task := new_task_from_user_message(context.message))
        work = getattr(FORMS[context.metadata["form"]], self.name)
        [job] = get_data_parts(context.message.parts)
        # `@name` tells Chaos Studio which agent is calling.
        async with Client(f"{context.metadata['shop']}@{self.name}") as shop:
            result = await work(partial(call_tool, shop), job)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.add_artifact([new_data_part(result)])
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def worker(origin: str, name: str, description: str) -> Mount:
    rpc = AgentInterface(
        url=f"{origin}/{name}/rpc", protocol_binding="JSONRPC", protocol_version="1.0"
    )
    card = AgentCard(
        name=name,
        description=description,
        version="1",
        supported_interfaces=[rpc],
        capabilities=AgentCapabilities(),
        default_input_modes=["application/json"],
        default_output_modes=["application/json"],
        skills=[AgentSkill(id=name, name=name, description=description, tags=["shop"])],
    )
    handler = DefaultRequestHandler(Worker(name), InMemoryTaskStore(), card)
    routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")]
    return Mount(f"/{name}", routes=routes)
