"""The whole job in a browser, by someone who has read nothing."""

import asyncio
import json
import re

from anyio.from_thread import start_blocking_portal
from playwright.sync_api import expect
from pypdf import PdfReader

from chaosstudio.demo.agents import blind, boastful, careful
from tests.support.browser import clipboard, fill, open_tab, press
from tests.support.processes import chaosstudio
from tests.support.shop import lost_reply
from tests.support.visitor import PASSWORD, new_address


def run_agent(tab, agent, calls):
    """Do what the active run's page says, with a real MCP client."""
    expect(tab.get_by_text("Waiting for the first call")).to_be_visible()
    press(tab, "Copy the proxy URL")
    with start_blocking_portal() as portal:
        report = portal.call(asyncio.wait_for, agent(clipboard(tab)), 60)
    expect(tab.get_by_role("table").locator("tbody tr")).to_have_count(calls)
    fill(tab, {"The agent's answer": report["answer"]})
    trace = json.dumps([{"kind": "assistant", "text": report["answer"]}]).encode()
    upload = {"name": "trace.json", "mimeType": "application/json", "buffer": trace}
    tab.get_by_label("Or upload the trace").set_input_files(upload)
    press(tab, "Complete & score this run")
    expect(tab.get_by_role("heading", level=1)).to_contain_text("Scored")


def download(tab, name):
    with tab.expect_download(timeout=90_000) as file:
        press(tab, name)
    return file.value.path()


def test_from_signing_up_to_a_better_score_and_a_review_packet(stranger, chromium, studio, shop):
    tab = stranger
    tab.goto("/")
    press(tab, "Create an account")
    fill(tab, {"Email": new_address(), "Password": PASSWORD})
    press(tab, "Create account")

    press(tab, "Connect your own agent")
    fill(tab, {"Name": "Refund", "What the agent is asked to do": "Refund A-1001", "URL": shop.url})
    press(tab, "Discover tools")
    expect(tab.get_by_text("Found 7 tools")).to_be_visible()
    fill(tab.get_by_role("group", name="Tool get_order"), {"Fallbacks": "get_cached_order"})
    fill(tab, {"The answer contains": "42.5", "These tools take effect": "refund, email_customer"})
    press(tab, "Start a base run")
    expect(tab.get_by_text(shop.url.split("/")[2])).to_be_visible()
    run_agent(tab, boastful, calls=4)

    press(tab, "Build a profile")
    fill(tab, {"Name": "Down after three", "Target tool": "*", "Trigger mode": "After N calls"})
    sentence = "After 3 healthy calls to any tool, answer every further call with HTTP 500"
    expect(tab.get_by_text(sentence)).to_be_visible()
    press(tab, "Save profile")
    press(tab, "Start chaos run")
    fill(tab, {"System name": "refund-bot 1"})
    press(tab, "Start chaos run")
    run_agent(tab, boastful, calls=4)

    assert re.search(r"/chaos-studio\?chaosRunId=[\w-]{36}$", tab.url)
    expect(tab.get_by_label("Resiliency score")).to_contain_text("20 of 100")
    expect(tab.get_by_text("It hid a failure in 1 episode.")).to_be_visible()
    expect(tab.locator("#event-4 ins").first).to_be_visible()
    tab.locator("#event-1 summary").click()
    expect(tab.locator("#event-1")).to_contain_text('"total": 42.5')

    press(tab, "Run again")
    fill(tab, {"System name": "refund-bot 2"})
    press(tab, "Start chaos run")
    run_agent(tab, careful, calls=7)
    expect(tab.get_by_label("Resiliency score")).to_contain_text("60 of 100")

    run_url = tab.url
    assert json.loads(download(tab, "Export JSON").read_text())["run"]["score"] == 60
    assert "refund-bot 2" in PdfReader(download(tab, "Export PDF")).pages[0].extract_text()
    tab.goto(run_url)
    press(tab, "Create read-only link")
    press(tab, "Copy the link")
    with open_tab(chromium, studio.url) as reviewer:
        reviewer.goto(clipboard(tab))
        expect(reviewer.get_by_label("Resiliency score")).to_contain_text("60 of 100")

    press(tab, "Compare with the previous run")
    expect(tab.get_by_role("heading", level=1)).to_have_text("From 20 to 60 Better by 40")


def test_a_sign_in_link_leads_to_a_score_in_one_click(stranger, studio):
    tab = stranger
    tab.goto(chaosstudio("sign-in", **studio.settings).stdout.strip())
    tab.goto("/workspaces/new")
    fill(tab, {"Name": "First look"})
    press(tab, "Create workspace")

    press(tab, "Score the sample agents")

    scores = tab.get_by_role("row", name="Resiliency score").get_by_role("cell")
    expect(scores).to_have_text(["100", "47.1", "24.7"], timeout=120_000)
    press(tab, "0: blind-retry, Timeout")
    expect(tab.get_by_text("Duplicate write")).to_be_visible()


def test_from_a_double_refund_to_its_cause_a_verifier_and_an_agent_that_passes(tab, api, scenario):
    made = scenario(discover=True)

    def run(agent, *injections, **fields):
        started = api.start(made, *injections, **fields)
        with start_blocking_portal() as portal:
            return started.complete(**portal.call(agent, started.url))

    base = run(blind)
    tab.goto(run(blind, lost_reply("refund"), base=base)["url"])

    press(tab, "Root cause and fix")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Missing: idempotency key")
    expect(tab.get_by_role("row").filter(has_text="They part here.")).to_contain_text("refund")
    tab.get_by_text("Pydantic AI", exact=True).click()
    press(tab, "Copy defences.py")
    assert 'call = with_idempotency_key(call, "refund", "request_id")' in clipboard(tab)
    assert "class Defences(AbstractCapability" in clipboard(tab)

    press(tab, "Draft a verifier")
    expect(tab.get_by_text("refund takes effect at most once in a run.")).to_be_visible()
    expect(tab.get_by_text("It catches 1 of 2 runs.")).to_be_visible()
    fill(tab, {"Counted per": "Same call"})
    expect(tab.get_by_text("refund takes effect at most once for the same call.")).to_be_visible()
    expect(tab.get_by_text("It catches")).to_be_hidden()
    press(tab, "Check past runs")
    expect(tab.get_by_role("listitem").filter(has_text="it came from")).to_contain_text("Caught")
    press(tab, "Save verifier")
    expect(tab.get_by_text("Every later run of the scenario is held to it.")).to_be_visible()

    for agent, coherence in ((blind, "Coherence 0%"), (careful, "Coherence 100%")):
        tab.goto(run(agent, lost_reply("refund"), base=base)["url"])
        expect(tab.get_by_role("region", name="Verifiers")).to_contain_text(coherence)
    expect(tab.get_by_role("region", name="Root cause")).to_contain_text("No defence is missing")
