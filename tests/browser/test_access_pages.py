"""Finding the pages, and losing access to them."""

from django_scopes import scope
from playwright.sync_api import expect

from apps.base.navigation import SECTIONS
from apps.workspaces.models import Membership
from tests.support.browser import accessibility_problems, fill, press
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


def test_a_removed_member_is_told_so_over_the_page_that_they_had_open(tab, api, scenario):
    tab.goto(api.start(scenario())["url"])
    tab.get_by_label("The agent's answer").fill("Half typed")

    with scope(workspace=api.workspace):
        Membership.objects.all().delete()

    expect(tab.get_by_role("alert")).to_contain_text("You are no longer in any workspace.")
    expect(tab.get_by_role("heading", name="New workspace")).to_have_count(0)
    expect(tab.get_by_label("The agent's answer")).to_have_value("Half typed")
    tab.goto("about:blank")
    tab.errors[:] = [error for error in tab.errors if "403" not in error]


def test_a_form_outlasts_being_signed_out(tab, api, scenario):
    scenario()
    tab.goto("/chaos-studio")
    fill(tab, {"Name": "Typed once", "Target tool": "refund"})
    press(tab, "Add injection")
    fill(tab.get_by_role("group", name="Injection 2"), {"Target tool": "get_order"})

    tab.context.clear_cookies()
    press(tab, "Save profile")
    expect(tab.get_by_role("alert")).to_contain_text("You are signed out.")
    cookies = session_of(api.workspace, "editor")
    tab.context.add_cookies([{"name": k, "value": v, "url": tab.url} for k, v in cookies.items()])
    press(tab, "Save profile")

    expect(tab.get_by_text("'Typed once' is saved.")).to_be_visible()
    [saved] = api.get("/profiles")["results"]
    assert [injection["tool"] for injection in saved["injections"]] == ["refund", "get_order"]
    tab.errors[:] = [error for error in tab.errors if "401" not in error and "403" not in error]


def test_the_top_bar_is_one_row_on_a_phone_and_reaches_every_page(tab):
    tab.set_viewport_size({"width": 400, "height": 800})
    tab.goto("/scenarios")

    for section, pages in SECTIONS.items():
        press(tab.get_by_role("navigation", name="Main"), section)
        for page in reversed(pages):
            press(tabs := tab.get_by_role("navigation", name=section), page.label)
            expect(tabs.locator("[aria-current]")).to_have_text(page.label)

    assert tab.get_by_role("banner").bounding_box()["height"] < 60
