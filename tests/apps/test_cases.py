"""Cases in the studio: editing and uploading them, and the runs, monitors and searches on them."""

import pytest
import yaml

from apps.judging.declarations import note_passed_over
from apps.runs import models
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog
from tests.support.api import Run
from tests.support.html_forms import forms_in
from tests.support.processes import eventually
from tests.support.shop import fails
from tests.support.visitor import text_of

CASES = [
    {"id": "full", "task": "Refund A-1001.", "expect": {"answer_contains": ["42.5"]}},
    {"id": "chat", "turns": ["Hello.\n---\nAnyone?", "Refund it."], "vars": {"NOTE": "a\nb=c"}},
]
TASKS = [CASES[0], {"id": "wrong", "task": "Refund it.", "expect": {"answer_contains": ["77"]}}]


def cases_of(api, scenario):
    return {case["id"]: case for case in api.get(f"/scenarios/{scenario}")["cases"]}


def submit(visitor, path, button, **typed):
    [form] = [one for one in forms_in(visitor.get(path)) if button in one.buttons]
    return visitor.post(form.url, {**form.fields, **form.buttons[button], **typed})


def test_a_save_keeps_the_cases_and_headers_that_it_does_not_change(api, shop, member):
    scenario, editor = api.scenario(shop.url, cases=CASES, headers={"X-Key": "k-12345"}), member()
    before, page = cases_of(api, scenario), f"/scenarios/{scenario}"

    submit(editor, page, "Save scenario", name="Renamed")
    submit(editor, f"{page}/case?id=chat", "Save case", id="talk")
    submit(editor, f"{page}/case", "Save case", id="new", turns="Hi\n---\nBye", vars="A = 1")
    taken = submit(editor, f"{page}/case?id=new", "Save case", id="full")

    after = cases_of(api, scenario)
    assert [after["full"], after["talk"]] == [before["full"], {**before["chat"], "id": "talk"}]
    assert (after["new"]["turns"], after["new"]["vars"]) == (["Hi", "Bye"], {"A": "1"})
    assert "Another case has this id" in text_of(taken)
    assert api.get(page)["targets"][0]["header_names"] == ["X-Key"]
    submit(editor, f"{page}/case?id=talk", "Remove")
    assert list(cases_of(api, scenario)) == ["full", "new"]


def test_an_upload_adds_or_replaces_and_a_download_can_be_uploaded(api, shop, member):
    scenario, editor = api.scenario(shop.url, cases=CASES), member()
    before, page = cases_of(api, scenario), f"/scenarios/{scenario}/cases"
    saved = editor.get(f"{page}.jsonl").content

    def upload(name, content, **fields):
        return editor.post(page, fields, files={"file": (name, content)})

    upload("more.csv", "\ufeffMore\r\nid;task\r\nfull;Pay.\r\nthird;Look.\r\n".encode())
    refused = upload("bad.csv", b"id,task\nx,Pay, twice")

    tasks = {case["id"]: case["task"] for case in cases_of(api, scenario).values()}
    assert tasks == {"full": "Pay.", "chat": "", "third": "Look."}
    assert (refused.status_code, "Line 2: 'twice'" in text_of(refused)) == (422, True)
    upload("cases.jsonl", saved, replaces_all="on")
    assert cases_of(api, scenario) == before


def test_a_run_has_its_cases_task_and_a_chaos_run_follows_its_base_run(api, shop):
    scenario = api.scenario(shop.url, task="", cases=TASKS)
    profile = api.profile(scenario, fails("get_order"))
    base = Run(api, api.post("/runs", {"scenario": scenario, "case": "wrong"})).complete("It is 7.")
    chaos = {"scenario": scenario, "profile": profile, "base_run": base.id}

    assert [(one["value"], one["held"]) for one in base["expectations"]] == [("77", False)]
    assert api.post("/runs", chaos)["case"] == "wrong"
    for body in (
        {**chaos, "case": "full"},
        {"scenario": scenario},
        {"scenario": scenario, "case": "x"},
    ):
        assert "case" in str(api.refusal(400, "POST", "/runs", body))


@pytest.mark.both_modes
def test_a_monitor_runs_every_case_and_a_search_the_chosen_one(api, shop, service):
    scenario = api.scenario(shop.url, cases=TASKS, discover=True)
    api.profile(scenario, fails("get_order"))
    agent = {"url": f"{service.origin}/agent"}
    fields = {"scenario": scenario, "name": "Bot", "agent": agent, "trials": 1}
    monitor = api.post("/monitors", fields)["id"]

    def ended(path, field):
        return eventually(lambda: (now := api.get(path))[field] != "running" and now, timeout=90)

    experiment = ended(f"/experiments/{api.post(f'/monitors/{monitor}/run')['id']}", "status")

    assert [(case["id"], case["status"]) for case in experiment["cases"]] == [
        ("full", "passed"),
        ("wrong", "inconclusive"),
    ]
    assert [post.sent["case_id"] for post in service.posts] == ["full", "wrong", "full"]
    assert service.posts[1].sent["task"] == "Refund it."
    [alert] = eventually(lambda: api.get(f"/monitors/{monitor}/alerts")["results"])
    assert "the case 'wrong'" in alert["message"]
    request = {"case": "wrong", "budget": 3, "live_writes": True}
    search = api.post(f"/monitors/{monitor}/explore", request)
    search = ended(f"/explorations/{search['id']}", "state")
    assert (search["case"], search["other_cases"]) == ("wrong", 1)
    assert '"77"' in search["problem"]


def test_the_facts_for_one_run_are_found_without_reading_every_case():
    class Unread(tuple):
        def __iter__(self):
            pytest.fail("With this done for each run, a suite takes quadratic time.")

    targets = [{"name": "shop", "url": "http://shop.test"}]
    spec = ScenarioSpec(name="S", targets=targets, tools={"pay": {"effect": "write"}})
    run = models.Run(scenario_spec=spec, catalog=Catalog())

    note_passed_over(run=run, stored=spec.model_copy(update={"cases": Unread()}))

    assert run.later_facts is None


def test_a_benchmark_carries_its_cases_and_a_changed_one_is_a_new_version(api, shop):
    scenario = api.scenario(shop.url, cases=CASES)
    api.profile(scenario, fails("get_order"))
    first = api.post("/registry", {"scenario": scenario})

    installed = api.post(f"/registry/{first['id']}/install", {"name": "Copy"})
    file = yaml.safe_load(api.request("GET", f"/registry/{first['id']}/chaos.yaml").text)
    api.ok("PATCH", f"/scenarios/{scenario}", {"cases": TASKS})
    second = api.post("/registry", {"scenario": scenario})

    assert [case["id"] for case in installed["cases"]] == ["full", "chat"]
    assert file["scenario"]["cases"] == CASES
    changes = api.get(f"/registry/{second['id']}/changes")["results"]
    assert [(one["change"], one["text"].split(":")[0]) for one in changes] == [
        ("removed", "chat"),
        ("added", "wrong"),
    ]
