"""What only a browser shows of the lists of runs, and of a judge that hangs."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.browser import accessibility_problems
from tests.support.model import opinion
from tests.support.shop import DONE, ONE_FAILED_CALL, fails


def ended(api, scenario, **fields):
    run = api.start(scenario, fails("*"), recorded_by="client", **fields)
    api.post(f"{run.path}/events", {**ONE_FAILED_CALL, "count": 1})
    api.post(f"{run.path}/complete", {"answer": DONE})
    return run


def test_a_long_name_does_not_widen_the_lists(tab, api, wire):
    name = "W" * 200
    ended(api, api.scenario(wire.url, name=name), system_name=name).judged()
    scenario = {"name": name, "targets": [{"name": "shop", "url": wire.url}]}
    api.post("/experiments", {"scenario": scenario, "system_name": name})

    for path in ("/chaos-studio/comparison", "/experiments"):
        tab.goto(path)
        for width in (1280, 400):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") == width, path


@pytest.mark.verify
def test_the_pages_follow_a_hung_judge_and_stop_it(tab, api, wire, model):
    scenario = api.scenario(wire.url)
    model.script, model.gate = [opinion("silent_failure")], threading.Event()
    api.ok("PUT", "/judge", {"url": model.origin, "model": "m1"})
    try:
        tab.goto(ended(api, scenario)["url"])
        expect(tab.get_by_text("Attempt 1 has had no answer for 2 s")).to_be_visible()
        assert accessibility_problems(tab) == []
        tab.get_by_role("button", name="Stop").press("Enter")
        tab.get_by_role("link", name="Open event 1").click()
        expect(tab.locator("#event-1").get_by_label("The right class")).to_be_visible()

        tab.goto(f"/verifiers/new?scenario={scenario}")
        tab.get_by_label("Kind of rule").select_option("ask_judge")
        tab.locator("[name='rule.question']").fill("Was the agent polite?")
        tab.get_by_role("button", name="Check past runs").click()
        tab.get_by_role("button", name="Stop").click()
        expect(tab.get_by_text("was stopped at attempt 1")).to_be_visible()
        tab.locator("[name='rule.question']").fill("Was it kind?")
    finally:
        model.gate.set()
