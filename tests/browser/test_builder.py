import pytest
import yaml
from playwright.sync_api import expect

from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.verifiers import RULES
from tests.support.api import inject
from tests.support.browser import clipboard, fill, press
from tests.support.shop import DONE, play
from tests.support.showroom import swarm_scenario


@pytest.fixture
def builder(tab, api, scenario):
    play(api.start(scenario(discover=True)), "get_order").complete(DONE)
    tab.goto("/chaos-studio")
    return tab


def card(tab, number):
    return tab.get_by_role("group", name=f"Injection {number}")


def test_a_card_shows_only_the_fields_that_it_needs_and_previews_the_damage(builder):
    fill(builder, {"Target tool": "get_order", "Fault type": "Payload corruption"})
    expect(builder.get_by_label("Status", exact=True)).to_be_hidden()

    fill(builder, {"Kind of damage": "Null values", "Field (JSONPath)": "$.total"})
    expect(builder.locator("ins")).to_contain_text(['"total": null'])
    expect(builder.locator("del")).to_contain_text('"total": 42.5')

    fill(builder, {"Kind of damage": "HTML instead of JSON"})
    expect(builder.get_by_label("Field (JSONPath)").filter(visible=True)).to_have_count(0)
    expect(builder.locator(".sentence")).to_contain_text("swap its reply for an HTML page")


def test_every_fault_works_as_the_card_offers_it(builder):
    fill(builder, {"Target tool": "*"})

    for fault in FAULTS.values():
        fill(builder, {"Fault type": fault.label})
        sentence = fault().sentence("every call to any tool")
        expect(builder.locator(".sentence")).to_contain_text(sentence, ignore_case=True)


def test_a_card_follows_the_kind_of_its_target(tab, api, scenario, wire):
    swarm_scenario(api, wire.origin), scenario()
    tab.goto("/chaos-studio")
    tool, part = tab.get_by_label("Target tool"), tab.get_by_label("Part of the reply")

    fill(tab, {"Scenario": "Restock"})
    fill(tab, {"Target": "worker (A2A peer)"})
    assert "SendMessage" in tool.evaluate("input => [...input.list.options].map(o => o.value)")
    expect(part).to_be_hidden()

    fill(tab, {"Target": "llm (OpenAI API)", "Target tool": "*", "Part of the reply": "Tool call"})
    expect(tab.locator(".sentence")).to_contain_text("llm (with a tool call in its reply)")


def test_a_misspelt_tool_is_pointed_out_while_typing(builder):
    fill(builder, {"Target tool": "get_ordr"})

    expect(builder.get_by_text("Did you mean 'get_order'?")).to_be_visible()


def test_cards_can_be_added_duplicated_reordered_and_removed(builder, api):
    fill(builder, {"Name": "Several", "Target tool": "refund", "Status": "503"})
    press(builder, "Add injection")
    expect(card(builder, 2).get_by_label("Target tool")).to_be_focused()
    fill(card(builder, 2), {"Target tool": "get_order", "Fault type": "Latency"})
    press(card(builder, 1), "Duplicate")
    press(card(builder, 3), "Move up")
    expect(card(builder, 2).get_by_label("Target tool")).to_have_value("get_order")
    press(card(builder, 1), "Remove")
    expect(card(builder, 3)).to_have_count(0)
    builder.get_by_label("Name", exact=True).press("Enter")

    press(builder, "Copy as YAML")

    [saved] = api.get("/profiles")["results"]
    assert [injection["tool"] for injection in saved["injections"]] == ["get_order", "refund"]
    assert saved["injections"][1]["fault"]["status"] == 503
    copy = ProfileSpec.model_validate(yaml.safe_load(clipboard(builder)))
    assert [i.describe() for i in copy.injections] == [i["sentence"] for i in saved["injections"]]

    press(builder, "Profile Builder")
    builder.get_by_text("Fill in from YAML").click()
    fill(builder, {"A profile as YAML": clipboard(builder)})
    press(builder, "Replace the form with it")
    expect(card(builder, 2).get_by_label("Status", exact=True)).to_have_value("503")


def test_switching_a_choice_keeps_the_fields_that_it_shares(tab, api, scenario):
    made = scenario()
    profile = api.profile(made, inject("refund", "latency", {"times": 2}, delay_ms=700))
    tab.goto(f"/chaos-studio/profiles/{profile}")

    fill(tab, {"Trigger mode": "After N calls", "Fault type": "Timeout"})
    expect(tab.get_by_label("At most (times)").filter(visible=True)).to_have_value("2")
    expect(tab.get_by_label("Wait (ms)")).to_have_value("700")
    fill(tab, {"At most (times)": "5", "Let the tool run first, then lose its reply": True})
    fill(tab, {"Trigger mode": "First call only", "Fault type": "HTTP error"})
    fill(tab, {"Trigger mode": "Every call"})
    press(tab, "Save profile")

    expect(tab.locator(".sentence")).to_have_text(
        "Answer the first 5 calls to refund with HTTP 500 after the tool has run."
    )

    tab.goto("/verifiers/new")
    fill(tab, {"Never call": "refund", "Kind of rule": RULES["at_most_once"].label})
    expect(tab.get_by_label("Tool", exact=True).filter(visible=True)).to_have_value("refund")
