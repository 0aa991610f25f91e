"""A run does not outlive its owner by more than a few minutes."""

import time
import uuid
from datetime import timedelta

import psutil
import pytest
from django.utils import timezone

from apps.experiments.models import Experiment
from apps.experiments.services import start_in_the_studio, start_trial
from apps.exploration.models import Exploration
from apps.operations import abandoned
from apps.profiles.models import Profile
from apps.runs.models import Run
from apps.runs.services import start_probe
from apps.scenarios.models import Scenario
from apps.workspaces.keys import create_api_key
from chaosstudio.engine.executor import RunSpec
from chaosstudio.engine.experiments.plan import TrialKey
from tests.support.api import Api, inject
from tests.support.processes import Studio, eventually
from tests.support.project import LOOKUP_FAILS, Project, script
from tests.support.visitor import text_of
from tests.support.wire import send

QUIET_S = 3


@pytest.fixture
def stable(api, wire, in_workspace):
    """A scenario, and its stable URL."""
    scenario = api.scenario(wire.url)
    return scenario, api.post(f"/scenarios/{scenario}/endpoint")["endpoints"]["shop"]


def after_silence(seconds):
    """Sweep as if nothing had been heard in this workspace for so long."""
    for run in Run.objects.exclude(kept_until=None):
        run.kept_until -= timedelta(seconds=seconds)
        run.save(update_fields=["kept_until"])
    abandoned.end_abandoned()


def status_of(run):
    """Read past the API, where reading it would be a sign of life."""
    return Run.objects.get(pk=run.id).status


@pytest.mark.both_modes
def test_a_forgotten_run_lets_go_of_the_stable_endpoint(api, member, stable):
    scenario, url = stable
    run = api.start(scenario, inject("*", "auth_failure"))
    reader = create_api_key(workspace=api.workspace, name="Dashboard", can_write=False)
    after_silence(200)
    assert send(url).status == 401
    Api(api.url.removesuffix("/api/v1"), reader).get(run.path)
    assert "so it expires at" in text_of(member().get(f"{run.path}/live?status=active"))

    after_silence(101)

    eventually(lambda: send(url).status == 200)
    assert run.refresh()["status"] == "expired"
    assert "went quiet" in run["status_reason"]


def test_a_run_stays_while_its_owner_is_heard_or_asked_for_longer(api, member, wire, stable):
    scenario, _ = stable
    read, kept, forgotten = (api.start(scenario) for _ in range(3))
    asked, harmless = api.start(scenario, life_s=7200), api.start(api.scenario(wire.url))
    member("editor").post(f"{kept.path}/keep")

    for _ in range(3):
        read.refresh()
        after_silence(200)

    assert {status_of(run) for run in (read, kept, asked, harmless)} == {"active"}
    assert status_of(forgotten) == "expired"
    assert [bool(run["expires_if_quiet_at"]) for run in (read, asked, harmless)] == [1, 0, 0]
    row = Run.objects.get(pk=asked.id)
    assert round((row.expires_at - row.created_at).total_seconds()) == 7200
    too_long = api.refusal(400, "POST", "/runs", {"scenario": scenario, "life_s": 90_000})
    assert "MAX_RUN_SECONDS" in too_long["fields"]["life_s"]


def test_a_workers_runs_last_as_long_as_its_lease(api, stable):
    scenario = Scenario.find(stable[0])
    profile = Profile.find(api.profile(stable[0], inject("*", "auth_failure")))
    played = start_in_the_studio(scenario=scenario, profiles=[profile], system_name="", trials=1)
    Experiment.objects.update(created_at=timezone.now() - timedelta(hours=1))
    trial = start_trial(experiment=played, key=TrialKey(seed=1))
    lease = {"lease_id": uuid.uuid4(), "lease_until": timezone.now() + timedelta(minutes=5)}
    search = Exploration(workspace=api.workspace, scenario=scenario, plan=b"", findings=b"")
    search.save()
    Exploration.objects.update(**lease)
    probe = start_probe(scenario=scenario, spec=RunSpec(seed=1), max_model_calls=None)

    after_silence(301)
    assert (status_of(trial), status_of(probe)) == ("active", "active")

    Exploration.objects.only("pk").delete()
    after_silence(1)
    assert (status_of(trial), status_of(probe)) == ("active", "expired")


def test_after_an_outage_owners_have_time_to_be_heard(monkeypatch):
    now, swept = [timezone.now()], []
    monkeypatch.setattr(abandoned.timezone, "now", lambda: now[0])
    monkeypatch.setattr(abandoned, "end_abandoned", lambda: swept.append(True))
    watch, seen = abandoned.AbandonmentSweep(), []

    for step, pause_s in enumerate((30, 30, 3600, 30, 30, 30, 30, 30)):
        monkeypatch.setattr(abandoned, "_is_web_running", lambda step=step: step != 5)
        now[0] += timedelta(seconds=pause_s)
        watch.sweep()
        seen.append(len(swept))

    assert seen == [0, 1, 1, 1, 2, 2, 2, 3]


def kill(runner):
    for process in (runner, *psutil.Process(runner.pid).children(recursive=True)):
        process.kill()
    runner.communicate()


def test_a_runner_is_heard_until_it_is_killed(api, studio, shop, tmp_path, in_workspace):
    settings = {"URL": studio.url, "API_KEY": api.key, "MAX_QUIET_SECONDS": 1}
    project = Project(tmp_path, shop.url, studio.settings | settings).write(LOOKUP_FAILS)
    project.variables = {"TMPDIR": str(tmp_path)}
    runner = project.start("run", "--", *script("time.sleep(120)"))
    try:
        eventually(Run.objects.exists, timeout=90)
        Experiment.objects.update(created_at=timezone.now() - timedelta(hours=1))
        after_silence(200)
        eventually(
            Run.objects.filter(kept_until__gt=timezone.now() + timedelta(seconds=200)).exists
        )
        assert Experiment.objects.get().status == "running"
    finally:
        kill(runner)

    # More than once, since its last sign of life may still be on its way.
    eventually(lambda: after_silence(301) or Experiment.objects.get().status == "inconclusive")

    assert Run.objects.get().status == "expired"
    assert "went quiet" in api.get(f"/experiments/{Experiment.objects.get().pk}")["status_reason"]


@pytest.mark.verify
def test_the_worker_spares_a_silent_agent_and_ends_a_killed_runners_run(tmp_path, shop):
    with Studio(tmp_path, settings={"MAX_QUIET_SECONDS": QUIET_S}) as studio:
        api, runners = Api(studio.url, studio.new_key()), []

        def statuses(kind):
            return [row["status"] for row in api.get(f"/{kind}")["results"]]

        hosted = {"URL": studio.url, "API_KEY": api.key}
        try:
            for name, settings in {"embedded": {}, "hosted": hosted}.items():
                (folder := tmp_path / name).mkdir()
                project = Project(folder, shop.url, studio.settings | settings).write(LOOKUP_FAILS)
                project.variables = {"TMPDIR": str(folder)}
                runners.append(project.start("run", "--", *script("time.sleep(120)")))
            eventually(lambda: len(statuses("runs")) == 2, timeout=90)
            time.sleep(2 * QUIET_S + 1)
            assert statuses("runs") == ["active"] * 2
        finally:
            for runner in runners:
                kill(runner)

        eventually(lambda: statuses("experiments") == ["inconclusive"] * 2)
        assert statuses("runs") == ["expired"] * 2
