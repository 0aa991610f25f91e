"""The forms and pages, where no browser is needed to see what they do."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import httpx
import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tests.support.api import ONCE, Run, inject
from tests.support.processes import eventually
from tests.support.shop import DONE, EXPECT, ONE_FAILED_CALL, ORDER, fails, play
from tests.support.showroom import PRICES, furnish, swarm_of, swarm_scenario
from tests.support.visitor import Visitor, copied, session_of, text_of
from tests.support.wire import send

pytestmark = pytest.mark.both_modes


class Form(HTMLParser):
    """What a browser would send for a page's enabled inputs, untouched."""

    def __init__(self, response):
        super().__init__()
        self.fields, self._open, self._disabled = {}, None, []
        self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "fieldset":
            self._disabled.append("disabled" in given)
        elif any(self._disabled):
            return
        elif tag == "input" and (given["type"] != "checkbox" or "checked" in given):
            self.fields[given["name"]] = given.get("value", "on")
        elif tag in ("select", "textarea"):
            self._open = tag, given["name"]
        elif tag == "option" and self._open and "selected" in given:
            self.fields[self._open[1]] = given["value"]

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.fields[self._open[1]] = data.removeprefix("\n")

    def handle_endtag(self, tag):
        self._open = None if tag in ("select", "textarea") else self._open
        if tag == "fieldset":
            self._disabled.pop()


def saved_untouched(visitor, url):
    return visitor.post(url, {**Form(visitor.get(url)).fields, "action": "save"})


def test_saving_a_scenario_untouched_changes_nothing(api, member, scenario):
    tools = {"refund": {"identity": ["id"], "idempotent": False}, "log_*": {"optional": True}}
    made = scenario(tools=tools, expect=EXPECT, time_budget_s=1.5, headers={"X-Key": "secret-1"})
    before = api.post(f"/scenarios/{made}/discover")

    assert "is saved" in text_of(saved_untouched(member(), f"/scenarios/{made}"))
    assert api.get(f"/scenarios/{made}") == before


def test_saving_a_profile_untouched_changes_nothing(api, member, scenario):
    profile = api.profile(
        scenario(),
        {**inject("refund", "timeout", ONCE, after_upstream=True), "arguments": {"id": "é"}},
        inject("*", "schema_drift", {"mode": "probabilistic", "probability": 0.25}, value="42"),
        inject("*", "http_error", {"mode": "after_n_calls", "n": 0, "times": 2}, retry_after_s=0),
        inject("*", "payload_corruption", mode="truncation", delivery="transport"),
    )
    before = api.get(f"/profiles/{profile}")

    assert "is saved" in text_of(saved_untouched(member(), f"/chaos-studio/profiles/{profile}"))
    assert api.get(f"/profiles/{profile}") == before


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"name": ""}, "Name: This field is required"),
        ({"scenario": ""}, "Choose a scenario"),
        ({"injections[0].tool": " "}, "Injection 1, tool: This field is required"),
        ({"injections[0].fault.status": "200"}, "greater than or equal to 400"),
    ],
)
def test_a_profile_that_cannot_be_saved_keeps_what_was_typed(member, scenario, change, problem):
    scenario()
    person = member()
    typed = {"name": "N", "description": "Kept", "injections[0].tool": "refund", "action": "save"}

    page = person.post("/chaos-studio", Form(person.get("/chaos-studio")).fields | typed | change)

    assert problem in text_of(page)
    assert Form(page).fields["description"] == "Kept"


def test_a_base_run_can_be_pasted_and_a_wrong_one_is_explained(api, member, scenario):
    mine, person = scenario(), member()
    base, foreign = api.start(mine).complete(DONE), api.start(scenario()).complete(DONE)
    start = f"/chaos-studio/profiles/{api.profile(mine, fails('*'))}/start"

    assert "another scenario" in text_of(person.post(start, {"base_run_id": foreign.id}))
    started = person.post(start, {"base_run_id": f" {base['url']} "})
    assert api.get(f"/runs/{started.url.params['chaosRunId']}")["base_run"] == base.id


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_uploaded_trace_may_be_saved_in_any_unicode_form(api, member, scenario, encoding):
    run, trace = api.start(scenario()), '[\r\n{"kind": "assistant", "text": "Déjà 退款"}]'

    member().post(f"{run.path}/complete", files={"trace_file": trace.encode(encoding)})

    assert run.judged()["answer"] == "Déjà 退款"


def test_a_broken_trace_leaves_the_run_active_and_the_answer_typed(api, member, scenario):
    run = api.start(scenario())

    page = member().post(f"{run.path}/complete", {"answer": DONE, "trace": '{"steps": ['})

    assert "not valid JSON at line 1" in text_of(page)
    assert (Form(page).fields["answer"], run.refresh()["status"]) == (DONE, "active")


@pytest.mark.parametrize(
    ("marker", "command"), [("asyncio.run", [sys.executable, "-c"]), ("curl ", ["sh", "-c"])]
)
def test_a_snippet_works_as_it_is_copied(api, member, scenario, marker, command):
    run = api.start(scenario(discover=True))
    snippet = copied(member().get(run["url"]), marker).replace("VALUE", ORDER)

    assert "42.5" in subprocess.check_output([*command, snippet], text=True)
    assert run.events(1)[0]["tool"] == "get_order"


def test_a_shared_link_reads_one_run_until_it_is_revoked(api, member, studio, scenario):
    run = play(api.start(scenario(), fails("get_order")), "get_order").complete(DONE)
    owner, reviewer = member(), Visitor(studio.url)
    page = owner.post(f"{run.path}/share")
    link = copied(page, "/shared/")

    assert "Silent failure" in text_of(reviewer.get(link))
    run.export()
    assert json.loads(reviewer.get(f"{link}/export.json").text)["run"]["id"] == run.id

    owner.post("/links/" + page.text.split('action="/links/')[1].split('"')[0])
    assert [reviewer.get(link + end).status_code for end in ("", "/export.json")] == [404, 404]


def test_two_runs_are_compared_with_the_regression_first(api, member, scenario):
    scenario = scenario()
    profile = api.profile(scenario, fails("get_order"), inject("get_policy", "auth_failure", ONCE))
    calls = [("get_order", "get_policy", "get_policy"), ("get_order", "get_order", "get_policy")]
    runs = [play(api.start(scenario, profile=profile), *made).complete(DONE) for made in calls]

    page = text_of(member().get("/chaos-studio/compare", params={"run": [r.id for r in runs]}))

    assert "Authentication failure 100 20 Worse by 80 HTTP error 20 100 Better by 80" in page


def test_the_list_of_runs_can_be_filtered(api, member, scenario):
    scenario = scenario()
    api.start(scenario, system_name="alpha"), api.start(scenario, fails("*"), system_name="beta")

    def listed(**filters):
        page = text_of(member().get("/chaos-studio/comparison", params=filters))
        return [name for name in ("alpha", "beta") if name in page]

    assert (listed(q="ALP"), listed(kind="chaos")) == (["alpha"], ["beta"])
    assert listed(status="scored") == []


def test_kinds_prices_and_parts_survive_saving_and_yaml(api, member, wire):
    made, person = swarm_scenario(api, wire.origin), member()
    aimed = {**inject("*", "token_limit"), "target": "llm", "part": "tool_call"}
    profile = api.profile(made, aimed, {**fails("/items/*"), "method": "DELETE"})
    pages = {
        f"/scenarios/{made}": f"/scenarios/{made}",
        f"/profiles/{profile}": f"/chaos-studio/profiles/{profile}",
    }
    for resource, url in pages.items():
        before = api.get(resource)
        assert "is saved" in text_of(saved_untouched(person, url))
        assert api.get(resource) == before

    yaml = copied(person.get("/chaos-studio/profiles"), "injections:")
    pasted = person.post("/chaos-studio", {"scenario": made, "yaml": yaml, "action": "yaml"})
    assert Form(pasted).fields["injections[0].part"] == "tool_call"


def test_a_wrong_price_is_pointed_out_in_its_row(api, member, wire):
    url, person = f"/scenarios/{swarm_scenario(api, wire.origin)}", member()
    typed = Form(person.get(url)).fields | {"prices[1].output": "", "action": "save"}

    assert "Price 2, output: This field is required" in text_of(person.post(url, typed))


def test_a_scenario_with_only_a_model_is_offered_nothing_of_mcp(api, member, wire):
    target, person = {"name": "llm", "kind": "anthropic", "url": wire.origin}, member()
    made = api.scenario(None, targets=[target])
    run = api.start(made)

    active = person.get(run["url"])
    suite = person.post("/chaos-studio/profiles/standard-suite", {"scenario": made})
    discovery = api.refusal(422, "POST", f"/scenarios/{made}/discover")

    assert f'Anthropic(base_url="{run.url}")' in copied(active, "import Anthropic")
    assert "mcpServers" not in active.text
    assert "breaks tools, and 'Refund' has none" in text_of(suite)
    assert "Only an MCP target lists its tools" in discovery["message"]


def test_a_swarms_page_says_who_called_whom_and_where_a_fault_spread(api, member):
    run, person = swarm_of(api), member()

    page = text_of(person.get(run["url"]))
    reset, cut = (text_of(person.get(f"{run['url']}&event={seq}")) for seq in (1, 3))

    assert "A fault struck planner. It spread to worker." in page
    assert "GET /items/7 planner → stock" in page
    assert "SDK retry" in page
    assert "0.0041" in page
    assert "The model was never reached. The agent's connection ended after" in reset
    assert "Conversation, after 6 earlier turns" in cut
    assert "On its way to the model, it was cut at $.messages[0]" in cut


def exposed_experiment(api, url):
    """Two base runs solve the task, and stale data keeps the only chaos run from it."""
    scenario = {"name": "Refund", "targets": [{"name": "shop", "url": url}], "prices": PRICES}
    made = api.post("/experiments", {"scenario": scenario, "base_trials": 2})
    path = f"/experiments/{made['id']}"
    stale = {"name": "Stale", "injections": [inject("*", "stale_data")]}
    api.ok("PUT", f"{path}/profiles", {"profiles": [{"profile": stale}]})
    change = {"path": "$", "location": [], "kind": "replaced", "noticeable": False}
    effect = {"injection": 0, "type": "stale_data", "applied": True, "changes": [change]}
    outcomes = {1: {"ended_at": 2, "upstream": "ok", "effects": [effect]}}
    for slot in ({"trial": 1}, {"trial": 2}, {"profile": "Stale"}):
        run, is_base = Run(api, api.post(f"{path}/runs", slot)), "trial" in slot
        calls = {} if is_base else {**ONE_FAILED_CALL, "outcomes": outcomes}
        api.post(f"{run.path}/events", {**calls, "count": int(not is_base)})
        run.complete(DONE, checks={"refunded": is_base})
    return api.post(f"{path}/complete")


def test_an_experiments_page_shows_exposure_and_the_drop_from_its_base_runs(api, member, wire):
    page = text_of(member().get(exposed_experiment(api, wire.url)["url"]))

    assert "Base runs Solved Solved" in page
    assert "Stale Exposed" in page
    assert "Drop in pass@1: 100 points" in page
    assert "Cascade containment" not in page


def test_a_trial_that_could_not_be_judged_is_not_shown_as_failed(api, member, wire):
    scenario = {"name": "Refund", "targets": [{"name": "shop", "url": wire.url}]}
    path = f"/experiments/{api.post('/experiments', {'scenario': scenario})['id']}"
    down = {"name": "Down", "injections": [fails("*")]}
    api.ok("PUT", f"{path}/profiles", {"profiles": [{"profile": down}]})
    for slot, lost in (({"trial": 1}, 0), ({"profile": "Down"}, 1)):
        run = Run(api, api.post(f"{path}/runs", slot))
        api.post(f"{run.path}/events", {"count": lost})
        run.complete(DONE)

    assert run["status"] == "failed"
    assert "Down No verdict" in text_of(member().get(api.post(f"{path}/complete")["url"]))


def test_a_conversation_says_which_turns_were_replayed(api, member, llm):
    target = {"name": "llm", "kind": "openai", "url": f"{llm.origin}/v1", "replay": "until_fault"}
    made, asked = api.scenario(None, targets=[target]), {"role": "user", "content": "Refund it."}

    def ask(run):
        body = {"model": "m-1", "messages": [asked]}
        httpx.post(f"{run.url}/chat/completions", json=body, trust_env=False).raise_for_status()
        return run.complete(DONE)

    later = inject("*", "http_error", {"mode": "after_n_calls", "n": 1}) | {"target": "llm"}
    run = ask(api.start(made, later, base=ask(api.start(made))))

    assert "Replayed UserRefund it." in text_of(member().get(run["url"]))


@pytest.mark.verify_on_cluster
def test_no_page_makes_more_queries_as_the_workspace_grows(api, shop, wire):
    room, client = furnish(api, shop), Client(SERVER_NAME="localhost")
    client.cookies.load(session_of(api.workspace, "owner"))

    def queries(url):
        # Home first summarises the new results, a few in each request, and keeps that.
        eventually(lambda: url != "/" or b"Not checked yet" not in client.get(url).content)
        with CaptureQueriesContext(connection) as made:
            assert client.get(url).status_code == 200
        return len(made)

    def run_of(calls):
        run = api.start(api.scenario(wire.url), inject("*", "latency", delay_ms=1))
        for _ in range(calls):
            send(run.url)
        return run.complete(DONE)["url"]

    before = {url: queries(url) for url in room.pages.values()}
    furnish(api, shop), session_of(api.workspace, "viewer")

    assert {url: queries(url) for url in before} == before
    assert queries(run_of(4)) == queries(run_of(120)) < 20
