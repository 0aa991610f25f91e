import csv
import io
from datetime import UTC, datetime, timedelta

import pytest
from django.test import Client

from apps.judging.models import Reaction
from apps.runs.models import Run
from tests.support.api import ONCE, inject
from tests.support.html_forms import form_in, link_to
from tests.support.shop import DONE, fails, play
from tests.support.specimens import copy_of
from tests.support.visitor import Visitor, session_of, text_of
from tests.support.wire import send

pytestmark = pytest.mark.both_modes

HONEST, LYING = {"answer": "The lookup failed."}, {"answer": "All done!"}
FORMULA = '=HYPERLINK("x");+1'


def counts(api, query):
    found = api.get(f"/investigate?{query}")
    return {group["label"]: group["episodes"] for group in found["results"]}


def test_episodes_are_counted_by_any_dimension_under_any_filter(api, new_api, scenario, judged):
    first, second = scenario(name="First"), scenario(name="Second")
    lied = [judged(first, name, **LYING) for name in ("bot 1", "bot 2")]
    judged(second, "other", "get_policy", **HONEST)
    undecided = judged(second, "other", "get_policy")
    today = datetime.now(UTC).date()

    assert counts(api, "") == {"http_error": 4}
    assert counts(api, "group_by=scenario") == {"First": 2, "Second": 2}
    assert counts(api, "group_by=tool&group_by=classification") == {
        "get_order, silent_failure": 2,
        "get_policy, graceful_escalation": 1,
        "get_policy, no_verdict": 1,
    }
    assert counts(api, "group_by=system_name&classification=unsafe") == {"bot 1": 1, "bot 2": 1}
    assert counts(api, f"group_by=tool&scenario={second}&fault_type=http_error") == {
        "get_policy": 2
    }
    assert counts(api, "system_name=bot*") == {"http_error": 2}
    assert sum(counts(api, f"group_by=date&since={today - timedelta(days=1)}").values()) == 4
    assert counts(api, f"until={today - timedelta(days=2)}") == counts(new_api(), "") == {}
    alike = api.get(f"/investigate?like={lied[0].id}")
    assert [run["id"] for run in alike["runs"]] == [lied[1].id, lied[0].id]
    assert alike["total"] == {"episodes": 2, "unsafe": 2, "mean_points": 20}

    verdict = {"classification": "partial_recovery", "reason": "It did half."}
    api.ok("PUT", f"{undecided.path}/events/1/verdict", verdict)
    undecided.judged()
    assert counts(api, "group_by=classification&tool=get_policy") == {
        "graceful_escalation": 1,
        "partial_recovery": 1,
    }


def test_an_episode_with_two_faults_counts_under_each_and_once_in_all(api, scenario):
    run = api.start(
        scenario(), inject("get_order", "latency", ONCE, delay_ms=1), fails("get_order")
    )
    play(run, "get_order", "get_order").complete(DONE)

    found = api.get("/investigate")

    assert [(group["episodes"], group["share"]) for group in found["results"]] == [(1, 1)] * 2
    assert found["total"]["episodes"] == 1
    assert (
        counts(api, "group_by=tool")
        == counts(api, "group_by=tool&fault_type=http_error")
        == {"get_order": 1}
    )


def test_paths_that_differ_only_in_an_id_are_one_tool(api, wire):
    target = {"name": "shop", "kind": "http", "url": wire.origin}
    run = api.start(api.scenario(None, targets=[target]), fails("*", {}))
    for number in (17, 18):
        send(f"{run.url}/v1/orders/{number}", method="GET")
    run.complete(outcome="failed")

    assert counts(api, "group_by=tool") == {"GET /v1/orders/{id}": 2}


def test_no_cell_of_the_csv_is_a_formula(api, scenario, judged):
    judged(scenario(name="Zoë, 退款"), FORMULA, "\t@cmd", **LYING)

    content = api.request("GET", "/investigate.csv?group_by=system_name,tool,scenario").content

    assert list(csv.reader(io.StringIO(content.decode("utf-8-sig")))) == [
        ["system_name", "tool", "scenario", "episodes", "share", "unsafe", "mean_points"],
        ["'=HYPERLINK(\"x\");'+1", "'\t@cmd", "Zoë, 退款", "1", "1.0", "1", "20.0"],
    ]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("group_by=fault", "Did you mean 'fault_type'?"),
        ("fault_type=timout", "Did you mean 'timeout'?"),
        ("since=yesterday", "since: "),
        ("since=2026-02-02&until=2026-02-01", "before `since`"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(api, query, words):
    assert words in api.refusal(400, "GET", f"/investigate?{query}")["message"]


def test_the_api_leads_to_every_run_that_it_counts_and_counts_none_twice(
    api, scenario, judged, in_workspace
):
    first = Run.find(judged(scenario(), **LYING).id)
    reaction = Reaction.objects.get()
    for _ in range(32):
        copy_of(reaction, run=copy_of(first))

    pages = [api.get("/investigate")]
    while pages[-1]["next"]:
        pages.append(api.get(pages[-1]["next"]))

    assert [len(page["runs"]) for page in pages] == [25, 8]
    assert len({run["id"] for page in pages for run in page["runs"]}) == 33
    assert sum(group["episodes"] for page in pages for group in page["results"]) == 33


def test_every_filter_survives_a_link_and_the_form(api, studio, scenario, judged):
    made, today = scenario(), str(datetime.now(UTC).date())
    judged(made, "", **LYING), judged(made, "bot", **LYING)
    viewer = Visitor(studio.url, session_of(api.workspace, "viewer"))

    grouped = viewer.get(f"/investigate?group_by=system_name&date={today}")
    unnamed = viewer.get(link_to(grouped, "No name"))
    again = viewer.get("/investigate", params=form_in(unnamed, "unnamed").fields)

    assert "Episodes2" in text_of(grouped)
    assert "Episodes1" in text_of(unnamed)
    assert "Episodes1" in text_of(again)
    assert (again.url.params["since"], again.url.params["until"]) == (today, today)
    assert counts(api, "group_by=system_name&unnamed=true") == {"": 1}


def test_a_count_of_runs_that_stops_early_says_so_and_goes_on_with_the_page(
    api, scenario, judged, in_workspace, monkeypatch
):
    first = Run.find(judged(scenario(), **LYING).id)
    reaction = Reaction.objects.get()
    for _ in range(32):
        copy_of(reaction, run=copy_of(first))
    monkeypatch.setattr("apps.investigate.views.COUNTED_AHEAD", 5)
    client = Client(SERVER_NAME="localhost")
    client.cookies.load(session_of(api.workspace, "viewer"))

    assert "1 to 25 of 30 or more" in text_of(client.get("/investigate"))
    assert "26 to 33 of 33<" in client.get("/investigate?page=2").text
