"""Keys, invitations and links from the first release, after the migrations."""

import subprocess
import sys

from tests.support.processes import environment

UPGRADE = """
from datetime import timedelta
from chaosstudio.cli.studio import load_django
load_django()
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

names, now = ("workspaces", "runs", "comparison"), timezone.now()
old = MigrationExecutor(connection).migrate([(name, "0001_initial") for name in names]).apps
workspace = old.get_model("workspaces.Workspace")._base_manager.create(name="Team")

def make(model, **fields):
    return old.get_model(model)._base_manager.create(workspace=workspace, **fields)

for name, role in {"owner": 3, "demoted": 2, "removed": None}.items():
    user = old.get_model("workspaces.User")._base_manager.create(email=name)
    if role:
        make("workspaces.Membership", user=user, role=role)
    invitation = make("workspaces.Invitation", role=3, note=name, digest=name, expires_at=now)
    key = make("workspaces.ApiKey", name=name, digest=name)
    for action, row in {"invitation.created": invitation, "api_key.created": key}.items():
        make("workspaces.AuditEntry", actor=name, action=action, subject_id=row.pk)
make("workspaces.Invitation", role=3, note="unknown", digest="unknown", expires_at=now)
run = make("runs.Run", scenario=make("scenarios.Scenario"), seed=1, expires_at=now)
make("comparison.ShareLink", run=run, created_at=now - timedelta(days=400))
make("comparison.Export", run=run, format="json")

executor, changed = MigrationExecutor(connection), ("workspaces", "comparison")
new = executor.migrate([n for n in executor.loader.graph.leaf_nodes() if n[0] in changed]).apps

def rows(model, *fields):
    return sorted(new.get_model(model)._base_manager.values_list(*fields))

invitations = rows("workspaces.Invitation", "note", "created_by__user__email")
assert invitations == [("owner", "owner"), ("unknown", None)], invitations
assert all(name == maker for name, maker in rows("workspaces.ApiKey", "name", "created_by__email"))
assert (rows("comparison.ShareLink", "expires_at")[0][0] - now).days == 30
assert rows("comparison.Export", "is_shared") == [(False,)]
"""


def test_makers_are_found_and_a_former_owners_invitations_go(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-c", UPGRADE],
        env=environment({"HOME": tmp_path}),
        capture_output=True,
        text=True,
    )

    assert ended.returncode == 0, ended.stderr
