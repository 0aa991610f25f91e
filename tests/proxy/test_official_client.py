"""With no fault firing, the official client cannot tell the proxy from the server."""

import asyncio
import threading
from typing import Annotated

import pytest
from mcp import MCPError
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.types import CreateMessageResult, ElicitResult, SamplingMessage, TextContent
from pydantic import BaseModel
from starlette.middleware.gzip import GZipMiddleware

from chaosstudio.demo.shop import Order, serving
from tests.support.agent import ERAS, connected_agent
from tests.support.api import ONCE, inject
from tests.support.wire import call_body, send

pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")

NEVER = inject("*", "http_error", {"mode": "after_n_calls", "n": 1000})
progress_seen = threading.Event()
cancelled = threading.Event()


class Consent(BaseModel):
    agreed: bool


def ask_consent() -> Elicit[Consent]:
    return Elicit("May I?", Consent)


def make_server():
    server = MCPServer("showcase", log_level="CRITICAL")
    meeting = asyncio.Barrier(3)

    @server.tool()
    def order() -> Order:
        return Order(id="A-1", customer="Zoë 李", total=12.5, status="shipped")

    @server.tool()
    def orders() -> list[Order]:
        return [order()] * 40

    @server.tool()
    def broken() -> str:
        raise MCPError(-32002, "Nothing by that name", {"hint": "look again"})

    @server.tool()
    def failing() -> str:
        raise ValueError("no")

    @server.tool()
    async def slow(ctx: Context) -> bool:
        """Gives True only if the client saw the progress before the result was made."""
        await ctx.report_progress(1, 2)
        return await asyncio.to_thread(progress_seen.wait, 10)

    @server.tool()
    def guarded(consent: Annotated[Consent, Resolve(ask_consent)]) -> str:
        return f"agreed: {consent.agreed}"

    @server.tool()
    async def sampled(ctx: Context) -> str:
        message = SamplingMessage(role="user", content=TextContent(type="text", text="Hello"))
        reply = await ctx.session.create_message(
            [message], max_tokens=5, related_request_id=ctx.request_id
        )
        return reply.content.text

    @server.tool()
    async def meet(name: str) -> str:
        """Ends only once three calls are in it at the same time."""
        await asyncio.wait_for(meeting.wait(), 10)
        return name

    @server.tool()
    async def endless() -> str:
        try:
            await asyncio.sleep(30)
        except asyncio.CancelledError:
            cancelled.set()
            raise
        return "never"

    return server


@pytest.fixture(scope="module", params=["sse", "gzipped json"])
def server_url(request):
    as_json = request.param != "sse"
    app = make_server().streamable_http_app(json_response=as_json)
    with serving(GZipMiddleware(app, minimum_size=1) if as_json else app) as origin:
        yield f"{origin}/mcp"


streaming_only = pytest.mark.parametrize("server_url", ["sse"], indirect=True)


async def agree(context, params):
    return ElicitResult(action="accept", content={"agreed": True})


def tour(url, era):
    with connected_agent(url, mode=era) as agent:
        with pytest.raises(MCPError) as error:
            agent.result("broken")
        results = [agent.result(tool) for tool in ("order", "orders", "failing", "unknown")]
        return agent.client.protocol_version, agent.tools, results, error.value.error


@pytest.mark.parametrize("era", ERAS)
def test_results_and_errors_are_the_same_as_directly(api, server_url, era):
    run = api.start(api.scenario(server_url), NEVER, hide_output_schemas=False)

    through_proxy = tour(run.url, era)

    assert through_proxy == tour(server_url, era)
    assert through_proxy[0] == {"legacy": "2025-11-25", "auto": "2026-07-28"}[era]
    assert through_proxy[2][0].structured_content["customer"] == "Zoë 李"
    events = run.events(5)
    assert [(event["tool"], event["upstream_result"]) for event in events] == [
        ("broken", "error"),
        ("order", "ok"),
        ("orders", "ok"),
        ("failing", "tool_error"),
        ("unknown", "tool_error"),
    ]
    assert events[1]["upstream_response"]["body"]["result"]["structuredContent"]["total"] == 12.5
    assert events[1]["delivered_response"] == events[1]["upstream_response"]


@streaming_only
@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("injection", [NEVER, inject("*", "latency", delay_ms=1)])
def test_progress_arrives_before_the_result(api, server_url, era, injection):
    async def on_progress(*progress):
        progress_seen.set()

    progress_seen.clear()
    with api.start(api.scenario(server_url), injection).agent(mode=era) as agent:
        result = agent.result("slow", progress_callback=on_progress)

    assert result.structured_content == {"result": True}


@streaming_only
@pytest.mark.parametrize("era", ERAS)
def test_a_call_with_an_elicitation_is_one_event_that_took_effect(api, server_url, era):
    run = api.start(api.scenario(server_url, expect={"tools_called": ["guarded"]}))

    with run.agent(mode=era, elicitation_callback=agree) as agent:
        assert agent.call("guarded") == "agreed: True"

    assert run.complete()["task_score"] == 100
    [event] = run.events()
    assert "agreed: True" in str(event["delivered_response"])


@streaming_only
def test_sampling_reaches_the_client_in_the_middle_of_a_call(api, server_url):
    async def sample(context, params):
        return CreateMessageResult(
            role="assistant", content=TextContent(type="text", text="Hi"), model="m"
        )

    with api.start(api.scenario(server_url)).agent(
        mode="legacy", sampling_callback=sample
    ) as agent:
        assert agent.call("sampled") == "Hi"


@streaming_only
def test_losing_a_reply_does_not_deadlock_a_call_that_asks_a_question(api, server_url):
    run = api.start(api.scenario(server_url), inject("guarded", "http_error", after_upstream=True))

    with (
        run.agent(mode="legacy", elicitation_callback=agree) as agent,
        pytest.raises(MCPError, match="500 Internal Server Error"),
    ):
        agent.result("guarded", read_timeout_seconds=10)

    assert "agreed: True" in str(run.events(1)[0]["upstream_response"])


@streaming_only
@pytest.mark.parametrize("era", ERAS)
def test_a_fault_spares_the_question_and_hits_the_confirmed_result(api, server_url, era):
    run = api.start(api.scenario(server_url), inject("guarded", "empty_response"))

    with run.agent(mode=era, elicitation_callback=agree) as agent:
        assert agent.result("guarded").content == []

    [event] = run.complete("Done.").events()
    assert event["faults"] == ["empty_response"]
    assert "agreed: True" in str(event["upstream_response"])
    assert event["delivered_response"]["body"]["result"]["content"] == []


@pytest.mark.parametrize("era", ERAS)
def test_parallel_calls_overlap(api, server_url, era):
    run = api.start(api.scenario(server_url), NEVER)

    with run.agent(mode=era) as agent:
        calls = [agent.in_background("meet", name=name) for name in "abc"]
        assert [call.result().content[0].text for call in calls] == ["a", "b", "c"]

    assert [event["seq"] for event in run.events(3)] == [1, 2, 3]


@streaming_only
@pytest.mark.parametrize("era", ERAS)
def test_giving_up_on_a_call_cancels_it_upstream(api, server_url, era):
    cancelled.clear()
    run = api.start(api.scenario(server_url))

    with run.agent(mode=era) as agent:
        assert agent.call("endless", timeout=0.5) is None
        assert cancelled.wait(10)

    [event] = run.complete().events()
    assert (event["state"], event["delivered_response"]) == ("abandoned", None)


def test_a_gzipped_reply_can_be_damaged_and_is_still_readable(api, server_url):
    damage = inject("order", "payload_corruption", mode="null_values", path="$.total")

    with api.start(api.scenario(server_url), damage).agent() as agent:
        assert agent.call("order")["total"] is None


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("hidden", [False, True])
def test_hiding_output_schemas_lets_damage_past_the_clients_validator(api, server_url, era, hidden):
    damage = inject("order", "payload_corruption", mode="wrong_types", path="$.total")
    run = api.start(api.scenario(server_url), damage, hide_output_schemas=hidden)

    with run.agent(mode=era) as agent:
        order = agent.call("order")

    assert all(tool.output_schema is None for tool in agent.tools) is hidden
    assert order["total"].startswith("ERR_") if hidden else order is None


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("delivery", ["transport", "protocol", "result"])
@pytest.mark.parametrize("after_upstream", [False, True])
def test_the_client_understands_each_delivery(api, shop, era, delivery, after_upstream):
    fault = inject(
        "get_order",
        "http_error",
        ONCE,
        status=503,
        delivery=delivery,
        after_upstream=after_upstream,
    )

    with api.start(api.scenario(shop.url), fault).agent(mode=era) as agent:
        if delivery == "result":
            result = agent.result("get_order", {"id": "A-1001"})
            assert (result.is_error, result.content[0].text) == (True, "503 Service Unavailable")
        else:
            with pytest.raises(MCPError, match="503 Service Unavailable"):
                agent.result("get_order", {"id": "A-1001"})
        assert agent.call("get_order", id="A-1001")["total"] == 42.5


def test_several_targets_share_one_order_of_calls(api, shop, server_url):
    targets = [{"name": "shop", "url": shop.url}, {"name": "showcase", "url": server_url}]
    scenario = api.post("/scenarios", {"name": "Two", "targets": targets})["id"]
    run = api.start(scenario, {**inject("*", "auth_failure"), "target": "showcase"})

    with run.agent() as one, connected_agent(run.endpoints["showcase"]) as other:
        assert one.call("get_order", id="A-1001")
        assert other.call("order") is None
        assert one.call("get_policy", id="A-1001")

    assert [(event["seq"], event["target"], event["faults"]) for event in run.events(3)] == [
        (1, "shop", []),
        (2, "showcase", ["auth_failure"]),
        (3, "shop", []),
    ]


ACCEPT = {"Accept": "application/json, text/event-stream"}
INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    },
}


def test_the_session_id_from_initialize_reaches_the_client(api, shop):
    run = api.start(api.scenario(shop.url))

    session = send(run.url, INITIALIZE, headers=ACCEPT).headers["Mcp-Session-Id"]

    assert send(shop.url, method="DELETE", headers={"Mcp-Session-Id": session}).status == 200


def test_an_unknown_session_stays_a_404(api, shop):
    run = api.start(api.scenario(shop.url))

    assert send(run.url, call_body(), headers={**ACCEPT, "Mcp-Session-Id": "gone"}).status == 404


def test_a_trailing_slash_redirect_stays_on_the_proxy(api, shop):
    run = api.start(api.scenario(shop.url))

    redirect = send(f"{run.url}/", INITIALIZE, headers=ACCEPT)

    assert (redirect.status, redirect.headers["Location"]) == (307, run.url)


@pytest.mark.parametrize("era", ERAS)
def test_a_target_saved_with_a_stray_slash_still_works(api, shop, era):
    with api.start(api.scenario(f"{shop.url}/")).agent(mode=era) as agent:
        assert agent.call("get_order", id="A-1001")["total"] == 42.5


def test_a_loopback_server_accepts_calls_made_under_another_host_name(api, shop):
    run = api.start(api.scenario(shop.url))
    foreign = {**ACCEPT, "Host": "localhost", "Origin": "http://localhost"}

    assert send(shop.url, INITIALIZE, headers=foreign).status == 421
    assert send(run.url, INITIALIZE, headers=foreign).status == 200
