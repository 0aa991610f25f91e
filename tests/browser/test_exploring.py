from playwright.sync_api import expect

from chaosstudio.demo.agents import blind
from tests.support.browser import fill, press
from tests.support.shop import EXPECT


def test_a_search_from_the_browser_ends_in_a_saved_profile(tab, api, scenario, service):
    service.agent = blind
    scenario(expect=EXPECT)
    tab.goto("/explorations")
    fill(tab, {"The agent's URL": service.origin, "Budget (runs)": "16"})
    start = tab.get_by_role("button", name="Explore")

    start.click()
    expect(tab.get_by_role("alert").first).to_contain_text("may write")
    assert "422" in tab.errors.pop()
    tab.get_by_label("Allow live writes").check()
    start.click()
    expect(tab.get_by_text("Finished.")).to_be_visible(timeout=120_000)
    tab.get_by_role("button", name="Save profile").first.click()
    expect(tab.get_by_text("is now among the Saved Profiles")).to_be_visible()
    with tab.expect_download() as download:
        press(tab, "Export PDF")

    assert download.value.path().read_bytes().startswith(b"%PDF")
    assert len(api.get("/profiles")["results"]) == 1
