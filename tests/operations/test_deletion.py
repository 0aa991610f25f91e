"""Retention, and deleting a workspace."""

from datetime import timedelta

import pytest
from django.utils import timezone
from django_scopes import scope

from apps.operations.deletion import apply_retention
from apps.runs.models import Run
from apps.workspaces.members import set_own_limits
from apps.workspaces.models import Workspace
from tests.support.processes import chaosstudio, eventually
from tests.support.shop import DONE, fails
from tests.support.storage import everything_in_the_database
from tests.support.visitor import Visitor, session_of, text_of
from tests.support.wire import call_body, send

pytestmark = pytest.mark.both_modes


def test_retention_removes_old_runs_but_no_active_one_and_no_base_run_in_use(api, wire):
    scenario, long_ago = api.scenario(wire.url), timezone.now() - timedelta(days=31)
    old, base = (api.start(scenario).complete(DONE) for _ in range(2))
    recent, active = api.start(scenario, fails("*"), base=base).complete(DONE), api.start(scenario)
    with scope(workspace=api.workspace):
        Run.objects.filter(pk__in=[old.id, base.id]).update(ended_at=long_ago)
        Run.objects.filter(pk=active.id).update(created_at=long_ago)

    def kept():
        apply_retention(Workspace.objects.get(pk=api.workspace.pk))
        return {run["id"] for run in api.get("/runs")["results"]}

    assert old.id in kept(), "Nothing is deleted unless the operator asks."
    set_own_limits(workspace=api.workspace, limits={"retention_days": 30})
    assert kept() == {base.id, recent.id, active.id}


def test_a_deleted_workspace_is_shut_at_once_and_leaves_no_row(studio, api, new_api, wire):
    other, owner = new_api(), Visitor(studio.url, session_of(api.workspace, "owner"))
    kept, scenario = other.scenario(wire.url), api.scenario(wire.url, task="doomed-task")
    scored = api.start(scenario, fails("*"))
    send(scored.url, call_body(arguments={"note": "doomed-argument"}))
    scored.complete("doomed-answer", outcome="failed").export()
    active = api.start(scenario)
    stable = api.post(f"/scenarios/{scenario}/endpoint")["endpoints"]["shop"]
    assert "name exactly" in text_of(owner.post("/settings/data", {"confirmation": "Payments"}))

    owner.post("/settings/data", {"confirmation": "Payments team"})

    api.refusal(401, "GET", "/runs")
    assert {send(active.url).status, send(stable).status} <= {404, 410}
    eventually(lambda: not Workspace.objects.filter(pk=api.workspace.pk).exists())
    assert b"doomed" not in everything_in_the_database()
    assert other.get(f"/scenarios/{kept}")["id"] == kept


def test_an_operator_lists_workspaces_and_deletes_one(studio, api):
    assert f"{api.workspace.pk}  Payments team" in (
        chaosstudio("workspace", "list", **studio.settings).stdout
    )

    ended = chaosstudio("workspace", "delete", api.workspace.pk, "--yes", **studio.settings)

    assert ended.returncode == 0
    api.refusal(401, "GET", "/runs")
