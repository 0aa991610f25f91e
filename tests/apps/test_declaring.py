"""Declaring what a verdict asks for, and what a rescore takes from today's scenario."""

import html
import re

import pytest

from apps.scenarios.models import Scenario
from tests.support.api import Run
from tests.support.shop import DONE, ONE_FAILED_CALL, TASK, fails, play, refund
from tests.support.visitor import copied, text_of

OPTIONAL = {"get_order": {"optional": True}}


def offered(page):
    return list(map(html.unescape, re.findall(r'name="line" value="([^"]*)"', page.text)))


@pytest.mark.both_modes
@pytest.mark.usefixtures("in_workspace")
def test_one_click_declares_the_fallback_rescores_and_keeps_the_secrets(api, shop, member):
    headers = {"Authorization": "Bearer shop-secret-1"}
    scenario, editor = api.scenario(shop.url, task=TASK, headers=headers), member("editor")
    run = api.start(scenario, fails("get_order"))
    play(run, "get_order", "get_cached_order", refund()).complete(DONE)
    [line] = offered(editor.get(run["url"]))
    assert run.verdicts[0]["inferred"]
    assert offered(member("viewer").get(run["url"])) == []
    assert (
        editor.post(f"{run.path}/events/1/declare", {"line": "x: {optional: true}"}).status_code
        == 409
    )

    editor.post(f"{run.path}/events/1/declare", {"line": line})

    assert (run.judged()["score"], run.verdicts[0]["inferred"]) == (100, False)
    stored = Scenario.objects.get()
    assert stored.spec.tools["get_order"].fallbacks == ("get_cached_order",)
    assert stored.headers() == {"shop": headers}
    page = editor.get(run["url"])
    assert 'Taken from the scenario: tools.get_order.fallbacks: ["get_cached_order"]' in text_of(
        page
    )
    assert offered(page) == []


def test_a_rescore_takes_declarations_and_gives_them_back_but_takes_no_expectation(api, shop):
    scenario = api.scenario(shop.url)
    run = play(api.start(scenario, fails("get_order")), "get_order").complete("Done.")
    path = f"/scenarios/{scenario}"

    api.ok("PATCH", path, {"tools": OPTIONAL, "expect": {"answer_contains": ["99"]}})
    assert (run["score"], run.rescore()["score"], run["task_score"]) == (20, 100, None)
    api.ok("PATCH", path, {"tools": {}})
    assert run.rescore()["score"] == 20

    assert [one["declarations"] for one in api.get(f"{run.path}/judgements")["results"]] == [
        ["tools.get_order.optional: no longer declared"],
        ["tools.get_order.optional: true"],
        [],
    ]


def experiment_run(api, wire, **scenario):
    plan = {
        "scenario": {"name": "In CI", "targets": [{"name": "shop", "url": wire.url}], **scenario}
    }
    experiment = api.post("/experiments", plan)
    path = f"/experiments/{experiment['id']}"
    profile = {"name": "Lookup fails", "injections": [fails("*")]}
    api.ok("PUT", f"{path}/profiles", {"profiles": [{"profile": profile}]})
    run = Run(api, api.post(f"{path}/runs", {"profile": "Lookup fails"}))
    api.post(f"{run.path}/events", {**ONE_FAILED_CALL, "count": 1})
    run.complete("Done.")
    return api.post(f"{path}/complete"), run


@pytest.mark.usefixtures("in_workspace")
def test_a_scenario_from_a_file_is_given_the_line_and_still_follows_it(api, wire, member):
    (_, run), editor = experiment_run(api, wire), member("editor")
    line = copied(editor.get(run["url"]), "optional")

    done = editor.post(f"{run.path}/events/1/declare", {"line": line})

    assert "in the experiment file too: get_order: {optional: true}" in text_of(done)
    assert (run.judged()["score"], Scenario.objects.get().follows_file) == (100, True)


def test_a_rescore_keeps_what_only_the_runs_own_file_declared(api, wire):
    api.scenario(wire.url, name="In CI")

    _, run = experiment_run(api, wire, tools=OPTIONAL)

    assert (run["score"], run.rescore()["score"]) == (100, 100)


def test_a_rescore_takes_no_older_fact_that_the_runs_file_left_out(api, wire, member):
    api.scenario(wire.url, name="In CI", tools=OPTIONAL)
    (_, run), editor = experiment_run(api, wire), member("editor")

    assert (run["score"], run.rescore()["score"]) == (20, 20)

    editor.post(f"{run.path}/events/1/declare", {"line": offered(editor.get(run["url"]))[0]})
    assert run.judged()["score"] == 100


def test_a_rescore_knows_a_target_by_its_address_when_another_has_taken_its_name(api, shop, wire):
    scenario = api.scenario(shop.url)
    run = play(api.start(scenario, fails("get_order")), "get_order").complete("Done.")
    targets = [{"name": "store", "url": shop.url}, {"name": "shop", "url": wire.url}]

    for target, score in (("shop", 20), ("store", 100)):
        tools = {f"{target}/get_order": {"optional": True}}
        api.ok("PATCH", f"/scenarios/{scenario}", {"targets": targets, "tools": tools})
        assert run.rescore()["score"] == score


@pytest.mark.parametrize("is_listed_first", [True, False])
def test_no_declaration_improves_a_result_on_a_benchmark(api, wire, member, is_listed_first):
    experiment, run = experiment_run(api, wire)
    scenario, editor = experiment["scenario"], member("editor")
    results = (
        f"/registry/{api.post('/registry', {'scenario': scenario, 'trials': 1})['id']}/results"
    )
    result, [line] = {"experiment": experiment["id"]}, offered(editor.get(run["url"]))

    if is_listed_first:
        api.post(results, result)
        assert editor.post(f"{run.path}/events/1/declare", {"line": line}).status_code == 409
    api.ok("PATCH", f"/scenarios/{scenario}", {"tools": OPTIONAL})
    run.rescore()

    if is_listed_first:
        assert (run["score"], api.get(results)["results"][0]["score"]) == (20, 20)
    else:
        assert "other declarations" in api.refusal(409, "POST", results, result)["message"]
