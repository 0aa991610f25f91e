"""An experiment file replaces only what a file made, and every state of a scenario is kept."""

import pytest

from tests.support.shop import fails
from tests.support.visitor import text_of
from tests.support.wire import send

LAX = {"min_score": 0, "forbid": []}


def run_file(api, url, task, **plan):
    """Starts an experiment as the runner does, with one profile."""
    scenario = {"name": "Refund", "task": task, "targets": [{"name": "shop", "url": url}]}
    experiment = api.post("/experiments", {"scenario": scenario, **plan})
    profile = {"name": "Down", "description": task, "injections": [fails("*")]}
    path = f"/experiments/{experiment['id']}"
    api.ok("PUT", f"{path}/profiles", {"profiles": [{"profile": profile}]})
    return api.post(f"{path}/runs", {"profile": "Down"})


def revisions(api, scenario):
    return api.get(f"/scenarios/{scenario}/revisions")["results"]


def test_a_file_replaces_what_it_made_and_each_state_is_kept_once(api, wire):
    *_, run = (run_file(api, wire.url, task) for task in ("one", "two", "one", "two"))

    assert api.get(f"/scenarios/{run['scenario']}")["task"] == "two"
    assert api.get(f"/profiles/{run['profile']}")["description"] == "two"
    assert [one["scenario"]["task"] for one in revisions(api, run["scenario"])] == ["two", "one"]


@pytest.mark.both_modes
def test_a_file_leaves_alone_what_was_made_in_the_studio(api, wire, member):
    expect = {"answer_contains": ["42.5"]}
    url = f"{wire.url}?key=open-sesame"
    scenario = api.scenario(url, name="Refund", expect=expect, headers={"X-Key": "key-123456"})
    profile = api.profile(scenario, fails("refund"), name="Down")
    paths = (f"/scenarios/{scenario}", f"/profiles/{profile}")
    before = list(map(api.get, paths))

    run = run_file(api, "http://elsewhere.test/mcp", "From the file", gate=LAX)

    assert list(map(api.get, paths)) == before
    assert (run["scenario"], run["profile"]) == (scenario, profile)
    send(api.start(scenario).url)
    assert wire.requests[-1].headers["x-key"] == "key-123456"
    editor, history = member("editor"), f"{paths[0]}/revisions"
    assert "did not replace it" in text_of(editor.get(paths[0]))
    assert "It differs in task, targets, expect, gate" in text_of(editor.get(history))

    editor.post(history, {"number": 2})
    assert api.get(paths[0])["task"] == "From the file"
    assert api.post(history, {"number": 1})["expect"]["answer_contains"] == ["42.5"]
    send(api.start(scenario).url)
    assert wire.requests[-1].headers["x-key"] == "key-123456"
    assert wire.requests[-1].url.query == "key=open-sesame"


def test_restoring_a_file_keeps_the_url_that_the_studio_needs(api, wire):
    scenario = api.scenario(wire.url, name="Refund", headers={"X-Key": "key-123456"})
    targets = [{"name": "shop", "runner_only": "${SHOP_URL}"}]
    api.post("/experiments", {"scenario": {"name": "Refund", "task": "New", "targets": targets}})

    assert api.post(f"/scenarios/{scenario}/revisions", {"number": 2})["task"] == "New"

    send(api.start(scenario).url)
    assert wire.requests[-1].headers["x-key"] == "key-123456"


def test_a_file_says_when_it_replaced_nothing(api, wire):
    api.scenario(wire.url, name="Refund")

    scenario = run_file(api, "http://elsewhere.test/mcp?key=open-sesame", "Other")["scenario"]

    [experiment] = api.get("/experiments")["results"]
    assert "keeps its own scenario" in api.get(f"/experiments/{experiment['id']}")["notes"][0]
    refusal = api.refusal(409, "POST", f"/scenarios/{scenario}/revisions", {"number": 2})
    assert "a key that the studio does not hold" in refusal["message"]


def test_an_edit_in_the_studio_outlives_the_next_file(api, wire):
    run = run_file(api, wire.url, "one")
    api.ok("PATCH", f"/scenarios/{run['scenario']}", {"max_attempts": 3})

    run_file(api, wire.url, "two")

    stored = api.get(f"/scenarios/{run['scenario']}")
    assert (stored["task"], stored["max_attempts"], stored["follows_file"]) == ("one", 3, False)


def test_a_file_changes_nothing_that_a_monitor_goes_by(api, wire):
    rule = {"type": "must_report"}
    run = run_file(api, wire.url, "one", verifiers=[rule])
    api.post("/monitors", {"scenario": run["scenario"], "name": "Bot", "system_name": "bot"})

    run_file(api, wire.url, "two", gate=LAX)

    assert [one["differs_in"] for one in revisions(api, run["scenario"])] == [["task", "gate"], []]
    assert api.get(f"/profiles/{run['profile']}")["description"] == "one"
    [verifier] = api.get(f"/verifiers?scenario={run['scenario']}")["results"]
    assert verifier["rule"]["type"] == "must_report"
