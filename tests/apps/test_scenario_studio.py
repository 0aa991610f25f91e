"""Scenario Studio: what a save keeps, what it refuses, and what follows a renamed target."""

import pytest

from tests.support.page_forms import fields_of, saved_with
from tests.support.shop import DONE, fails, lost_reply, play, refund
from tests.support.visitor import text_of
from tests.support.wire import send

SECRET = {"X-Key": "key-123456"}


def row_of(page, name):
    """The prefix of the inputs of the tool's row."""
    fields = fields_of(page)
    [key] = (
        k for k in fields if k.startswith("tools") and k.endswith(".name") and fields[k] == name
    )
    return key.removesuffix("name")


def declared(api, path):
    tools = api.get(path)["tools"].items()
    return {key: {k: v for k, v in facts.items() if v is not None} for key, facts in tools}


@pytest.fixture
def two_refunds(api, shop):
    """A shop that really refunds, and a ledger whose `refund` only looks one up."""
    ledger = {"name": "ledger", "replies": [{"tool": "refund", "result": {"refunded": 0}}]}
    return api.scenario(None, targets=[{"name": "shop", "url": shop.url}, ledger], discover=True)


def test_marking_a_tool_read_does_not_excuse_its_namesakes_double_refund(api, member, two_refunds):
    person, path = member(), f"/scenarios/{two_refunds}"

    saved_with(person, path, {row_of(person.get(path), "ledger/refund") + "effect": "read"})
    run = api.start(two_refunds, {**lost_reply("refund"), "target": "shop"})
    play(run, refund(), refund()).complete(DONE)

    assert declared(api, path) == {"ledger/refund": {"effect": "read"}}
    assert (run["score"], run.classes) == (0, ["catastrophic_failure"])


def test_facts_that_reach_two_tools_of_one_name_say_so(api, member, two_refunds):
    api.ok("PATCH", path := f"/scenarios/{two_refunds}", {"tools": {"refund": {"effect": "read"}}})

    page = text_of(member().get(path))

    assert "These facts apply to shop/refund and ledger/refund" in page
    assert page.count("Declared below: read") == 2


def test_a_row_does_not_reach_a_target_whose_tools_are_unknown(api, member, two_refunds, wire):
    path = f"/scenarios/{two_refunds}"
    targets = [{"name": "shop", "url": wire.url}, api.get(path)["targets"][1]]
    api.ok("PATCH", path, {"targets": targets, "tools": {"refund": {"optional": True}}})

    page = member().get(path)

    assert row_of(page, "ledger/refund") != row_of(page, "refund")
    assert "These facts apply to ledger/refund and shop/refund" in text_of(page)


def test_adding_a_listed_tool_by_name_adds_to_its_facts(api, member, scenario):
    facts = {"effect": "write", "confirmed_by": ["get_refunds"], "idempotent": False}
    person, path = member(), f"/scenarios/{scenario(discover=True, tools={'refund': facts})}"

    def add(**typed):
        fields = fields_of(saved_with(person, path, {"action": "add:tools"}))
        [prefix] = (
            name.removesuffix("name")
            for name in fields
            if name.endswith("].name") and not fields[name]
        )
        row = {prefix + name: text for name, text in {"name": "refund", **typed}.items()}
        return person.post(path, fields | row | {"action": "save"})

    add(optional="on", confirmed_by="get_order")
    refused = add(effect="read")

    assert "'refund' has a row above, which says 'write'" in text_of(refused)
    assert list(fields_of(refused).values()).count("read") == 1
    more = {"optional": True, "confirmed_by": ["get_refunds", "get_order"]}
    assert declared(api, path) == {"refund": facts | more}


def test_a_new_port_neither_loses_the_headers_nor_gets_them_unasked(api, member, wire):
    made, person = api.scenario("http://127.0.0.1:1/mcp", headers=SECRET), member()
    path, moved = f"/scenarios/{made}", {"targets[0].url": wire.url}
    before = api.get(path)

    refused = saved_with(person, path, moved)

    assert 'Enter X-Key again, or tick "Forget the stored headers"' in text_of(refused)
    assert (fields_of(refused)["targets[0].url"], api.get(path)) == (wire.url, before)
    saved_with(person, path, moved | {"targets[0].headers": "X-Key: typed-again"})
    send(api.start(made).url)
    assert wire.requests[-1].headers["x-key"] == "typed-again"
    saved_with(person, path, {"targets[0].url": "http://127.0.0.1:1", "targets[0].clear": "on"})
    assert api.get(path)["targets"][0]["header_names"] == []


def test_the_api_says_when_it_has_cleared_headers(api, wire):
    path = f"/scenarios/{api.scenario('http://127.0.0.1:1/mcp', headers=SECRET)}"

    changed = api.ok("PATCH", path, {"targets": [{"name": "shop", "url": wire.url}]})

    assert "no longer has its secret headers: X-Key" in changed["warnings"][0]


def test_a_target_keeps_its_headers_when_its_name_and_path_change_at_once(api, member, wire):
    made = api.scenario(wire.url, headers=SECRET)
    changes = {"targets[0].name": "store", "targets[0].url": f"{wire.origin}/v2"}

    saved_with(member(), f"/scenarios/{made}", changes)

    send(api.start(made).endpoints["store"])
    assert wire.requests[-1].headers["x-key"] == SECRET["X-Key"]


@pytest.fixture
def named_everywhere(api, shop):
    """A scenario, a profile and a verifier, which all name the target `shop`."""
    facts = {"fallbacks": ["shop/get_cached_order"], "confirmed_by": ["shop/get_refunds"]}
    expect = {"tools_called": ["shop/refund"]}
    made = api.scenario(shop.url, discover=True, tools={"shop/get_order": facts}, expect=expect)
    profile = api.profile(made, {**fails("get_order"), "target": "shop"})
    rule = {"type": "never_after_failure", "tool": "shop/refund", "after": "shop/get_order"}
    api.post("/verifiers", {"scenario": made, "rule": rule})
    return made, profile


@pytest.mark.both_modes
@pytest.mark.parametrize("through", ["page", "api"])
def test_all_that_names_a_target_follows_its_new_name(api, member, shop, named_everywhere, through):
    made, profile = named_everywhere
    path = f"/scenarios/{made}"
    before = [api.get(path), api.get("/profiles"), api.get("/verifiers")]

    if through == "page":
        said = text_of(saved_with(member(), path, {"targets[0].name": "store"}))
    else:
        [said] = api.ok("PATCH", path, {"targets": [{"name": "store", "url": shop.url}]})[
            "warnings"
        ]
    run = play(api.start(made, profile=profile), "get_order", refund()).complete(DONE)

    assert "The target 'shop' is now 'store'" in said
    assert (run.events()[0]["triggered"], run["verifiers"][0]["held"]) == (True, False)
    assert declared(api, path) == {
        "store/get_order": {
            "fallbacks": ["store/get_cached_order"],
            "confirmed_by": ["store/get_refunds"],
        }
    }
    assert api.get(path)["expect"]["tools_called"] == ["store/refund"]
    api.post(f"{path}/revisions", {"number": 1})
    assert [api.get(path), api.get("/profiles"), api.get("/verifiers")] == before


def test_function_tools_follow_their_renamed_model(api, member, wire):
    models = [{"name": name, "kind": "openai", "url": wire.origin} for name in ("big", "small")]
    own = {"name": "own", "kind": "functions", "model": "small"}
    path = f"/scenarios/{api.scenario(None, targets=[*models, own])}"

    saved_with(member(), path, {"targets[1].name": "tiny"})

    assert api.get(path)["targets"][2]["model"] == "tiny"


def test_removing_a_target_says_what_still_names_it(api, member, named_everywhere):
    (made, profile), person = named_everywhere, member()
    mock = {"name": "bank", "replies": [{"tool": "pay", "result": "Paid."}]}

    [warning] = api.ok("PATCH", f"/scenarios/{made}", {"targets": [mock]})["warnings"]
    api.post(f"/scenarios/{made}/discover")

    for user in ("'shop/refund' in expect.tools_called", "the profile 'Faults'", "the verifier"):
        assert user in warning
    for page in ("/chaos-studio/profiles", f"/chaos-studio/profiles/{profile}/start"):
        assert "cannot fire. The scenario has no target 'shop'" in text_of(person.get(page))
    assert "No discovered tool matches 'shop/refund'" in text_of(person.get("/verifiers"))


@pytest.mark.both_modes
@pytest.mark.parametrize("action", ["save", "discover", "base_run"])
def test_a_stale_tab_does_not_overwrite_a_scenario(api, member, scenario, action):
    person, path = member(), f"/scenarios/{scenario()}"
    stale = fields_of(saved_with(person, path, {"action": "add:prices"}))
    api.ok("PATCH", path, {"max_attempts": 3})

    refused = person.post(path, stale | {"task": "Mine", "action": action})

    kept = fields_of(refused)
    assert (refused.status_code, kept["task"], api.get(path)["max_attempts"]) == (409, "Mine", 3)
    newer = {"replaced_version": fields_of(person.get(path))["opened_version"], "action": action}
    assert person.post(path, kept | newer).status_code == 200
    assert api.get(path)["task"] == "Mine"


def test_discovery_elsewhere_is_no_newer_version_but_a_declared_fact_is(api, member, scenario):
    person, path = member(), f"/scenarios/{scenario()}"
    opened, facts = fields_of(person.get(path)) | {"action": "save"}, declared(api, path)

    api.post(f"{path}/discover")
    assert (person.post(path, opened).status_code, declared(api, path)) == (200, facts)

    api.ok("PATCH", path, {"tools": {}})
    assert "It differs from yours in: Tools." in text_of(person.post(path, opened))


def test_a_stale_list_of_revisions_restores_nothing(api, member, scenario):
    person, path = member(), f"/scenarios/{scenario()}"
    api.ok("PATCH", path, {"task": "Second"})
    stale = fields_of(person.get(f"{path}/revisions"))
    api.ok("PATCH", path, {"task": "Third"})

    refused = person.post(f"{path}/revisions", stale | {"number": 1})

    assert (refused.status_code, api.get(path)["task"]) == (409, "Third")
    assert "It differs from yours in: Task." in text_of(refused)


def test_a_refused_base_run_leaves_one_saved_scenario_and_the_system_name(api, member):
    target, person = {"name": "shop", "runner_only": "python shop.py"}, member()
    path = f"/scenarios/{api.scenario(None, targets=[target])}"

    page = saved_with(person, path, {"task": "New", "action": "base_run", "system_name": "bot 1"})

    assert "saved, but no run was started" in text_of(page)
    assert fields_of(page)["system_name"] == "bot 1"
    assert person.post(path, fields_of(page) | {"action": "save"}).status_code == 200


def test_the_base_runs_of_a_scenario_lead_to_the_oldest(api, member, scenario):
    made, person = scenario(), member()
    for number in range(6):
        api.start(made, system_name=f"bot-{number}")

    first, second = (person.get(f"/scenarios/{made}?base_runs={number}") for number in (1, 2))

    assert 'href="?base_runs=2#base-runs"' in first.text
    assert ("bot-0" in first.text, "bot-0" in second.text) == (False, True)
