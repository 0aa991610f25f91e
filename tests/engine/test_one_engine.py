"""One experiment means the same on the command line, through a hosted studio and on a schedule."""

import asyncio
from datetime import timedelta

import pytest
from django.utils import timezone
from django_scopes import scope

from apps.monitors.models import Monitor, Round
from chaosstudio.demo.agents import careful
from tests.support.api import inject
from tests.support.processes import eventually, migrated
from tests.support.project import LOOKUP_FAILS, Project
from tests.support.shop import FACTS
from tests.support.wire import send

SOMETIMES = inject("get_policy", "http_error", {"mode": "probabilistic", "probability": 0.3})
PROFILES = [
    {**LOOKUP_FAILS, "gate": {"max_mtgd_ms": 0}},
    {"name": "Policy is flaky", "injections": [SOMETIMES]},
    {"preset": "writes", "gate": {"max_tifm": 2}},
    "standard",
]
SETTINGS = {"transient_gate": {"min_ccr": 1}, "base_trials": 2, "seed": 7, "gate": {"forbid": []}}


def meaning(experiment):
    """All of an experiment that does not depend on where or when it ran."""
    return {
        "status": experiment["status"],
        "checks": experiment["checks"],
        "notes": experiment["notes"],
        "base runs": [run["seed"] for run in experiment["base_runs"]],
        "profiles": {
            profile["name"]: (
                profile["sentences"],
                profile["status"],
                [failure.partition(" is ")[0] for failure in profile["failures"]],
                profile["errors"],
                [(run["seed"], run["classes"], run["score"]) for run in profile["runs"]],
            )
            for profile in experiment["profiles"]
        },
    }


def on_schedule(api, monitor):
    with scope(workspace=api.workspace):
        Monitor.objects.filter(pk=monitor).update(next_tick=timezone.now() - timedelta(seconds=1))
        ended = Round.objects.filter(is_running=False)
        round_ = eventually(lambda: ended.first(), 120)
        experiment = api.get(f"/experiments/{round_.experiment_id}")
        ended.delete()
    return experiment


@pytest.fixture
def project(tmp_path, studio, api, shop, service):
    async def on_a_fresh_shop(url):
        shop.reset()
        return await careful(url)

    service.agent = on_a_fresh_shop
    return Project(tmp_path, shop.url, {"URL": studio.url, "API_KEY": api.key, "HOME": tmp_path})


def watch(api, service, experiment, **fields):
    body = {"name": "Bot", "agent": {"url": service.origin}, "schedule": "0 0 29 2 *", "trials": 1}
    return api.post("/monitors", {"scenario": experiment["scenario"], **body, **fields})["id"]


@pytest.mark.verify
def test_the_three_ways_agree(project, api, service, tmp_path):
    project.write(*PROFILES, agent={"url": service.origin}, tools=FACTS, **SETTINGS)
    assert project.do("run", "--json=result.json") == 1, project.said
    hosted = project.result
    scheduled = on_schedule(api, watch(api, service, hosted))
    project.settings = {"HOME": migrated(tmp_path / "embedded")}
    assert project.do("run", "--json=result.json") == 1, project.said

    assert meaning(project.result) == meaning(hosted) == meaning(scheduled)
    assert (hosted["recorded_by"], scheduled["recorded_by"]) == ("client", "studio")
    profiles = meaning(scheduled)["profiles"]
    assert profiles["Lookup fails"][2] == ["The mean time to degrade gracefully"]
    assert "The containment could not be measured." in profiles["Lookup fails"][3]
    assert profiles["Lost reply from refund"][3][0] == "The token inflation could not be measured."
    assert meaning(scheduled)["base runs"] == [7, 1007]


def test_a_schedule_fits_the_standard_suite_to_its_base_run(api, service, wire):
    async def calls_once(url):
        await asyncio.to_thread(send, url)
        return {"answer": "The lookup may have failed."}

    service.agent, scenario = calls_once, api.scenario(wire.url)
    suite = api.ok("POST", f"/scenarios/{scenario}/standard-suite")["results"]
    [late] = [one["id"] for one in suite if one["injections"][0]["trigger"].get("n")]

    experiment = on_schedule(api, watch(api, service, {"scenario": scenario}, profiles=[late]))

    assert "n is lowered to 0" in experiment["notes"][0]
    assert experiment["profiles"][0]["runs"][0]["injections"][0]["fired"] == 1


def test_a_stricter_gate_reaches_the_schedule_when_its_revision_is_restored(project, api, service):
    project.write(LOOKUP_FAILS, agent={"url": service.origin})
    assert project.do("run", "--json=result.json") == 0, project.said
    monitor, scenario = watch(api, service, project.result), project.result["scenario"]
    project.write(PROFILES[0], agent={"url": service.origin})
    assert project.do("run", "--json=result.json") == 1
    assert "restore its revision" in project.result["notes"][0]
    assert on_schedule(api, monitor)["status"] == "passed"

    [latest, _] = api.get(f"/scenarios/{scenario}/revisions")["results"]
    api.post(f"/scenarios/{scenario}/revisions", {"number": latest["number"]})

    assert latest["differs_in"] == ["profile_gates"]
    assert on_schedule(api, monitor)["status"] == "failed"
