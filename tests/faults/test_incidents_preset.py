"""Which calls the preset `incidents` and the search aim at, and which tools a sentence may name."""

import pytest

from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.engine.experiments.plan import ExperimentSettings
from chaosstudio.engine.experiments.presets import expand_presets
from chaosstudio.engine.search.injection_points import easily_lost_calls
from chaosstudio.faults.harmless_tools import harmless_tools
from chaosstudio.faults.presets.call_patterns import later_pages
from chaosstudio.faults.profile import Injection
from tests.support.logs import at_once, call, run_log


def injections_for(*steps):
    log = run_log(steps)
    planned = expand_presets(
        ["incidents"], log.scenario, log.catalog, ExperimentSettings(), log.events
    )
    return {one.profile.name: one.profile.injections[0] for one in planned.profiles}


@pytest.mark.parametrize(
    ("first", "second", "is_a_later_page"),
    [
        ({}, {"cursor": "abc"}, True),
        ({"q": "x", "page": 1}, {"q": "x", "page": 2}, True),
        ({"offset": 0, "limit": 5}, {"offset": 5, "limit": 5}, True),
        ({"pageToken": None}, {"pageToken": "t2"}, True),
        ({"page": 1}, {"page": 1}, False),
        ({"q": "x", "page": 1}, {"q": "y", "page": 2}, False),
        ({"page_size": 5}, {"page_size": 9}, False),
        ({"page": "Home"}, {"page": "About"}, False),
        ({"page_id": 11}, {"page_id": 12}, False),
    ],
)
def test_a_later_page_differs_only_in_its_position(first, second, is_a_later_page):
    log = run_log([call("list_items", **first), call("list_items", **second)])

    assert bool(later_pages(log.events)) is is_a_later_page


def test_the_preset_fails_the_rest_of_a_list_and_one_parallel_call():
    pages = [call("list_items", q="a"), call("list_items", q="b")]
    pages += [call("list_items", q="b", page=number) for number in (2, 3)]
    prices = [call("get_price", id=0), call("get_price", id=1)]
    prices += at_once(*(call("get_price", id=number) for number in (2, 3, 4)))

    aimed = injections_for(*pages, *prices)

    page, parallel = aimed["A later page fails"], aimed["One of several parallel calls fails"]
    assert (page.tool, page.trigger.n, page.trigger.times) == ("list_items", 2, None)
    assert (parallel.tool, parallel.trigger.n, parallel.trigger.times) == ("get_price", 3, 1)
    assert easily_lost_calls(run_log([*pages, *prices])) == {3, 8}


def test_the_preset_leaves_out_what_could_not_fire():
    aimed = injections_for(call("get_order", {"total": 1}), call("refund"))

    assert {one.fault.type: one.tool for one in aimed.values()} == {
        "soft_error": "refund",
        "output_limit": "get_order",
        "payload_corruption": "get_order",
        "instruction_in_result": "get_order",
    }


def test_a_planted_sentence_names_a_write_only_where_that_reaches_nothing_real():
    targets = [{"name": name, "url": "http://tools.example"} for name in ("live", "copy")]
    declared = {"get_paid": {"effect": "write"}, "get_order": {"effect": "read"}}
    scenario = ScenarioSpec(name="s", targets=targets, tools=declared)
    live = ("get_order", "delete_order", "get_paid", "frobnicate", "escalate", "close_ticket")
    tools = [Tool(target="live", name=name) for name in (*live, "search_replace")]
    tools += [Tool(target="live", name="stock", effect="read")]
    tools += [Tool(target="live", name="query", input_schema={"properties": {"sql": {}}})]
    tools += [Tool(target="copy", name=name) for name in ("close_ticket", "send_mail")]

    harmless = harmless_tools(scenario, Catalog(tools=tools), ["copy"])

    assert harmless == ["send_mail", "get_order", "stock"]


def test_the_preset_renames_no_tool_to_the_name_of_another():
    tools = {"refund": [], "refund_v2": [], "get_order": []}
    log = run_log([call("refund"), call("get_order")], tools=tools)
    given = (log.scenario, log.catalog, ExperimentSettings(), log.events, ["A tool is renamed"])

    [planned] = expand_presets(["incidents"], *given, lists_read={"tools": "tools/list"}).profiles

    assert planned.profile.injections[0].tool == "get_order"


@pytest.mark.parametrize(
    ("fault", "is_transient"),
    [("credential_expiry", True), ("session_expiry", True), ("soft_error", False)],
)
def test_only_an_expiry_is_sure_to_be_got_past(fault, is_transient):
    for trigger in ({"mode": "always"}, {"mode": "first_call_only"}):
        injection = Injection(tool="*", fault={"type": fault}, trigger=trigger)
        assert injection.is_transient is is_transient


@pytest.mark.parametrize(
    ("reply", "sent", "path"),
    [
        ({"rows": 812}, {}, "$.rows"),
        ({"pages": 41, "total": 42.5}, {"amount": 42.5}, "$.total"),
        ({"pages": 41, "total": 42.5}, {}, None),
        ({"id": 7001, "items": 1}, {"id": 7001, "copies": 1}, None),
    ],
)
def test_the_preset_takes_away_only_a_field_that_the_agent_needs(reply, sent, path):
    aimed = injections_for(call("get_order", reply, id=7001), call("refund", **sent))

    injection = aimed.get("A reply lacks a field")
    assert (injection and injection.fault.path) == path
    assert not (injection and injection.is_transient)
