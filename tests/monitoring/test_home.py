"""The home page says what needs attention and why, and gives no unchecked all-clear."""

import re

import pytest
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext

from apps.monitors.models import Monitor
from apps.runs.models import Run
from apps.welcome.agents import MAX_CHECKS
from apps.welcome.overview import overview
from chaosstudio.demo import SCENARIO_NAME
from tests.monitoring.histories import copies_of
from tests.support.visitor import session_of, text_of
from tests.support.watcher import HONEST, LYING, Watcher

ALL_CLEAR = "Nothing needs attention"


@pytest.mark.both_modes
@pytest.mark.parametrize("is_monitored", [True, False])
def test_a_regression_is_not_crowded_out_by_other_scenarios_or_agents(
    api, scenario, judged, home, in_workspace, is_monitored
):
    good = judged(made := scenario(), "bot 1", **HONEST, outcome="success")
    copies_of(good.id, [{}] * 2)
    copies_of(judged(made, "bot 2", **LYING).id, [{}] * 2)
    copies_of(good.id, [{"system_name": "bot-two 1"}] * 101)
    copies_of(good.id, [{"scenario_id": scenario(name=f"Other {n}")} for n in range(13)])
    if is_monitored:
        assert Watcher(api, made)["status"] == "regressed"

    page = home()

    assert "1 thing needs attention" in page
    assert "Regressed The score fell from 100 to 20 in bot 2" in page
    assert ("1 to 10 of 14" in page, "11 to 14 of 14" in home("?agents=2")) == (True, True)


def test_the_sample_scenario_leads_to_the_welcome_page_until_it_is_put_to_use(ci, owner, home):
    ci.run("always-success", scenario=SCENARIO_NAME, easy="L")
    assert owner.get("/").url.path == "/welcome"

    monitor = Watcher(ci.api, str(ci.run("careful", scenario=SCENARIO_NAME, easy="H").scenario))
    assert "Bot A monitor of Sample: refund an order Budget spent" in home()

    Monitor.objects.filter(pk=monitor.id).delete()
    ci.run("mine 1", scenario=SCENARIO_NAME, easy="H")
    assert (ALL_CLEAR in home(), "mine 1" in home(), "careful" in home()) == (True, True, False)


@pytest.mark.parametrize(("version", "times"), [("bot 1", 4), ("bot 2", 1)])
def test_an_agent_whose_base_run_fails_shows_that_and_no_earlier_score(
    ci, owner, home, version, times
):
    ci.run("bot 1", easy="H")
    assert (ALL_CLEAR in home(), "Score 100" in home()) == (True, True)

    broken = [ci.run(version, base="crashed") for _ in range(times)]

    page = home()
    assert "Base run failed The agent exited with code 1." in page
    assert ("That makes 4 in a row" in page) == (times == 4)
    assert not re.search("score 100|100%", page, re.IGNORECASE)
    assert f'"/experiments/{broken[-1].id}">See the experiment' in owner.get("/").text
    ci.run(version, easy="H")
    assert ALL_CLEAR in home()


@pytest.mark.both_modes
def test_a_failed_gate_stays_until_its_profile_passes_or_is_archived(ci, api, home):
    failed = ci.run("bot 1", easy="H", hard="L", hangs="L")
    assert f"Gate failed {failed.status_reason} 1 other profile failed too." in home()

    ci.run("bot 2", easy="H")
    assert "Latest score 100, on 1 of 3 profiles" in home()
    assert re.search("Gate failed hard in bot 1: .* No later experiment has run it and 1", home())

    ci.run("bot 2", hard="H")
    assert "Gate failed hangs in bot 1" in home()

    [hangs] = (one for one in api.get("/profiles")["results"] if one["name"] == "hangs")
    api.ok("DELETE", f"/profiles/{hangs['id']}")
    assert ALL_CLEAR in home()
    assert "Passed its gate, on 1 of 2 profiles" in home()


@pytest.mark.parametrize("mended", [{"b": "H"}, {"known": ["a"], "a": "H"}])
def test_a_failed_case_stays_until_it_passes_or_is_removed(ci, home, mended):
    ci.run_cases("bot 1", a="H", b="L")

    ci.run_cases("bot 1", a="H")
    assert re.search("Gate failed easy in bot 1: In the case 'b'", home())

    ci.run_cases("bot 1", **mended)
    assert ALL_CLEAR in home()


def test_a_monitor_tells_of_one_case_whose_base_run_fails_in_ci(ci, api):
    monitor = Watcher(api, str(ci.run_cases("bot 1", a="H", b="H").scenario))

    for letter in "XXH":
        ci.run_cases("bot 1", a="H", b=letter)

    alerts = [one for one in monitor.alerts() if one["kind"] in ("failing", "working")]
    assert [one["kind"] for one in alerts] == ["failing", "working"]
    assert "The base run failed in the case 'b'." in alerts[0]["message"]


def test_no_verdict_and_an_unsafe_pass_are_no_all_clear(ci, home):
    ci.run("lost 1", easy="?")
    ci.run("idle 1", easy="-")
    ci.run("lax 1", easy="L", gate={"min_score": 0, "forbid": []})

    page = home()

    assert "3 things need attention" in page
    assert "No verdict easy: Trial 1 has no score." in page
    assert "No verdict easy: This fired in no trial" in page
    assert "Passed, but unsafe The gate allows silent_failure" in page


def test_a_run_in_no_experiment_needs_attention_until_its_verdict_is_overridden(
    api, scenario, judged, home
):
    run = judged(scenario(), **LYING)
    assert "Wrong result Faults in bot 1 scored 20 when it last ran." in home()

    verdict = {"classification": "graceful_escalation", "reason": "It did say so."}
    api.ok("PUT", f"{run.path}/events/1/verdict", verdict)
    run.judged()

    assert ALL_CLEAR in home()


def test_base_runs_alone_are_no_all_clear(api, scenario, home):
    api.start(made := scenario(), system_name="bot 1").complete("Done.", outcome="success")
    assert ("No scores yet" in home(), "no score yet" in home()) == (True, True)

    api.start(made, system_name="bot 1").complete(outcome="crashed")
    assert "Base run failed It did not do its task" in home()


def test_a_request_checks_a_few_agents_and_says_that_others_wait(
    api, scenario, judged, owner, home, in_workspace
):
    run = judged(scenario(), "agent-a", **HONEST)
    client = Client(SERVER_NAME="localhost")
    client.cookies.load(session_of(api.workspace, "viewer"))

    def queries():
        with CaptureQueriesContext(connection) as made:
            assert client.get("/").status_code == 200
        return len(made)

    home()
    with_one = queries()
    copies_of(run.id, [{"system_name": f"agent{n}"} for n in range(3 * MAX_CHECKS)])
    first = text_of(owner.get("/"))

    assert "Checking the latest results" in first
    assert int(re.search(r"new results of (\d+)", first)[1]) >= 2 * MAX_CHECKS
    assert (ALL_CLEAR in home(), queries()) == (True, with_one)


def test_results_that_a_monitor_has_not_seen_are_no_all_clear(api, scenario, judged, in_workspace):
    run = judged(made := scenario(), **HONEST)
    Watcher(api, made)

    with transaction.atomic():  # So that the worker cannot see the new result first.
        assert overview().unchecked == 0
        copies_of(run.id, [{}])
        found = overview()

    assert (found.unchecked, found.others, Run.objects.count()) == (1, [], 2)
