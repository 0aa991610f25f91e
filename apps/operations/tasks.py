from contextlib import suppress

from django.contrib.sessions.backends.db import SessionStore
from django.db import transaction
from django_scopes import scope, scopes_disabled

from apps.base.exclusion import alone
from apps.operations.abandoned import Watch
from apps.operations.deletion import apply_retention, purge
from apps.scenarios.endpoints import republish
from apps.scenarios.models import Scenario
from apps.workspaces.models import Workspace
from chaosstudio.celery import app
from chaosstudio.config import config
from chaosstudio.net.secrets import WrongKey

_watch = Watch()


@app.task(name="operations.sweep")
def sweep() -> None:
    _watch.sweep()
    with alone("deletion", wait=False) as is_mine:
        for workspace in Workspace.objects.exclude(deleted_at=None) if is_mine else ():
            purge(workspace)


@app.task(name="operations.endpoints")
def mend_endpoints() -> None:
    """A stable endpoint comes back after its journal was lost or restored."""
    with scopes_disabled():
        stable = Scenario.objects.exclude(endpoint_id=None)
        found = list(stable.values_list("pk", "workspace", "endpoint_id"))
    for pk, workspace_id, plan_id in found:
        if not config().journal.knows(str(plan_id)):
            with suppress(WrongKey), scope(workspace=workspace_id), transaction.atomic():
                republish(Scenario.objects.select_for_update().get(pk=pk))


@app.task(name="operations.retention")
def retention() -> None:
    with alone("retention", wait=False) as is_mine:
        if is_mine:
            SessionStore.clear_expired()
            for workspace in Workspace.objects.filter(deleted_at=None):
                apply_retention(workspace)
