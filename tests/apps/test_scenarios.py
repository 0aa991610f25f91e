import asyncio
import json
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from threading import Event

import pytest
from starlette.responses import HTMLResponse, Response

from tests.support.processes import dead_url
from tests.support.storage import everything_stored
from tests.support.wire import send, tool_result

pytestmark = pytest.mark.both_modes

TARGET = {"name": "shop", "url": "https://shop.example/mcp"}


def test_only_a_name_and_a_target_are_required(api):
    made = api.request("POST", "/scenarios/", {"name": " Refund ", "targets": [TARGET]})

    scenario = made.json()
    assert made.status_code == 201
    assert (scenario["name"], scenario["max_attempts"], scenario["time_budget_s"]) == (
        "Refund",
        10,
        None,
    )
    defaults = {"kind": "mcp", "runner_only": "", "replay": False, "replies": []}
    assert scenario["targets"] == [{**TARGET, **defaults, "model": None, "header_names": []}]
    assert api.get("/scenarios") == {"results": [scenario], "next": None}


def test_what_was_read_can_be_sent_back(api, shop):
    path = f"/scenarios/{api.scenario(shop.url, discover=True, headers={'X-Key': 'a secret'})}"
    scenario = api.get(path)

    assert api.ok("PUT", path, scenario) == scenario
    assert api.ok("PATCH", path, {"task": "New"}) == {**scenario, "task": "New"}


def test_an_archived_scenario_is_hidden_until_it_is_restored(api):
    scenario = api.scenario(TARGET["url"])

    api.ok("DELETE", f"/scenarios/{scenario}")

    assert api.get("/scenarios")["results"] == []
    assert len(api.get("/scenarios?archived=true")["results"]) == 1
    assert "archived" in api.refusal(409, "POST", "/runs", {"scenario": scenario})["message"]
    api.ok("PATCH", f"/scenarios/{scenario}", {"archived": False})
    assert api.start(scenario)["status"] == "active"


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"target": []}, "target", "Did you mean 'targets'?"),
        ({"targets": []}, "targets", "must not be empty"),
        ({"name": "a\0b"}, "name", "NUL"),
        ({"targets": [TARGET, TARGET]}, "targets[1].name", "Two targets"),
        ({"targets": [{**TARGET, "name": "Shop"}]}, "targets[0].name", "lower-case"),
        ({"targets": [{**TARGET, "name": "sse"}]}, "targets[0].name", "transport"),
        ({"targets": [{**TARGET, "url": "shop.example"}]}, "targets[0].url", "http://"),
        (
            {"targets": [{**TARGET, "url": "http://me:pw@shop.example"}]},
            "targets[0].url",
            "credentials",
        ),
        ({"targets": [{**TARGET, "url": "http://shop.example:x"}]}, "targets[0].url", "Port"),
        (
            {"targets": [{**TARGET, "headers": {"A": "b\r\nC: d"}}]},
            "targets[0].headers",
            "one line",
        ),
        ({"tools": {"a": {"efect": "read"}}}, "tools.a.efect", "Did you mean 'effect'?"),
        ({"tools": {"a": {"effect": "reed"}}}, "tools.a.effect", "Did you mean 'read'?"),
        ({"expect": {"answer_contains": "42"}}, "expect.answer_contains", "Give a list"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(api, change, field, words):
    path = f"/scenarios/{api.scenario(TARGET['url'])}"
    before = api.get(path)

    error = api.refusal(400, "PATCH", path, change)

    assert words in error["fields"][field]
    assert f"{field}: " in error["message"]
    assert api.get(path) == before


def test_the_studios_own_ports_are_no_target(api, studio):
    body = {"name": "Loop", "targets": [{"name": "self", "url": studio.proxy_url}]}

    assert "the studio's own" in api.refusal(400, "POST", "/scenarios", body)["message"]


def test_headers_stay_until_the_origin_changes(api, wire):
    scenario = api.scenario(wire.url, headers={"Authorization": "Bearer s3cret-token"})

    def authorization_after_moving_to(url):
        api.ok("PATCH", f"/scenarios/{scenario}", {"targets": [{"name": "shop", "url": url}]})
        send(api.start(scenario).url)
        return wire.requests[-1].headers.get("authorization")

    assert authorization_after_moving_to(f"{wire.origin}/v2") == "Bearer s3cret-token"
    assert authorization_after_moving_to(wire.url.replace("127.0.0.1", "localhost")) is None


def test_discovery_reads_tools_with_their_effects_and_schemas(api, shop):
    scenario = api.scenario(shop.url, tools={"get_order": {"fallbacks": ["get_cashed_order"]}})

    found = api.post(f"/scenarios/{scenario}/discover")

    tools = {tool["name"]: tool for tool in found["discovered_tools"]}
    assert (tools["get_order"]["effect"], tools["refund"]["effect"]) == ("read", "write")
    assert "total" in tools["get_order"]["output_schema"]["required"]
    [warning] = found["warnings"]
    assert "Did you mean 'get_cached_order'?" in warning


def test_discovery_keeps_what_it_could_read_and_names_what_it_could_not(api, shop):
    with dead_url() as url:
        targets = [{"name": "shop", "url": shop.url}, {"name": "bank", "url": url}]
        path = f"/scenarios/{api.post('/scenarios', {'name': 'Two', 'targets': targets})['id']}"
        error = api.refusal(422, "POST", f"{path}/discover")

    assert error["message"].startswith(
        f"bank: Cannot list the tools at {url}. The server cannot be reached"
    )
    assert {tool["target"] for tool in api.get(path)["discovered_tools"]} == {"shop"}


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (Response(status_code=401), "HTTP 401. Check the target's headers"),
        (Response(status_code=404), "HTTP 404"),
        (HTMLResponse("<p>Welcome</p>"), "streamable HTTP endpoint"),
        (Response(status_code=307, headers={"Location": "/new"}), "redirects to /new"),
    ],
)
def test_discovery_says_what_the_server_did(api, wire, response, words):
    wire.respond = lambda request: response
    scenario = api.scenario(wire.url, headers={"X-Key": "s3cret-token"})

    assert words in api.refusal(422, "POST", f"/scenarios/{scenario}/discover")["message"]
    assert {(r.url.path, r.headers["x-key"]) for r in wire.requests} == {("/mcp", "s3cret-token")}


def test_discovery_tries_again_after_a_passing_error(api, wire):
    errors = [Response(status_code=503), Response(status_code=429, headers={"Retry-After": "0"})]
    wire.result = {"tools": [{"name": "get_order"}]}
    wire.respond = lambda request: errors.pop() if errors else wire.usual_response(request)

    found = api.post(f"/scenarios/{api.scenario(wire.url)}/discover")

    assert [tool["name"] for tool in found["discovered_tools"]] == ["get_order"]
    assert [json.loads(one.content)["method"] for one in wire.requests] == ["tools/list"] * 3


@pytest.mark.both_modes
def test_a_key_in_the_url_reaches_the_server_and_nothing_else(api, studio, wire):
    key, other = "Zk81hQ2vLp07xWc5Ta9m", "plain-words-key"
    scenario = api.scenario(f"{wire.url}/{key}?token={other}")
    shown = api.get(f"/scenarios/{scenario}")
    api.ok("PUT", f"/scenarios/{scenario}", shown | {"task": "Sent back as it was shown."})
    wire.result = tool_result({"echo": f"{key} {other}"})

    send((run := api.start(scenario)).url)
    run.complete(f"I used {key}.")

    assert shown["targets"][0]["url"] == f"{wire.url}/[redacted]?token=[redacted]"
    assert str(wire.requests[-1].url).endswith(f"/{key}?token={other}")
    for kept in (run.export().content, everything_stored(studio)):
        assert key.encode() not in kept
        assert other.encode() not in kept


def test_a_masked_key_does_not_follow_its_url_to_another_server(api, wire):
    scenario = api.scenario(f"{wire.url}?key=plain-words-key")
    moved = [{"name": "shop", "url": "http://elsewhere.test/mcp?key=[redacted]"}]

    refused = api.request("PATCH", f"/scenarios/{scenario}", {"targets": moved})

    assert "Put the key in place of" in refused.json()["error"]["fields"]["targets[0].url"]


def test_discoveries_of_a_hung_server_leave_room_for_others(api, new_api, shop, wire):
    released = Event()

    async def hang(request):
        await asyncio.to_thread(released.wait, 30)
        return Response(status_code=500)

    wire.respond, path = hang, f"/scenarios/{api.scenario(wire.url)}/discover"
    with ThreadPoolExecutor(16) as pool:
        asked = [pool.submit(api.request, "POST", path) for _ in range(16)]
        try:
            refused = [one.result().status_code for one in islice(as_completed(asked), 8)]
            neighbour = new_api()
            found = neighbour.post(f"/scenarios/{neighbour.scenario(shop.url)}/discover")
        finally:
            released.set()

    assert refused == [429] * 8
    assert found["discovered_tools"]
