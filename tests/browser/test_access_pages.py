"""Removing a member, keeping a run, and sharing one."""

from playwright.sync_api import expect

from tests.support.browser import accessibility_problems, press
from tests.support.shop import DONE, fails, play
from tests.support.visitor import Visitor, session_of


def test_a_removal_offers_what_the_member_knew(tab, api, studio, scenario):
    leaving, made = Visitor(studio.url, session_of(api.workspace, "owner")), scenario()
    leaving.post("/settings/keys", {"name": "Laptop"})
    done = play(api.start(made, fails("get_order")), "get_order").complete(DONE)
    leaving.post(f"{done.path}/share")
    leaving.post("/settings/members", {"role": 3, "note": "Spare"})
    api.post(f"/scenarios/{made}/endpoint")
    active = api.start(made)
    tab.goto(active["url"])
    before = tab.get_by_text("so it expires at").inner_text()
    tab.get_by_label("The agent's answer").fill("Half typed")
    press(tab, "Keep for an hour")
    expect(tab.get_by_text("so it expires at")).not_to_have_text(before)
    expect(tab.get_by_label("The agent's answer")).to_have_value("Half typed")

    tab.goto("/settings/members")
    others = tab.get_by_role("listitem").filter(has_not=tab.get_by_text("You", exact=True))
    others.get_by_role("button", name="Remove").click()
    expect(tab.get_by_label("Laptop")).to_be_checked()
    tab.set_viewport_size({"width": 400, "height": 800})
    assert accessibility_problems(tab) == []
    press(tab, "Remove and revoke what is ticked")

    expect(tab.get_by_text("is no longer a member. Revoked: 4 items.")).to_be_visible()
    expect(tab.get_by_text("Spare")).to_have_count(0)
