"""A studio that was restored without its encryption keys still opens, and says what is lost."""

import pytest

from apps.comparison.models import ShareLink
from apps.judging.models import WorkspaceJudge
from apps.monitors.models import Monitor
from apps.runs.models import Run
from apps.scenarios.models import Scenario
from chaosstudio.config import config
from chaosstudio.net.secrets import Vault, new_encryption_key
from tests.support.processes import chaosstudio
from tests.support.shop import fails
from tests.support.visitor import text_of
from tests.support.wire import send

pytestmark = [pytest.mark.both_modes, pytest.mark.usefixtures("in_workspace")]

LOST = Vault([new_encryption_key()]).lock(b"saved under a key that nobody has")


def test_runs_can_be_listed_read_and_cancelled(api, member, wire):
    scenario, owner = api.scenario(wire.url), member()
    ended = api.start(scenario).complete()
    owner.post(f"{ended.path}/share")
    api.post(f"/scenarios/{scenario}/endpoint")
    active = api.start(scenario)
    Run.objects.filter(pk=active.id).update(locked_token=LOST)
    ShareLink.objects.update(locked_token=LOST)
    Scenario.objects.update(locked_endpoint_token=LOST)

    listed = api.get("/runs")["results"]

    assert [(run["status"], run["endpoints"]) for run in listed] == [("active", {}), ("scored", {})]
    assert "cannot be decrypted" in active.refresh()["status_reason"]
    assert "Cancel run" in text_of(owner.get(active["url"]))
    assert "its encryption key is missing" in text_of(owner.get(ended["url"]))
    assert "Its URLs cannot be shown" in text_of(owner.get(f"/scenarios/{scenario}"))
    assert api.post(f"{active.path}/cancel")["status"] == "cancelled"
    assert send(api.post(f"/scenarios/{scenario}/endpoint")["endpoints"]["shop"]).status == 200


def test_each_refusal_names_the_secret_and_a_run_can_end(api, wire):
    locked = api.scenario(wire.url, name="Locked", headers={"X-Key": "k"})
    run = api.start(api.scenario(wire.url), fails("*"))
    send(run.url)
    api.ok("PUT", "/judge", {"provider": "openai", "model": "m", "url": wire.url, "api_key": "k"})
    Scenario.objects.filter(pk=locked).update(locked_headers=LOST)
    WorkspaceJudge.objects.update(locked_api_key=LOST)

    refusal = api.refusal(409, "POST", "/runs", {"scenario": locked})

    assert "A secret header of the scenario 'Locked'" in refusal["message"]
    assert "The API key of the workspace's judge" in run.complete("Done.")["status_reason"]


def test_rotate_key_names_every_secret_that_it_cannot_read(api, studio, wire):
    scenario, sound = (api.scenario(wire.url, name=n, headers={"X-Key": "k"}) for n in "AB")
    run = api.start(scenario)
    api.post("/monitors", {"scenario": scenario, "name": "Nightly"})
    api.ok("PUT", "/judge", {"provider": "openai", "model": "m", "url": wire.url, "api_key": "k"})
    Scenario.objects.filter(pk=scenario).update(locked_headers=LOST)
    Run.objects.update(locked_token=LOST)
    Monitor.objects.update(locked_secrets=LOST)
    WorkspaceJudge.objects.update(locked_api_key=LOST)
    before = bytes(Scenario.find(sound).locked_headers)
    keys = ",".join(config().encryption_keys)

    ended = chaosstudio("rotate-key", **{**studio.settings, "ENCRYPTION_KEYS": keys})

    said = " ".join(ended.stderr.split())
    assert ended.returncode == 1
    assert f"headers of the scenario 'A' ({scenario}), in the workspace 'Payments team'" in said
    assert all(name in said for name in (f"run {run.id}", "monitor 'Nightly'", "judge 'm'"))
    assert sound not in said
    assert bytes(Scenario.find(sound).locked_headers) != before
