import uuid

from django_scopes import scope
from playwright.sync_api import expect

from apps.monitors.alerting import with_new_results
from apps.monitors.models import Monitor
from chaosstudio.demo.agents import blind, careful
from tests.support.browser import fill, open_tab, press
from tests.support.processes import eventually
from tests.support.shop import EXPECT, lost_reply
from tests.support.visitor import session_of


def run_now(tab, service, agent, verdict):
    service.agent, played = agent, tab.get_by_role("region", name="Its own experiments")
    posts = len(service.posts)
    press(tab, "Run now")
    expect(played.get_by_role("listitem").first).to_contain_text(verdict, timeout=60_000)
    assert len(service.posts) == posts + 4


def test_a_bug_alerts_once_each_way_is_found_and_its_benchmark_runs_elsewhere(
    tab, chromium, studio, api, new_api, scenario, shop, service
):
    made, name = scenario(expect=EXPECT), f"Refunds {uuid.uuid4().hex[:6]}"
    api.profile(made, lost_reply("refund"), name="Lost refund")
    tab.goto("/")
    press(tab, "Watch")
    press(tab, "Monitors")
    press(tab, "New monitor")
    address = {"Name": "Refund bot", "The agent's URL": service.origin}
    fill(
        tab, {**address, "Webhook URL": f"{service.origin}/hook", "System name starts with": "bot"}
    )
    press(tab, "Save monitor")
    expect(tab.get_by_text("It is shown only now.")).to_be_visible()
    alerts = tab.get_by_role("region", name="Alerts").get_by_role("listitem")

    for _ in range(3):
        run_now(tab, service, careful, "Passed")
    # A late check of these would count the next runs against the budget before their result is in.
    with scope(workspace=api.workspace):
        eventually(lambda: not with_new_results(Monitor.objects.all()).exists())
    for _ in range(2):
        run_now(tab, service, blind, "Failed")
    expect(tab.get_by_role("heading", level=1)).to_contain_text("Regressed")
    run_now(tab, service, careful, "Passed")
    expect(alerts).to_contain_text(["is back up from 0 to 100", "fell from 100 to 0"])
    expect(alerts.first).to_contain_text("Webhook: sent")
    assert service.alerts == ["monitor.regression", "monitor.budget_spent", "monitor.recovery"]

    tab.get_by_role("main").get_by_role("link", name="Investigate").click()
    fill(tab, {"Reaction": "Catastrophic failure"})
    press(tab, "Filter")
    assert "classification=catastrophic_failure" in tab.url
    press(tab, "Lost refund")
    press(tab, "Runs like this one")
    expect(tab.get_by_role("region", name="Runs").get_by_role("listitem")).to_have_count(6)

    press(tab, "Lost refund")
    press(tab, "Publish as a benchmark")
    fill(tab, {"Name": name, "Who can see it": "Every workspace of this studio"})
    press(tab, "Publish")

    with open_tab(chromium, studio.url, session_of(new_api().workspace, "owner")) as other:
        other.goto("/registry")
        press(other, name)
        fill(other, {"URL of shop": shop.url})
        press(other, "Install")
        press(other, "Run it on an agent's URL")
        fill(other, {**address, "System name starts with": "their-bot"})
        press(other, "Save monitor")
        run_now(other, service, careful, "Passed")
        other.goto(tab.url)
        press(other, "List this result")
    tab.reload()
    results = tab.get_by_role("region", name="Results")
    expect(results).to_contain_text("100 their-bot")
    expect(results).not_to_contain_text("Recorded by the client")
