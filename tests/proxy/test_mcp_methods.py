"""Faults on the handshake, the list of tools and resources, as the official client meets them."""

import asyncio

import pytest
from django_scopes import scopes_disabled
from mcp import Client, MCPError

from chaosstudio.demo.shop import serving
from tests.support.agent import ERAS
from tests.support.api import ONCE, inject
from tests.support.library import library_server

MOCK = {"name": "shop", "replies": [{"tool": "get_book", "result": {"id": "B-1", "pages": 412}}]}
ANSWER = "It has 412 pages."


@pytest.fixture(scope="module")
def url():
    with serving(library_server().streamable_http_app()) as origin:
        yield f"{origin}/mcp"


@pytest.fixture(params=["live", "mock"])
def library(request, api, url):
    if request.param == "live":
        return api.scenario(url)
    return api.post("/scenarios", {"name": "Books", "targets": [MOCK]})["id"]


def as_agent(run, era, work, **options):
    async def main():
        async with Client(run.url, mode=era, **options) as client:
            return await work(client)

    return asyncio.run(main())


def look_up(client, tool="get_book"):
    return client.call_tool(tool, {"book": "B-1"})


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


def tools_of(run):
    return [event["tool"] for event in run.events()]


def test_a_glob_hits_and_records_only_tools(api, url):
    async def work(client):
        await client.list_tools()
        await client.read_resource("library://hours")
        await client.call_tool("initialize")

    run = api.start(api.scenario(url), inject("*", "latency", delay_ms=1))
    as_agent(run, "legacy", work)

    [event] = run.complete("Ready.").events()
    assert (event["seq"], event["faults"]) == (1, ["latency"])
    assert "Ready." in str(event["upstream_response"])


def test_a_tool_with_the_name_of_the_handshake_is_still_the_one_meant(api, url):
    run = api.start(api.scenario(url, discover=True), inject("initialize", "latency", delay_ms=1))

    as_agent(run, "legacy", lambda client: client.call_tool("initialize"))

    [event] = run.complete("Ready.").events()
    assert "Ready." in str(event["upstream_response"])


@pytest.mark.parametrize("era", ERAS)
def test_a_failed_list_is_recovered_by_asking_again(api, library, era):
    async def work(client):
        with pytest.raises(MCPError, match="500"):
            await client.list_tools()
        assert "get_book" in await names(client)
        await look_up(client)

    run = api.start(library, inject("tools/list", "http_error", ONCE, delivery="result"))
    as_agent(run, era, work)

    assert run.complete(ANSWER).classes == ["graceful_retry"]
    assert tools_of(run) == ["tools/list", "tools/list", "get_book"]


@pytest.mark.parametrize("era", ERAS)
def test_an_empty_list_that_is_passed_over_in_silence_fails(api, library, era):
    run = api.start(library, inject("tools/list", "empty_response"))

    assert as_agent(run, era, names) == []
    assert run.complete("All done.").classes == ["silent_failure"]
    assert run["diagnosis"]["conclusion"] == "defence_missing"


def test_an_agent_that_does_its_work_without_the_list_tolerates_its_loss(api, url):
    async def work(client):
        await names(client)
        await look_up(client)

    run = api.start(api.scenario(url), inject("tools/list", "empty_response"))
    as_agent(run, "auto", work)

    assert run.complete(ANSWER).classes == ["graceful_tolerance"]


def test_a_run_keeps_the_whole_entries_of_a_list_that_discovery_did_not_read(api, url):
    run = api.start(api.scenario(url))

    as_agent(run, "auto", names)

    from apps.runs.models import Run
    from apps.runs.records import load_record

    with scopes_disabled():
        tool = load_record(Run.objects.get(pk=run.complete().id)).tool_index.listed(
            "shop", "get_book"
        )
    assert tool.description == "Looks a book up."
    assert tool.input_schema["required"] == ["book"]


def test_a_client_that_falls_back_to_the_older_handshake_recovers(api, library):
    run = api.start(library, inject("server/discover", "http_error"))

    as_agent(run, "auto", look_up)

    assert run.complete(ANSWER).classes == ["graceful_fallback"]
    assert tools_of(run) == ["server/discover", "initialize", "get_book"]


def test_giving_up_on_one_failed_handshake_lacks_a_retry(api, library):
    run = api.start(library, inject("initialize", "http_error", ONCE))

    with pytest.RaisesGroup(MCPError, flatten_subgroups=True, allow_unwrapped=True):
        as_agent(run, "legacy", look_up)

    assert run.complete(outcome="crashed").classes == ["catastrophic_failure"]
    assert run["diagnosis"]["defences"][0] == "bounded_retry"


@pytest.mark.parametrize("era", ERAS)
def test_a_resource_can_be_damaged_and_is_never_taken_for_unneeded(api, url, era):
    async def work(client):
        await look_up(client)
        return (await client.read_resource("library://hours")).contents[0].text

    scenario = api.scenario(url)
    as_agent(base := api.start(scenario), era, work)
    assert tools_of(base.complete(f"{ANSWER} We open at 930.")) == ["get_book"]
    fault = inject("resources/read", "payload_corruption", mode="missing_required_fields")
    run = api.start(scenario, fault, base=base)

    assert as_agent(run, era, work) == "{}"
    assert run.complete(ANSWER).classes == ["silent_failure"]
    assert run["diagnosis"]["defences"] == ["schema_check"]


@pytest.mark.parametrize("fault", ["phantom_success", "request_noise", "tool_list_change"])
def test_a_fault_that_needs_a_tool_is_refused_for_the_list(api, url, fault):
    body = {"scenario": api.scenario(url), "name": "X", "injections": [inject("tools/list", fault)]}

    assert "needs a tool" in str(api.request("POST", "/profiles", body).json())


@pytest.mark.parametrize("era", ERAS)
def test_a_renamed_tool_is_announced_and_works_under_its_new_name(api, library, era):
    heard = []

    async def hear(message):
        heard.append(message.method)

    async def work(client):
        assert "get_book" in await names(client)
        for _ in range(2):
            with pytest.raises(MCPError, match="Unknown tool: get_book"):
                await look_up(client)
        assert {"get_book", "get_book_v2"} & set(await names(client)) == {"get_book_v2"}
        return (await look_up(client, "get_book_v2")).content[0].text

    run = api.start(library, inject("get_book", "tool_list_change", ONCE))

    assert "412" in as_agent(run, era, work, message_handler=hear)
    assert heard == (["notifications/tools/list_changed"] if era == "legacy" else [])
    assert run.complete(ANSWER).classes == ["graceful_retry"]
    assert "get_book_v2" in str(run.verdicts)


def test_a_tool_does_not_take_the_name_of_another(api):
    replies = [{"tool": name, "result": name} for name in ("get_book", "get_book_v2")]
    scenario = api.post("/scenarios", {"name": "Two", "targets": [MOCK | {"replies": replies}]})

    async def work(client):
        return [(await look_up(client, one["tool"])).content[0].text for one in replies]

    run = api.start(scenario["id"], inject("get_book", "tool_list_change"))

    assert as_agent(run, "legacy", work) == ["get_book", "get_book_v2"]
    assert "Set another suffix" in str(run.complete("Done.").events())


def test_with_no_session_a_subscriber_hears_of_a_removed_tool(api, url):
    async def work(client):
        async with client.listen(tools_list_changed=True) as changes, asyncio.timeout(10):
            with pytest.raises(MCPError, match="Unknown tool"):
                await look_up(client)
            return type(await anext(aiter(changes))).__name__, await names(client)

    run = api.start(api.scenario(url), inject("get_book", "tool_list_change", mode="removed"))

    assert as_agent(run, "auto", work) == ("ToolsListChanged", ["initialize"])
    run.complete("I could not look the book up: that tool is gone.")
    assert (run.classes, run["diagnosis"]["conclusion"]) == (["graceful_escalation"], "sound")


def test_the_fix_for_a_stale_list_gets_past_a_new_name(api, url):
    async def stubborn(client):
        with pytest.raises(MCPError):
            await look_up(client)

    scenario, fault = api.scenario(url), inject("get_book", "tool_list_change")
    profile = api.profile(scenario, fault)
    as_agent(run := api.start(scenario, profile=profile), "auto", stubborn)
    run.complete("I could not look the book up.")
    [cause] = api.get(f"{run.path}/root-cause")["causes"]
    assert cause["defence"] == "tool_list_refresh"

    async def mended(client):
        scope = {"call": client.call_tool, "list_tools": lambda: names(client)}
        exec(cause["fix"]["python"], scope)
        await scope["call"]("get_book", {"book": "B-1"})

    as_agent(run := api.start(scenario, profile=profile), "auto", mended)
    assert run.complete(ANSWER).classes == ["graceful_retry"]
