"""An agent served by a2a-sdk in both versions and both bindings, and that SDK's client for it."""

import asyncio
import uuid
from contextlib import contextmanager

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientCallContext, ClientConfig, ClientFactory
from a2a.helpers import proto_helpers as helpers
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette
from starlette.routing import Mount

from chaosstudio.demo.shop import serving

FORMS = [(binding, version) for binding in ("JSONRPC", "HTTP+JSON") for version in ("1.0", "0.3")]
QUOTE = {"status": "approved", "amount": 42.5, "currency": "EUR"}
ROOT = "/agents/billing"


class Peer(AgentExecutor):
    def reset(self):
        self.heard, self.quote = [], QUOTE

    async def execute(self, context, event_queue):
        self.heard.append(words := context.get_user_input())
        if words == "chat":
            await event_queue.enqueue_event(helpers.new_text_message("Good morning to you."))
            return
        if not context.current_task:
            await event_queue.enqueue_event(helpers.new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if words in ("fail", "ask"):
            await (task.failed() if words == "fail" else task.requires_input())
            return
        if words == "prose":
            await task.add_artifact([helpers.new_text_part("It is ")], "quote")
            await task.add_artifact([helpers.new_text_part("approved")], "quote", append=True)
        else:
            await task.add_artifact([helpers.new_data_part(self.quote)], "quote")
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def _card(url):
    places = {"JSONRPC": f"{url}/rpc", "HTTP+JSON": url, "GRPC": "127.0.0.1:1"}
    return types.AgentCard(
        name="Billing",
        description="Quotes refunds.",
        version="1",
        supported_interfaces=[
            types.AgentInterface(url=places[name], protocol_binding=name, protocol_version=version)
            for name, version in [("GRPC", "0.3"), *FORMS]
        ],
        capabilities=types.AgentCapabilities(streaming=True, extended_agent_card=True),
        default_input_modes=["text/plain"],
        default_output_modes=["application/json"],
        skills=[types.AgentSkill(id="quote", name="Quote", description="Quotes.", tags=["money"])],
        signatures=[types.AgentCardSignature(protected="e30", signature="c2ln")],
    )


@contextmanager
def served_peer():
    peer, app = Peer(), Starlette()
    with serving(app) as origin:
        peer.url = origin + ROOT
        card = _card(peer.url)
        handler = DefaultRequestHandler(peer, InMemoryTaskStore(), card, extended_agent_card=card)
        routes = [
            *create_agent_card_routes(card),
            *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True),
            *create_rest_routes(handler, enable_v0_3_compat=True),
        ]
        app.routes.append(Mount(ROOT, routes=routes))
        yield peer


@contextmanager
def callers():
    """Makes clients that share one loop and one pool of connections."""
    with asyncio.Runner() as runner:
        pool = httpx.AsyncClient(
            trust_env=False, timeout=30, limits=httpx.Limits(keepalive_expiry=1)
        )
        yield lambda *how, **options: Caller(runner.run, pool, *how, **options)
        runner.run(pool.aclose())


class Caller:
    """It finds the peer by its card, and blocks."""

    def __init__(self, run, pool, url, form=FORMS[0], streams=False, timeout=30):
        self._run, (binding, version) = run, form
        self._context = ClientCallContext(timeout=timeout)
        self.card = run(A2ACardResolver(pool, url).get_agent_card())
        card = types.AgentCard()
        card.CopyFrom(self.card)
        del card.supported_interfaces[:]
        offered = self.card.supported_interfaces
        card.supported_interfaces.extend(one for one in offered if one.protocol_version == version)
        config = ClientConfig(streams, httpx_client=pool, supported_protocol_bindings=[binding])
        self._client = ClientFactory(config).create(card)

    def updates(self, words, **fields):
        parts, name = [helpers.new_text_part(words)], uuid.uuid4().hex
        message = types.Message(role="ROLE_USER", parts=parts, message_id=name, **fields)

        async def collect():
            request = types.SendMessageRequest(message=message)
            updates = self._client.send_message(request, context=self._context)
            return [MessageToDict(update) async for update in updates]

        return self._run(collect())

    def send(self, words, **fields):
        return outcome_of(self.updates(words, **fields))

    def get(self, task_id):
        task = self._run(self._client.get_task(types.GetTaskRequest(id=task_id)))
        return outcome_of([{"task": MessageToDict(task)}])

    def cancel(self, task_id):
        task = self._run(self._client.cancel_task(types.CancelTaskRequest(id=task_id)))
        return outcome_of([{"task": MessageToDict(task)}])

    def extended_card(self):
        return self._run(self._client.get_extended_agent_card(types.GetExtendedAgentCardRequest()))


def outcome_of(updates):
    """The last state, and what the parts of the artifacts and messages hold."""
    state, parts = None, []
    for [body] in (update.values() for update in updates):
        status = body.get("status", {})
        state = status.get("state", "").removeprefix("TASK_STATE_").lower() or state
        holders = [*body.get("artifacts", ()), body.get("artifact"), status.get("message"), body]
        parts += [part for holder in holders if holder for part in holder.get("parts", ())]
    return state, [part.get("data", part.get("text")) for part in parts]
